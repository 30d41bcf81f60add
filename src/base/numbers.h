// Numbers as text, by Redis's rules: the whole text is the number, with no space around it.
#pragma once

#include <charconv>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace winnow {

// The canonical decimal form only: no '+', no leading zero, no "-0".
template <std::integral T = int64_t>
std::optional<T> parse_integer(std::string_view text) {
  if ((text.size() > 1 && text[0] == '0') || text.starts_with("-0")) return std::nullopt;
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// What strtod takes, but for NaN and what overflows or underflows to zero.
std::optional<double> parse_double(std::string_view text);
std::optional<long double> parse_long_double(std::string_view text);

// Fixed notation, at most 17 decimals, no trailing zeros: INCRBYFLOAT's form.
std::string format_long_double(long double value);

// "512mb", "2GiB", "1.5g". As in Redis, k, m and g are powers of 1000; kb, mb and gb, of 1024.
std::optional<uint64_t> parse_byte_size(std::string_view text);
// "1.50M", as INFO shows sizes.
std::string format_byte_size(uint64_t bytes);

}  // namespace winnow
