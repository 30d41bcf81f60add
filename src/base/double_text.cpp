// The digits are those of Grisu2 (Loitsch, "Printing floating-point numbers quickly and accurately
// with integers", 2010), with the cached powers that Redis picks. About one double in a thousand
// has a shorter or closer form, so a shortest-form library would differ from Redis there.
//
// The paper makes one digit at a time. This scales to the last digit that can be needed, and then
// drops digits.
#include "base/double_text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace winnow {
namespace {

using Wide = __uint128_t;

// mantissa * 2^exponent, with the mantissa's top bit set.
struct Power {
  uint64_t mantissa;
  int exponent;
};

constexpr int kLeastPower = -348;
constexpr int kPowerStep = 8;

// Of ten, rounded from 120 bits.
constexpr auto kPowers = [] {
  std::array<Power, 87> powers{};
  for (const int direction : {-1, 1}) {
    Wide mantissa = Wide{1} << 123U;
    int exponent = -123;
    for (int power = 0; power >= kLeastPower && power < -kLeastPower; power += direction) {
      if ((power - kLeastPower) % kPowerStep == 0) {
        powers[static_cast<size_t>((power - kLeastPower) / kPowerStep)] = {
            static_cast<uint64_t>(((mantissa >> 59U) + 1) >> 1U), exponent + 60};
      }
      mantissa = direction > 0 ? mantissa * 10 : (mantissa << 4U) / 10;
      exponent -= direction > 0 ? 0 : 4;
      for (; mantissa >> 124U != 0; mantissa >>= 1U) ++exponent;
    }
  }
  return powers;
}();

constexpr auto kTens = [] {
  std::array<uint64_t, 20> tens{1};
  for (size_t i = 1; i < tens.size(); ++i) tens[i] = 10 * tens[i - 1];
  return tens;
}();

uint32_t digits_in(uint64_t number) {
  const uint32_t guess = static_cast<uint32_t>(std::bit_width(number)) * 1233 / 4096;
  return guess + (number >= kTens[guess] ? 1 : 0);
}

// digits * 10^exponent.
struct Decimal {
  uint64_t digits;
  int exponent;
};

// The numbers that surely read back as a double, times 10^power, with `point` bits after the point.
struct Interval {
  uint64_t top;
  uint64_t width;
  // From the double itself.
  uint64_t to_top;
  unsigned point;
  int power;
};

Interval interval_of(double magnitude) {
  constexpr uint64_t kLeadingBit = uint64_t{1} << 52U;
  const auto bits = std::bit_cast<uint64_t>(magnitude);
  const uint64_t mantissa = (bits % kLeadingBit) + (bits >= kLeadingBit ? kLeadingBit : 0);
  const int spare_bits = std::countl_zero(mantissa);
  const int exponent = std::max(static_cast<int>(bits / kLeadingBit), 1) - 1075 - spare_bits;
  const uint64_t middle = mantissa << spare_bits;
  const uint64_t half_step = uint64_t{1} << (spare_bits - 1);

  auto index = static_cast<size_t>(
      (static_cast<int>(-(exponent + 87) * 0.30102999566398114) - kLeastPower) / kPowerStep);
  const auto point = [&] { return -(exponent + kPowers[index].exponent + 64); };
  while (point() > 60) ++index;
  while (point() < 32) --index;
  const auto scaled = [&](uint64_t number) {
    return static_cast<uint64_t>(((Wide{number} * kPowers[index].mantissa) + (Wide{1} << 63U)) >>
                                 64U);
  };
  const uint64_t top = scaled(middle + half_step) - 1;
  const uint64_t bottom =
      scaled(middle - (mantissa == kLeadingBit ? half_step / 2 : half_step)) + 1;
  return {top, top - bottom, top - scaled(middle), static_cast<unsigned>(point()),
          kLeastPower + (static_cast<int>(index) * kPowerStep)};
}

// The top of the interval, cut to as few digits as stay within it, and then moved towards the
// double. After the point, its bottom does not belong to it.
Decimal decimal_in(const Interval& interval) {
  const uint64_t one = uint64_t{1} << interval.point;
  size_t places = digits_in(one) - std::min(digits_in(one), digits_in(interval.width));
  if (interval.width * kTens[places] < one) ++places;
  const Wide top = Wide{interval.top} * kTens[places];
  const uint64_t width = interval.width * kTens[places];
  const Decimal longest{static_cast<uint64_t>(top >> interval.point), -static_cast<int>(places)};
  const uint64_t least_cut = static_cast<uint64_t>(top) & (one - 1);

  Decimal decimal = longest;
  uint64_t cut = least_cut;
  Wide unit = one;
  while (decimal.digits >= 10 && cut + ((decimal.digits % 10) * unit) <= width) {
    cut += static_cast<uint64_t>((decimal.digits % 10) * unit);
    decimal = {decimal.digits / 10, decimal.exponent + 1};
    for (unit *= 10; decimal.digits % 10'000 == 0; unit *= 10'000)
      decimal = {decimal.digits / 10'000, decimal.exponent + 4};
  }
  if (cut == width && decimal.exponent < 0) {
    decimal = longest;
    cut = least_cut;
    unit = one;
  }
  const uint64_t to_top = interval.to_top * kTens[places];
  if (cut + (unit / 2) < to_top) {
    const uint64_t room = std::min(to_top - cut + static_cast<uint64_t>(unit / 2) - 1, width - cut);
    decimal.digits -= unit == one ? room >> interval.point : static_cast<uint64_t>(room / unit);
  }
  decimal.exponent -= interval.power;
  return decimal;
}

// Below 10^8, with leading zeros, the first digit in the lowest byte.
uint64_t eight_digits(uint64_t number) {
  const uint64_t fours = (number / 10'000) | ((number % 10'000) << 32U);
  const uint64_t hundreds = ((fours * 10'486) >> 20U) & 0x0000007f0000007f;
  const uint64_t twos = hundreds | ((fours - (100 * hundreds)) << 16U);
  const uint64_t tens = ((twos * 103) >> 10U) & 0x000f000f000f000f;
  return tens | ((twos - (10 * tens)) << 8U) | 0x3030303030303030;
}

// Exactly `count` of them, from 1 to 24. It may write 7 bytes more.
char* put_digits(char* at, uint64_t number, size_t count) {
  constexpr uint64_t kEight = 100'000'000;
  const auto put = [&](uint64_t part, size_t size) {
    const uint64_t word = eight_digits(part) >> (64 - (8 * size));
    std::memcpy(at, &word, sizeof word);
    at += size;
  };
  if (count > 16) put(number / kEight / kEight, count - 16);
  if (count == 9) {
    *at++ = static_cast<char>('0' + (number / kEight));
  } else if (count > 8) {
    put(number / kEight % kEight, std::min<size_t>(count - 8, 8));
  }
  put(number % kEight, std::min<size_t>(count, 8));
  return at;
}

}  // namespace

DoubleText::DoubleText(double value) : is_negative_(std::signbit(value) && !std::isnan(value)) {
  const double magnitude = std::abs(value);
  size_ = is_negative_ ? 1 : 0;
  const auto whole = static_cast<int64_t>(magnitude <= 0x1p62 ? magnitude : 0);
  if (static_cast<double>(whole) == magnitude) {
    digits_ = static_cast<uint64_t>(whole);
    size_ += whole_count_ = digits_in(digits_ | 1U);
    return;
  }
  if (!std::isfinite(value)) {
    word_ = std::isnan(value) ? "nan" : "inf";
    size_ += 3;
    return;
  }
  const auto [digits, exponent] = decimal_in(interval_of(magnitude));
  const uint32_t count = digits_in(digits);
  const int power = exponent + static_cast<int>(count) - 1;
  digits_ = digits;
  if (exponent >= 0 && exponent <= 7) {
    zeros_ = static_cast<uint32_t>(exponent);
  } else if (exponent < 0 && (exponent > -7 || std::abs(power) < 4)) {
    decimals_ = static_cast<uint32_t>(-exponent);
  } else {
    decimals_ = count - 1;
    power_ = power;
    size_ += 2 + digits_in(static_cast<uint64_t>(std::abs(power)));
  }
  whole_count_ = count - std::min(count, decimals_);
  size_ += std::max(whole_count_, 1U) + (decimals_ != 0 ? decimals_ + 1 : zeros_);
}

char* DoubleText::write(char* at) const {
  char* const end = at + size_;
  *at = '-';
  at += is_negative_ ? 1 : 0;
  if (word_ != nullptr) return std::copy_n(word_, 3, at);
  if (decimals_ == 0) {
    at = put_digits(at, digits_, whole_count_);
    std::memset(at, '0', 8);
  } else {
    const uint64_t whole = whole_count_ != 0 ? digits_ / kTens[decimals_] : 0;
    at = put_digits(at, whole, std::max(whole_count_, 1U));
    *at = '.';
    at = put_digits(at + 1, whole != 0 ? digits_ - (whole * kTens[decimals_]) : digits_, decimals_);
  }
  if (power_ != 0)
    std::to_chars(std::copy_n(power_ < 0 ? "e-" : "e+", 2, at), end, std::abs(power_));
  return end;
}

std::string DoubleText::str() const {
  std::array<char, kMaxBytes> text;
  return {text.data(), write(text.data())};
}

}  // namespace winnow
