// A double as Redis prints it. The text always reads back as the same number.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>

#include "base/digits.h"

namespace winnow {

// Its size is known before it is written, so it can follow that size with no copy.
class DoubleText {
 public:
  // What write() may touch.
  static constexpr size_t kMaxBytes = 40;

  explicit DoubleText(double value) : is_negative_(std::signbit(value) && !std::isnan(value)) {
    const double magnitude = std::abs(value);
    const auto whole = static_cast<int64_t>(magnitude <= 0x1p62 ? magnitude : 0);
    whole_ = static_cast<uint64_t>(whole);
    whole_count_ = digits_in(whole_);
    if (static_cast<double>(whole) != magnitude) plan_fraction(magnitude);
  }

  size_t size() const { return (is_negative_ ? 1 : 0) + whole_count_ + rest_bytes_; }
  // Gives the end.
  [[gnu::always_inline]] char* write(char* at) const {
    *at = '-';
    at += is_negative_ ? 1 : 0;
    if (word_ != nullptr) return std::copy_n(word_, 3, at);
    at = put_digits(at, whole_, whole_count_);
    if (rest_bytes_ != 0) write_rest(at);
    return at + rest_bytes_;
  }
  std::string str() const;

 private:
  void plan_fraction(double magnitude);
  void write_rest(char* at) const;

  // The digits before and after the point.
  uint64_t whole_;
  uint64_t fraction_ = 0;
  uint32_t whole_count_;
  uint32_t decimals_ = 0;
  // After them: zeros, or else a power of ten if it is not 0.
  uint32_t zeros_ = 0;
  int power_ = 0;
  // Of all that follows the whole part.
  uint32_t rest_bytes_ = 0;
  bool is_negative_;
  // In the place of digits.
  const char* word_ = nullptr;
};

}  // namespace winnow
