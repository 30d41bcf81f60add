#include "structures/bloom/kernels.h"

#include <array>

#include "structures/bloom/probe.h"
#include "winnow/simd.h"

// Highway includes this file again for each target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "structures/bloom/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace winnow::bloom::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kLanes = BloomLayerShape::kLanes;
using Tag = hn::CappedTag<uint64_t, kLanes>;

// A layer up to this size stays in the L2 cache, where a prefetch costs more than it saves.
constexpr uint64_t kCachedLayerBytes = uint64_t{128} << 10U;

constexpr std::array<uint64_t, kLanes> kPositionShifts = {0, 6, 12, 18, 24, 30, 36, 42};

// Row k repeats k ones and 8 - k zeros. Read from offset r, it marks the lanes l with
// (l + r) mod 8 < k.
alignas(64) constexpr auto kUsedLanes = [] {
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

// Whether the block had all of the item's bits. With kSet, it has them afterwards.
template <bool kSet>
HWY_INLINE bool test_block(const uint64_t* used_lanes, Probe probe) {
  const Tag d;
  auto missing = hn::Zero(d);
  HWY_UNROLL(8)
  for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
    const auto bits = item_bits(used_lanes, probe.pattern, lane);
    const auto stored = hn::Load(d, probe.block + lane);
    missing = hn::Or(missing, hn::AndNot(stored, bits));
    if constexpr (kSet) hn::Store(hn::Or(stored, bits), d, probe.block + lane);
  }
  return hn::AllTrue(d, hn::Eq(missing, hn::Zero(d)));
}

// Queries take no lock against parallel adds. An add only stores words that keep every old bit, so
// whatever mix of old and new a load sees holds all earlier items. C++ has no atomic vector load
// to say so, hence the exemption from ThreadSanitizer. set_bits() is checked as usual.
__attribute__((no_sanitize("thread"))) void drop_present(const BloomLayer& stored_layer,
                                                         BloomBatch& batch, bool prefetched) {
  const BloomLayer layer = stored_layer;
  const uint64_t* used_lanes = kUsedLanes[layer.shape.bits_per_line].data();
  const bool uncached = layer.shape.bytes() > kCachedLayerBytes;
  const std::span<uint16_t> open(batch.open.data(), batch.open_count);

  if (uncached && !prefetched) {
    for (const uint16_t i : open) __builtin_prefetch(first_probe(layer, batch.hashes[i]).block);
  }
  // The first line rules out nearly every absent item. Only the rest load their other lines.
  std::array<uint16_t, BloomBatch::kMaxItems + 1> present;
  size_t count = 0;
  for (const uint16_t i : open) {
    present[count] = i;
    count += test_block<false>(used_lanes, first_probe(layer, batch.hashes[i])) ? 1U : 0U;
  }
  for (uint32_t line = 1; line < layer.shape.lines && count != 0; ++line) {
    std::array<Probe, BloomBatch::kMaxItems> probes;
    for (size_t n = 0; n < count; ++n) {
      probes[n] = later_probe(layer, batch.hashes[present[n]], line);
      __builtin_prefetch(probes[n].block);
    }
    size_t kept = 0;
    for (size_t n = 0; n < count; ++n) {
      present[kept] = present[n];
      kept += test_block<false>(used_lanes, probes[n]) ? 1U : 0U;
    }
    count = kept;
  }
  if (count == 0) return;

  std::array<uint8_t, BloomBatch::kMaxItems> stays;
  stays.fill(1);
  for (size_t n = 0; n < count; ++n) stays[present[n]] = 0;
  size_t kept = 0;
  for (const uint16_t i : open) {
    open[kept] = i;
    kept += stays[i];
  }
  batch.open_count = kept;
}

size_t set_bits(const BloomLayer& stored_layer, const BloomBatch& batch,
                std::span<const uint16_t> indices, AddOutcome* outcomes) {
  // A copy, which the stores below cannot alias.
  const BloomLayer layer = stored_layer;
  const uint64_t* used_lanes = kUsedLanes[layer.shape.bits_per_line].data();
  size_t added = 0;
  for (const uint16_t i : indices) {
    const Hash128 hash = batch.hashes[i];
    bool present = test_block<true>(used_lanes, first_probe(layer, hash));
    for (uint32_t line = 1; line < layer.shape.lines; ++line) {
      present &= test_block<true>(used_lanes, later_probe(layer, hash, line));
    }
    outcomes[i] = present ? AddOutcome::kPresent : AddOutcome::kAdded;
    added += present ? 0U : 1U;
  }
  return added;
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace winnow::bloom::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace winnow::bloom {

HWY_EXPORT(drop_present);
HWY_EXPORT(set_bits);
HWY_EXPORT(target_name);

void drop_present(const BloomLayer& layer, BloomBatch& batch, bool prefetched) {
  HWY_DYNAMIC_DISPATCH(drop_present)(layer, batch, prefetched);
}

size_t set_bits(const BloomLayer& layer, const BloomBatch& batch, std::span<const uint16_t> indices,
                AddOutcome* outcomes) {
  return HWY_DYNAMIC_DISPATCH(set_bits)(layer, batch, indices, outcomes);
}

}  // namespace winnow::bloom

std::string_view winnow::simd_target() {
  using namespace bloom;
  return HWY_DYNAMIC_DISPATCH(target_name)();
}
#endif
