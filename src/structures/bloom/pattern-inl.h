// An item's bits in a block, as vectors. Highway includes this once for each target.
#if defined(WINNOW_BLOOM_PATTERN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WINNOW_BLOOM_PATTERN_INL_H
#undef WINNOW_BLOOM_PATTERN_INL_H
#else
#define WINNOW_BLOOM_PATTERN_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "winnow/bloom_sizing.h"

HWY_BEFORE_NAMESPACE();
namespace winnow::bloom::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr size_t kLanes = BloomLayerShape::kLanes;
using Tag = hn::CappedTag<uint64_t, kLanes>;

inline constexpr std::array<uint64_t, kLanes> kPositionShifts = {0, 6, 12, 18, 24, 30, 36, 42};

// Row k repeats k ones and 8 - k zeros. Read from offset r, it marks the lanes l with
// (l + r) mod 8 < k.
alignas(64) inline constexpr auto kUsedLanes = [] {
  std::array<std::array<uint64_t, 2 * kLanes>, kLanes + 1> rows{};
  for (size_t bits = 0; bits <= kLanes; ++bits) {
    for (size_t i = 0; i < 2 * kLanes; ++i) rows[bits][i] = i % kLanes < bits ? 1 : 0;
  }
  return rows;
}();

// The item's bits in the lanes from `lane` on.
HWY_INLINE hn::Vec<Tag> item_bits(const uint64_t* used_lanes, uint64_t pattern, size_t lane) {
  const Tag d;
  const auto shifted = hn::Shr(hn::Set(d, pattern), hn::LoadU(d, kPositionShifts.data() + lane));
  const auto ones = hn::LoadU(d, used_lanes + ((pattern >> 48U) & 7U) + lane);
  return hn::Shl(ones, hn::And(shifted, hn::Set(d, 63)));
}

}  // namespace winnow::bloom::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
