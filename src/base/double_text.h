// A double as Redis prints it. The text always reads back as the same number.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace winnow {

// Its size is known before it is written, so it can follow that size with no copy.
class DoubleText {
 public:
  // What write() may touch.
  static constexpr size_t kMaxBytes = 40;

  explicit DoubleText(double value);

  size_t size() const { return size_; }
  // Gives the end.
  char* write(char* at) const;
  std::string str() const;

 private:
  uint64_t digits_ = 0;
  // Of those, before and after the point.
  uint32_t whole_count_ = 0;
  uint32_t decimals_ = 0;
  // After them: zeros, or else a power of ten if it is not 0.
  uint32_t zeros_ = 0;
  int power_ = 0;
  uint32_t size_;
  bool is_negative_;
  // In the place of all that.
  const char* word_ = nullptr;
};

}  // namespace winnow
