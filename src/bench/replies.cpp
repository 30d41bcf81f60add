#include "bench/replies.h"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace winnow::bench {

size_t ReplyCounter::feed(std::string_view bytes) {
  size_t at = 0;
  const auto finish_element = [&] {
    if (elements_left_ > 0) --elements_left_;
    replies_ += elements_left_ == 0 ? 1U : 0U;
  };
  while (at < bytes.size()) {
    if (bulk_bytes_left_ != 0) {
      const size_t skipped = std::min(bulk_bytes_left_, bytes.size() - at);
      at += skipped;
      bulk_bytes_left_ -= skipped;
      if (bulk_bytes_left_ == 0) finish_element();
      continue;
    }
    // A batch's answers: ":0\r\n" and ":1\r\n", which differ in one bit.
    const size_t most = std::min((bytes.size() - at) / 4,
                                 static_cast<size_t>(std::max<int64_t>(elements_left_, 1)));
    size_t answers = 0;
    uint64_t ones = 0;
    for (; answers < most; ++answers) {
      uint32_t word = 0;
      std::memcpy(&word, &bytes[at + (4 * answers)], sizeof word);
      if ((word & ~0x100U) != 0x0a0d303a) break;
      ones += (word >> 8U) & 1U;
    }
    if (answers != 0) {
      at += 4 * answers;
      ones_ += ones;
      elements_left_ -= static_cast<int64_t>(answers) - 1;
      finish_element();
      continue;
    }
    const size_t newline = bytes.find('\n', at);
    if (newline == std::string_view::npos) break;
    const char marker = bytes[at];
    const std::string_view line = bytes.substr(at + 1, newline - at - 2);
    at = newline + 1;
    int64_t length = -1;
    if (marker == '$' || marker == '*')
      std::from_chars(line.data(), line.data() + line.size(), length);
    if (marker == '-' && first_error_.empty()) first_error_ = line;
    if (marker == '$' && length >= 0) {
      bulk_bytes_left_ = static_cast<size_t>(length) + 2;
    } else if (marker == '*' && length > 0) {
      elements_left_ = std::max<int64_t>(elements_left_, 1) - 1 + length;
    } else {
      finish_element();
    }
  }
  return at;
}

}  // namespace winnow::bench
