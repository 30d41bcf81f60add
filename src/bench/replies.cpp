#include "bench/replies.h"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace winnow::bench {

size_t ReplyCounter::feed(std::string_view bytes) {
  std::string_view rest = bytes;
  while (!rest.empty()) {
    size_t taken = bulk_bytes_left_ != 0 ? take_bulk(rest) : take_answers(rest);
    if (taken == 0) taken = take_line(rest);
    if (taken == 0) break;
    rest.remove_prefix(taken);
  }
  return bytes.size() - rest.size();
}

void ReplyCounter::finish_elements(size_t count) {
  elements_left_ -= std::min(elements_left_, count);
  if (elements_left_ == 0) ++replies_;
}

size_t ReplyCounter::take_bulk(std::string_view bytes) {
  const size_t taken = std::min(bulk_bytes_left_, bytes.size());
  bulk_bytes_left_ -= taken;
  if (bulk_bytes_left_ == 0) finish_elements(1);
  return taken;
}

// A run of ":0\r\n" and ":1\r\n", which differ in one bit.
size_t ReplyCounter::take_answers(std::string_view bytes) {
  const size_t most = std::min(bytes.size() / 4, std::max<size_t>(elements_left_, 1));
  size_t answers = 0;
  uint64_t ones = 0;
  for (; answers < most; ++answers) {
    uint32_t word = 0;
    std::memcpy(&word, &bytes[4 * answers], sizeof word);
    if ((word & ~0x100U) != 0x0a0d303a) break;
    ones += (word >> 8U) & 1U;
  }
  ones_ += ones;
  if (answers != 0) finish_elements(answers);
  return 4 * answers;
}

size_t ReplyCounter::take_line(std::string_view bytes) {
  const size_t newline = bytes.find('\n');
  if (newline == std::string_view::npos) return 0;
  const std::string_view text = bytes.substr(1, newline - 2);
  size_t length = 0;
  const bool has_length =
      std::from_chars(text.data(), text.data() + text.size(), length).ec == std::errc{};
  if (bytes[0] == '-' && first_error_.empty()) first_error_ = text;
  if (bytes[0] == '$' && has_length) {
    bulk_bytes_left_ = length + 2;
  } else if (bytes[0] == '*' && length > 0) {
    elements_left_ = std::max<size_t>(elements_left_, 1) - 1 + length;
  } else {
    finish_elements(1);
  }
  return newline + 1;
}

}  // namespace winnow::bench
