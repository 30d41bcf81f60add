#include "resp/request_parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/numbers.h"
#include "base/text.h"
#include "resp/inline_command.h"

namespace winnow::resp {
namespace {

// "$0\r\n\r\n"
constexpr size_t kMinArgumentBytes = 6;
// A marker, a sign, 19 digits and CRLF.
constexpr size_t kMaxLengthLineBytes = 23;

bool is_crlf(const char* at) { return std::memcmp(at, "\r\n", 2) == 0; }

uint32_t digit(char c) { return static_cast<unsigned char>(c) - uint32_t{'0'}; }

// Reads a length of one or two digits and its CRLF from the 4 bytes at `at`, and returns what
// follows; null for anything else. It has no branch on the digit count, which real items vary.
[[gnu::always_inline]] inline const char* read_short_length(const char* at, size_t& length) {
  const uint32_t first = digit(at[0]);
  const uint32_t second = digit(at[1]);
  const size_t two_digits = second <= 9 ? 1 : 0;
  length = first + ((size_t{0} - two_digits) & ((first * 9) + second));
  const char* line_end = at + 1 + two_digits;
  return first - two_digits <= 9 - two_digits && is_crlf(line_end) ? line_end + 2 : nullptr;
}

[[gnu::noinline]] std::string too_many_arguments(const ParseLimits& limits) {
  return limits.authenticated
             ? fmt::format("invalid multibulk length: max-arguments is {}", limits.max_arguments)
             : "unauthenticated multibulk length";
}

std::string argument_too_long(const ParseLimits& limits) {
  return limits.authenticated ? fmt::format("invalid bulk length: proto-max-bulk-len is {}",
                                            limits.max_argument_bytes)
                              : "unauthenticated bulk length";
}

}  // namespace

// Walks the parts of an array. It moves only over parts that are whole and sound.
class RequestParser::Scanner {
 public:
  Scanner(std::string_view input, size_t offset, const ParseLimits& limits, std::string& error)
      : at_(input.data() + offset),
        end_(input.data() + input.size()),
        limits_(limits),
        error_(error) {}

  const char* position() const { return at_; }

  // An array of no elements, or a null one, counts 0.
  Step read_count(uint64_t& count) {
    const char* next = end_ - at_ >= 5 ? read_short_length(at_ + 1, count) : nullptr;
    if (next == nullptr) {
      int64_t declared = 0;
      const Step step = read_length("invalid multibulk length", declared, next);
      if (step != Step::kDone) return step;
      count = static_cast<uint64_t>(std::max<int64_t>(declared, 0));
    }
    if (count > limits_.max_arguments) return fail(too_many_arguments(limits_));
    at_ = next;
    return Step::kDone;
  }

  // Counts `left` down. With kStore, `out` has room for every argument that the input can hold.
  template <bool kStore>
  Step read_arguments(uint64_t& left, std::string_view* out) {
    // The name, the key and the first item; the rest of a batch often has that item's length.
    constexpr uint64_t kLead = 3;
    if (kStore && left >= 4 * kLead) {
      uint64_t lead = kLead;
      const Step step = read_mixed_arguments<kStore>(lead, out);
      left -= kLead - lead;
      if (step != Step::kDone) return step;
      out = read_equal_arguments(left, out + kLead);
    }
    return read_mixed_arguments<kStore>(left, out);
  }

 private:
  template <bool kStore>
  Step read_mixed_arguments(uint64_t& left, std::string_view* out) {
    while (true) {
      out = read_short_arguments<kStore>(left, out);
      if (left == 0) return Step::kDone;
      std::string_view argument;
      if (const Step step = read_any_argument(argument); step != Step::kDone) return step;
      if constexpr (kStore) *out++ = argument;
      --left;
    }
  }

  // Arguments as long as out[-1]. Their places are known in advance, so no load waits for another.
  std::string_view* read_equal_arguments(uint64_t& left, std::string_view* out) {
    const size_t size = out[-1].size();
    // The line between two of them, such as "\r\n$13\r\n", must fit one word.
    if (size > 999) return out;
    const size_t gap = 6U + (size >= 10 ? 1U : 0U) + (size >= 100 ? 1U : 0U);
    const uint64_t mask = ~uint64_t{0} >> (64 - (8 * gap));
    const auto gap_at = [mask](const char* at) {
      uint64_t word = 0;
      std::memcpy(&word, at, sizeof word);
      return word & mask;
    };
    const char* data = out[-1].data();
    const size_t stride = size + gap;
    const auto available = static_cast<size_t>(end_ - data);
    if (available < (2 * stride) + sizeof(uint64_t)) return out;
    const uint64_t expected = gap_at(data - gap);
    // An argument is taken when the gaps on both of its sides match, so the last is left over.
    const uint64_t most =
        std::min<uint64_t>(left, ((available - sizeof(uint64_t) - size) / stride));
    if (gap_at(data + size) != expected) return out;
    uint64_t taken = 0;
    for (; taken < most && gap_at(data + stride + size) == expected; ++taken) {
      data += stride;
      *out++ = {data, size};
    }
    at_ = data + size + 2;
    left -= taken;
    return out;
  }

  // The hot loop. It works on locals, which the stores through `out` cannot alias.
  template <bool kStore>
  std::string_view* read_short_arguments(uint64_t& left, std::string_view* out) {
    const char* at = at_;
    const char* const end = end_;
    uint64_t count = left;
    for (; count != 0 && end - at >= 5 && *at == '$'; --count) {
      size_t size = 0;
      const char* data = read_short_length(at + 1, size);
      if (data == nullptr || static_cast<size_t>(end - data) < size + 2 || !is_crlf(data + size)) {
        break;
      }
      if constexpr (kStore) *out++ = {data, size};
      at = data + size + 2;
    }
    at_ = at;
    left = count;
    return out;
  }

  [[gnu::noinline]] Step read_any_argument(std::string_view& argument) {
    if (at_ == end_) return Step::kIncomplete;
    if (*at_ != '$') return fail(fmt::format("expected '$', got '{}'", printable({at_, 1})));
    int64_t declared = 0;
    const char* data = nullptr;
    const Step step = read_length("invalid bulk length", declared, data);
    if (step != Step::kDone) return step;
    if (declared < 0) return fail("invalid bulk length");
    const auto size = static_cast<size_t>(declared);
    if (size > limits_.max_argument_bytes) return fail(argument_too_long(limits_));
    if (static_cast<size_t>(end_ - data) < size + 2) return Step::kIncomplete;
    if (!is_crlf(data + size)) return fail("a bulk string does not end at its declared length");
    argument = {data, size};
    at_ = data + size + 2;
    return Step::kDone;
  }

  [[gnu::noinline]] Step read_length(const char* complaint, int64_t& length, const char*& next) {
    const size_t available = std::min(static_cast<size_t>(end_ - at_), kMaxLengthLineBytes);
    const char* newline = std::find(at_, at_ + available, '\n');
    if (newline == at_ + available) {
      return available < kMaxLengthLineBytes ? Step::kIncomplete : fail(complaint);
    }
    const auto number = newline[-1] == '\r' ? parse_integer({at_ + 1, newline - 1}) : std::nullopt;
    if (!number) return fail(complaint);
    length = *number;
    next = newline + 1;
    return Step::kDone;
  }

  Step fail(std::string message) {
    error_ = std::move(message);
    return Step::kStop;
  }

  const char* at_;
  const char* end_;
  const ParseLimits& limits_;
  std::string& error_;
};

void RequestBatch::clear() {
  if (arguments_.size() > kUsualArguments) arguments_ = std::vector<std::string_view>();
  argument_count_ = 0;
  requests_.clear();
  if (!inline_words_.empty()) inline_words_.clear();
  consumed_ = 0;
  full_ = false;
  error_.clear();
}

// Null if the batch is full: earlier requests point into the array, so it cannot move.
std::string_view* RequestBatch::room_for(size_t count) {
  if (argument_count_ + count > arguments_.size()) {
    full_ = !requests_.empty();
    if (full_) return nullptr;
    arguments_.resize(std::max(count, kUsualArguments));
  }
  return arguments_.data() + argument_count_;
}

void RequestBatch::add_request(size_t count, size_t end) {
  if (count != 0) requests_.push_back({{arguments_.data() + argument_count_, count}, end});
  argument_count_ += count;
  consumed_ = end;
}

[[gnu::flatten]] void RequestParser::parse(std::string_view input, const ParseLimits& limits,
                                           RequestBatch& batch) {
  batch.clear();
  if (scanned_bytes_ != 0 && input[0] == '*' && resume(input, limits, batch) != Step::kDone) return;
  const size_t max_requests = limits.authenticated ? RequestBatch::kMaxRequests : 1;
  while (batch.consumed_ < input.size()) {
    batch.full_ = batch.requests_.size() == max_requests;
    if (batch.full_) return;
    const Step step = input[batch.consumed_] == '*' ? parse_array(input, limits, batch)
                                                    : parse_inline(input, limits, batch);
    if (step != Step::kDone) return;
  }
}

RequestParser::Step RequestParser::resume(std::string_view input, const ParseLimits& limits,
                                          RequestBatch& batch) {
  Scanner scanner(input, scanned_bytes_, limits, batch.error_);
  const Step step = scanner.read_arguments<false>(arguments_left_, nullptr);
  scanned_bytes_ = step == Step::kDone ? 0 : static_cast<size_t>(scanner.position() - input.data());
  return step;
}

RequestParser::Step RequestParser::parse_array(std::string_view input, const ParseLimits& limits,
                                               RequestBatch& batch) {
  const size_t start = batch.consumed_;
  Scanner scanner(input, start, limits, batch.error_);
  uint64_t count = 0;
  if (const Step step = scanner.read_count(count); step != Step::kDone) return step;
  std::string_view* out =
      batch.room_for(std::min<uint64_t>(count, ((input.size() - start) / kMinArgumentBytes) + 1));
  if (batch.full_) return Step::kStop;

  uint64_t left = count;
  const Step step = scanner.read_arguments<true>(left, out);
  const auto offset = static_cast<size_t>(scanner.position() - input.data());
  if (step == Step::kDone) {
    batch.add_request(count, offset);
  } else {
    scanned_bytes_ = offset - start;
    arguments_left_ = left;
  }
  return step;
}

[[gnu::noinline]] RequestParser::Step RequestParser::parse_inline(std::string_view input,
                                                                  const ParseLimits& limits,
                                                                  RequestBatch& batch) {
  const auto fail = [&](std::string message) {
    batch.error_ = std::move(message);
    return Step::kStop;
  };
  const std::string_view rest = input.substr(batch.consumed_, kMaxInlineBytes);
  const size_t newline = rest.find('\n', std::exchange(scanned_bytes_, 0));
  if (newline == std::string_view::npos) {
    if (rest.size() == kMaxInlineBytes) return fail("too big inline request");
    scanned_bytes_ = rest.size();
    return Step::kIncomplete;
  }
  auto words = split_inline_command(rest.substr(0, newline));
  if (!words) return fail("unbalanced quotes in request");
  if (words->size() > limits.max_arguments) return fail(too_many_arguments(limits));
  std::string_view* out = batch.room_for(words->size());
  if (batch.full_) return Step::kStop;
  for (std::string& word : *words) {
    if (word.size() > limits.max_argument_bytes) return fail(argument_too_long(limits));
    *out++ = batch.inline_words_.emplace_back(std::move(word));
  }
  batch.add_request(words->size(), batch.consumed_ + newline + 1);
  return Step::kDone;
}

}  // namespace winnow::resp
