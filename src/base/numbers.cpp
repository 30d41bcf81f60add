#include "base/numbers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cerrno>
#include <cmath>
#include <cstdlib>

#include "base/text.h"

namespace winnow {
namespace {

// Room for the largest long double in fixed notation.
constexpr size_t kMaxFloatChars = 5120;

template <class T>
std::optional<T> parse_float(std::string_view text, T (*convert)(const char*, char**)) {
  if (text.empty() || text.size() >= kMaxFloatChars) return std::nullopt;
  if (std::isspace(static_cast<unsigned char>(text[0])) != 0) return std::nullopt;
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const T value = convert(terminated.c_str(), &end);
  const bool out_of_range = errno == ERANGE && (std::isinf(value) || value == 0);
  if (end != terminated.c_str() + text.size() || out_of_range || std::isnan(value)) {
    return std::nullopt;
  }
  return value;
}

std::optional<long double> unit_bytes(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit[0]);
  if (power == std::string_view::npos) return std::nullopt;
  unit.remove_prefix(1);
  if (!unit.empty() && unit != "b" && unit != "i" && unit != "ib") return std::nullopt;
  return std::pow(unit.empty() ? 1000.0L : 1024.0L, power + 1);
}

}  // namespace

double parse_double_or_nan(std::string_view text) {
  // strtod needs a copy and is slower, so it is left with a '+', hexadecimals and errors.
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc{} && end == text.data() + text.size() && text.size() < kMaxFloatChars)
    return value;
  return parse_float<double>(text, std::strtod).value_or(NAN);
}

std::optional<long double> parse_long_double(std::string_view text) {
  return parse_float<long double>(text, std::strtold);
}

std::string format_long_double(long double value) {
  std::array<char, kMaxFloatChars> digits;
  char* end = std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, 17).ptr;
  std::string text(digits.data(), end);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.back() == '.') text.pop_back();
  return text == "-0" ? "0" : text;
}

std::optional<uint64_t> parse_byte_size(std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const auto number = parse_long_double(text.substr(0, digits));
  const auto unit = unit_bytes(to_lower(text.substr(digits)));
  if (!number || !unit || *number * *unit >= 0x1p63L) return std::nullopt;
  const long double bytes = *number * *unit;
  // "0.5" is a mistake, and rounded down it would mean "no limit".
  if (*unit == 1 ? bytes != std::floor(bytes) : bytes > 0 && bytes < 1) return std::nullopt;
  return static_cast<uint64_t>(bytes);
}

std::string format_byte_size(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{}B", bytes);
  constexpr std::string_view kUnits = "KMGTPE";
  const int power = (std::bit_width(bytes) - 1) / 10;
  return fmt::format("{:.2f}{}", std::ldexp(static_cast<double>(bytes), -10 * power),
                     kUnits[static_cast<size_t>(power - 1)]);
}

}  // namespace winnow
