#include "structures/counting/kernels.h"

#include <algorithm>
#include <array>

#include "winnow/counting_filter.h"

// Highway includes this file again for each target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "structures/counting/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "structures/bloom/pattern-inl.h"

HWY_BEFORE_NAMESPACE();
namespace winnow::counting::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using bloom::HWY_NAMESPACE::item_bits;
using bloom::HWY_NAMESPACE::kLanes;
using bloom::HWY_NAMESPACE::kUsedLanes;
using bloom::HWY_NAMESPACE::Tag;
using Bits = hn::Vec<Tag>;

// An item has at most one counter in a lane.
HWY_INLINE uint32_t count_lanes(Bits bits) {
  const Tag d;
  return static_cast<uint32_t>(hn::CountTrue(d, hn::Ne(bits, hn::Zero(d))));
}

HWY_INLINE Bits above_zero(const Touch& touch, size_t lane) {
  const Tag d;
  return hn::Or(hn::Or(hn::LoadU(d, touch.plane(0) + lane), hn::LoadU(d, touch.plane(1) + lane)),
                hn::Or(hn::LoadU(d, touch.plane(2) + lane), hn::LoadU(d, touch.plane(3) + lane)));
}

HWY_INLINE Bits saturated(const Touch& touch, size_t lane) {
  const Tag d;
  return hn::And(hn::And(hn::LoadU(d, touch.plane(0) + lane), hn::LoadU(d, touch.plane(1) + lane)),
                 hn::And(hn::LoadU(d, touch.plane(2) + lane), hn::LoadU(d, touch.plane(3) + lane)));
}

HWY_INLINE bool block_holds(const Counters& counters, const Touch& touch) {
  const Tag d;
  auto missing = hn::Zero(d);
  HWY_UNROLL(8)
  for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
    const Bits bits = item_bits(kUsedLanes[counters.shape.bits].data(), touch.pattern, lane);
    missing = hn::Or(missing, hn::AndNot(above_zero(touch, lane), bits));
  }
  return hn::AllTrue(d, hn::Eq(missing, hn::Zero(d)));
}

HWY_INLINE bool holds(const Counters& counters, Hash128 hash) {
  for (uint32_t line = 0; line < counters.shape.step; ++line) {
    if (!block_holds(counters, counters.touch(hash, line))) return false;
  }
  return true;
}

// Counts up or down in one block, but never from the top, nor down from 0. Gives how many counters
// left 0 or came to it.
template <bool kUp>
HWY_INLINE uint32_t count_in(const Counters& counters, const Touch& touch, FilterHost& host) {
  const Tag d;
  uint32_t crossed = 0;
  uint32_t topped = 0;
  HWY_UNROLL(8)
  for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
    const Bits bits = item_bits(kUsedLanes[counters.shape.bits].data(), touch.pattern, lane);
    const Bits was_above_zero = above_zero(touch, lane);
    const Bits moving =
        hn::AndNot(saturated(touch, lane), kUp ? bits : hn::And(bits, was_above_zero));
    Bits carry = moving;
    Bits all_set = moving;
    Bits none_set = moving;
    HWY_UNROLL(4)
    for (size_t bit = 0; bit < kPlanes; ++bit) {
      const Bits plane = hn::Xor(hn::LoadU(d, touch.plane(bit) + lane), carry);
      hn::StoreU(plane, d, touch.plane(bit) + lane);
      carry = kUp ? hn::AndNot(plane, carry) : hn::And(plane, carry);
      all_set = hn::And(all_set, plane);
      none_set = hn::AndNot(plane, none_set);
    }
    crossed += count_lanes(kUp ? hn::AndNot(was_above_zero, moving) : none_set);
    topped += count_lanes(all_set);
  }
  Header& header = touch.header();
  header.load += kUp ? crossed : 0U - crossed;
  header.saturated += topped;
  header.touches = kUp ? header.touches + 1 : std::max<uint64_t>(header.touches, 1) - 1;
  host.record({kUp ? Edit::Kind::kIncrement : Edit::Kind::kDecrement, counters.layer, touch.segment,
               (++header.sequence << kBlockIndexBits) | touch.block,
               touch.pattern & bloom::kPatternMask});
  return crossed;
}

void find(const Counters& shared, std::span<const Probe> probes, bool* found) {
  const Counters counters = shared;
  for (const Probe& probe : probes) {
    found[probe.item] = block_holds(counters, counters.touch(probe.hash, 0));
  }
  if (counters.shape.step == 1) return;
  // The first block rules out nearly every absent item. Only the rest load their others.
  for (const Probe& probe : probes) {
    if (found[probe.item]) counters.prefetch(probe.hash, 1, counters.shape.step);
  }
  for (const Probe& probe : probes)
    found[probe.item] = found[probe.item] && holds(counters, probe.hash);
}

void add(const Counters& shared, std::span<const Probe> probes, bool takes_new,
         AddOutcome* outcomes, FilterHost& host) {
  const Counters counters = shared;
  for (const Probe& probe : probes) {
    const Touch first = counters.touch(probe.hash, 0);
    const bool has_room = takes_new && first.header().load < counters.shape.limit;
    if (!has_room && !holds(counters, probe.hash)) continue;
    uint32_t fresh = count_in<true>(counters, first, host);
    for (uint32_t line = 1; line < counters.shape.step; ++line) {
      fresh += count_in<true>(counters, counters.touch(probe.hash, line), host);
    }
    outcomes[probe.item] = fresh != 0 ? AddOutcome::kAdded : AddOutcome::kPresent;
  }
}

// From the top bit down: if any of the least counters so far lacks the bit, only those remain.
HWY_INLINE uint32_t least_in(const Counters& counters, const Touch& touch) {
  const Tag d;
  uint32_t least = CountingFilter::kSaturated;
  for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
    Bits remaining = item_bits(kUsedLanes[counters.shape.bits].data(), touch.pattern, lane);
    uint32_t value = 0;
    for (size_t bit = kPlanes; bit-- > 0;) {
      const Bits lacking = hn::AndNot(hn::LoadU(d, touch.plane(bit) + lane), remaining);
      const bool all_have_it = count_lanes(lacking) == 0;
      value = (2 * value) + (all_have_it ? 1 : 0);
      if (!all_have_it) remaining = lacking;
    }
    least = std::min(least, value);
  }
  return least;
}

uint32_t count(const Counters& counters, Hash128 hash) {
  uint32_t least = CountingFilter::kSaturated;
  for (uint32_t line = 0; line < counters.shape.step && least != 0; ++line) {
    least = std::min(least, least_in(counters, counters.touch(hash, line)));
  }
  return least;
}

void step(const Counters& counters, const Touch& touch, Edit::Kind direction, FilterHost& host) {
  direction == Edit::Kind::kIncrement ? count_in<true>(counters, touch, host)
                                      : count_in<false>(counters, touch, host);
}

}  // namespace
}  // namespace winnow::counting::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace winnow::counting {

HWY_EXPORT(find);
HWY_EXPORT(add);
HWY_EXPORT(count);
HWY_EXPORT(step);

void find(const Counters& counters, std::span<const Probe> probes, bool* found) {
  HWY_DYNAMIC_DISPATCH(find)(counters, probes, found);
}

void add(const Counters& counters, std::span<const Probe> probes, bool takes_new,
         AddOutcome* outcomes, FilterHost& host) {
  HWY_DYNAMIC_DISPATCH(add)(counters, probes, takes_new, outcomes, host);
}

uint32_t count(const Counters& counters, Hash128 hash) {
  return HWY_DYNAMIC_DISPATCH(count)(counters, hash);
}

void step(const Counters& counters, const Touch& touch, Edit::Kind direction, FilterHost& host) {
  HWY_DYNAMIC_DISPATCH(step)(counters, touch, direction, host);
}

}  // namespace winnow::counting
#endif
