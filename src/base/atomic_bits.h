// A row of bits that any thread may read and write.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace winnow {

template <size_t kCount>
class AtomicBits {
 public:
  static_assert(kCount % 64 == 0);

  void set(size_t bit) {
    if ((words_[bit / 64] & mask_of(bit)) == 0) words_[bit / 64] |= mask_of(bit);
  }
  void clear(size_t bit) { words_[bit / 64] &= ~mask_of(bit); }
  // The first that is set from `bit` on, or kCount.
  size_t first_from(size_t bit) const {
    for (; bit < kCount; bit = (bit | 63U) + 1) {
      if (const uint64_t rest = words_[bit / 64] >> (bit % 64); rest != 0)
        return bit + static_cast<size_t>(std::countr_zero(rest));
    }
    return kCount;
  }

 private:
  static uint64_t mask_of(size_t bit) { return uint64_t{1} << (bit % 64); }

  std::array<std::atomic<uint64_t>, kCount / 64> words_ = {};
};

}  // namespace winnow
