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

  const uint64_t to_top = interval.to_top * kTens[places];
  // Whole units that bring a number which is `cut` below the top closer to the double.
  const auto room = [&](uint64_t cut, uint64_t unit) {
    const uint64_t wanted = std::max(to_top + (unit / 2), cut + 1) - cut - 1;
    return std::min(wanted, width - cut);
  };
  // The usual case, with no branch: one digit goes, or none.
  const uint64_t shorter_cut = least_cut + ((longest.digits % 10) * one);
  const bool is_shorter = shorter_cut <= width;
  const uint64_t closest = longest.digits - (room(least_cut, one) >> interval.point);
  const uint64_t choice = uint64_t{0} - static_cast<uint64_t>(is_shorter);
  Decimal decimal{(choice & (longest.digits / 10)) | (~choice & closest),
                  longest.exponent + static_cast<int>(is_shorter)};
  if (places != 0 && shorter_cut != width && decimal.digits % 10 != 0)
    return {decimal.digits, decimal.exponent - interval.power};

  decimal = longest;
  uint64_t cut = least_cut;
  Wide unit = one;
  while (decimal.digits >= 10 && cut + ((decimal.digits % 10) * unit) <= width) {
    cut += static_cast<uint64_t>((decimal.digits % 10) * unit);
    decimal = {decimal.digits / 10, decimal.exponent + 1};
    for (unit *= 10; decimal.digits % 10'000 == 0; unit *= 10'000)
      decimal = {decimal.digits / 10'000, decimal.exponent + 4};
  }
  if (cut == width && decimal.exponent < 0) {
    decimal = {closest, longest.exponent};
  } else if (unit <= width) {
    decimal.digits -= room(cut, static_cast<uint64_t>(unit)) / static_cast<uint64_t>(unit);
  }
  decimal.exponent -= interval.power;
  return decimal;
}

}  // namespace

void DoubleText::plan_fraction(double magnitude) {
  if (!std::isfinite(magnitude)) {
    word_ = std::isnan(magnitude) ? "nan" : "inf";
    whole_count_ = 3;
    return;
  }
  const auto [digits, exponent] = decimal_in(interval_of(magnitude));
  const uint32_t count = digits_in(digits);
  const int power = exponent + static_cast<int>(count) - 1;
  if (exponent < 0 && (exponent > -7 || std::abs(power) < 4)) {
    // No integer lies between a double and its digits.
    whole_ = static_cast<uint64_t>(static_cast<int64_t>(magnitude));
    decimals_ = static_cast<uint32_t>(-exponent);
    whole_count_ = count - std::min(count - 1, decimals_);
  } else if (exponent >= 0 && exponent <= 7) {
    whole_ = digits;
    whole_count_ = count;
    zeros_ = static_cast<uint32_t>(exponent);
  } else {
    decimals_ = count - 1;
    whole_ = digits / kTens[decimals_];
    whole_count_ = 1;
    power_ = power;
  }
  fraction_ = digits - (whole_ != 0 ? whole_ * kTens[decimals_] : 0);
  rest_bytes_ = (decimals_ != 0 ? decimals_ + 1 : zeros_) +
                (power_ != 0 ? 2 + digits_in(static_cast<uint64_t>(std::abs(power))) : 0);
}

void DoubleText::write_rest(char* at) const {
  char* const end = at + rest_bytes_;
  std::memset(at, '0', 8);
  if (decimals_ != 0) {
    *at = '.';
    at = put_digits(at + 1, fraction_, decimals_);
  }
  if (power_ != 0)
    std::to_chars(std::copy_n(power_ < 0 ? "e-" : "e+", 2, at), end, std::abs(power_));
}

std::string DoubleText::str() const {
  std::array<char, kMaxBytes> text;
  return {text.data(), write(text.data())};
}

}  // namespace winnow
