#include "structures/count_min/words.h"

#include <algorithm>
#include <array>

// Highway includes this file again for each target, and the compiler vectorises its loops for each.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "structures/count_min/words.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace winnow::count_min::HWY_NAMESPACE {
namespace {

constexpr uint64_t kStretchWords = 1024;

// Weighted sums of a stretch of words, which stay in the L1 cache while every source is added.
template <class Count>
class StretchSum {
 public:
  explicit StretchSum(size_t size) : size_(size) {}

  // `high` may be null.
  void add(const uint32_t* low, const uint32_t* high, uint64_t weight) {
    const auto factor = static_cast<Count>(weight);
    for (size_t i = 0; i < size_; ++i) {
      const bool is_joined = (low[i] & kJoined) != 0;
      first_[i] += (is_joined ? joined_count(low[i]) : low[i] & kMaxSmallCount) * factor;
      second_[i] += (is_joined ? joined_count(low[i]) : low[i] >> 16U) * factor;
    }
    for (size_t i = 0; i < size_ && high != nullptr; ++i) {
      const Count upper = static_cast<Count>(uint64_t{high[i]} << kWordBits) * factor;
      first_[i] += upper;
      second_[i] += upper;
    }
  }

  // Gives the highest count.
  uint64_t store(uint32_t* low, uint32_t* high) const {
    Count highest = 0;
    for (size_t i = 0; i < size_; ++i) {
      const Count joined = std::max(first_[i], second_[i]);
      low[i] =
          static_cast<uint32_t>(joined > kMaxSmallCount ? joined_word(static_cast<uint32_t>(joined))
                                                        : first_[i] | (second_[i] << 16U));
      if constexpr (sizeof(Count) > sizeof(uint32_t))
        high[i] = static_cast<uint32_t>(joined >> kWordBits);
      highest = std::max(highest, joined);
    }
    return highest;
  }

 private:
  size_t size_;
  std::array<Count, kStretchWords> first_{};
  std::array<Count, kStretchWords> second_{};
};

template <class Count>
uint64_t add_up_as(std::span<const Term> terms, uint64_t count, Words sum) {
  uint64_t highest = 0;
  for (uint64_t first = 0; first < count; first += kStretchWords) {
    StretchSum<Count> stretch(std::min(kStretchWords, count - first));
    for (const auto& [words, weight] : terms)
      stretch.add(words.low + first, words.high != nullptr ? words.high + first : nullptr, weight);
    highest = std::max(
        highest, stretch.store(sum.low + first, sum.high != nullptr ? sum.high + first : nullptr));
  }
  return highest;
}

uint64_t add_up(std::span<const Term> terms, uint64_t count, Words sum) {
  return sum.high != nullptr ? add_up_as<uint64_t>(terms, count, sum)
                             : add_up_as<uint32_t>(terms, count, sum);
}

}  // namespace
}  // namespace winnow::count_min::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace winnow::count_min {

HWY_EXPORT(add_up);

uint64_t add_up(std::span<const Term> terms, uint64_t count, Words sum) {
  return HWY_DYNAMIC_DISPATCH(add_up)(terms, count, sum);
}

}  // namespace winnow::count_min
#endif
