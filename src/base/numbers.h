// Numbers as text, by Redis's rules: the whole text is the number, with no space around it.
#pragma once

#include <charconv>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace winnow {

// Above every number of 19 digits. GCC copies an optional through the stack in a way that stalls.
inline constexpr uint64_t kNotDigits = UINT64_MAX;

// The value of eight digits, three times as fast as one at a time, or kNotDigits.
inline uint64_t parse_eight_digits(uint64_t bytes) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  uint64_t digits = bytes ^ ('0' * kEachByte);
  if (((digits | (digits + (6 * kEachByte))) & (0xf0 * kEachByte)) != 0) return kNotDigits;
  digits = ((digits * 10) + (digits >> 8U)) & 0x00ff00ff00ff00ff;
  digits = ((digits * 100) + (digits >> 16U)) & 0x0000ffff0000ffff;
  return ((digits * 10'000) + (digits >> 32U)) & 0xffffffff;
}

// The same for 9 to 19 bytes, as ids and timestamps have. That many digits cannot overflow.
inline uint64_t parse_many_digits(std::string_view text) {
  const auto word_at = [&](size_t at) {
    uint64_t word = 0;
    std::memcpy(&word, &text[at], sizeof word);
    return word;
  };
  // The first 1 to 8 digits, with zeros before them.
  const size_t head = ((text.size() - 1) % 8) + 1;
  uint64_t value = parse_eight_digits((word_at(0) << (64 - (8 * head))) |
                                      (uint64_t{0x30303030303030} >> (8 * (head - 1))));
  for (size_t at = head; value != kNotDigits && at < text.size(); at += 8) {
    const uint64_t next = parse_eight_digits(word_at(at));
    value = next != kNotDigits ? (value * 100'000'000) + next : kNotDigits;
  }
  return value;
}

// The canonical decimal form only: no '+', no leading zero, no "-0". Gives whether it is one.
template <std::integral T>
bool read_integer(std::string_view text, T& value) {
  if ((text.size() > 1 && text[0] == '0') || text.starts_with("-0")) return false;
  if (text.size() >= 9 && text.size() <= 19 && text[0] != '-') {
    const uint64_t digits = parse_many_digits(text);
    value = static_cast<T>(digits);
    return digits != kNotDigits && std::in_range<T>(digits);
  }
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size();
}

template <std::integral T = int64_t>
[[gnu::always_inline]] inline std::optional<T> parse_integer(std::string_view text) {
  T value{};
  if (!read_integer(text, value)) return std::nullopt;
  return value;
}

// The same as an inline loop, for batches of numbers that are mostly small. Gives `if_bad` for what
// is no int64_t.
inline int64_t parse_small_integer(std::string_view text, int64_t if_bad) {
  constexpr size_t kMaxDigits = 8;
  bool is_plain =
      !text.empty() && text.size() <= kMaxDigits && (text[0] != '0' || text.size() == 1);
  int64_t value = 0;
  for (size_t i = 0; is_plain && i < text.size(); ++i) {
    is_plain = text[i] >= '0' && text[i] <= '9';
    value = (10 * value) + (text[i] - '0');
  }
  return is_plain ? value : parse_integer(text).value_or(if_bad);
}

// What strtod takes, but for NaN and what overflows or underflows to zero. The first gives NaN for
// those, which spares a batch the cost of an optional.
double parse_double_or_nan(std::string_view text);
inline std::optional<double> parse_double(std::string_view text) {
  const double value = parse_double_or_nan(text);
  return std::isnan(value) ? std::nullopt : std::optional(value);
}
std::optional<long double> parse_long_double(std::string_view text);

// Fixed notation, at most 17 decimals, no trailing zeros: INCRBYFLOAT's form.
std::string format_long_double(long double value);

// "512mb", "2GiB", "1.5g". As in Redis, k, m and g are powers of 1000; kb, mb and gb, of 1024.
std::optional<uint64_t> parse_byte_size(std::string_view text);
// "1.50M", as INFO shows sizes.
std::string format_byte_size(uint64_t bytes);

}  // namespace winnow
