#include "structures/hyperloglog/kernels.h"

#include <algorithm>

// Highway includes this file again for each target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "structures/hyperloglog/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace winnow::hll::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<uint8_t, kQuarter>;
using Bytes = hn::Vec<Tag>;

HWY_INLINE Bytes masked(Bytes bytes, uint8_t mask) { return hn::And(bytes, hn::Set(Tag(), mask)); }

HWY_INLINE void raise(Bytes wanted, uint8_t* ranks) {
  hn::StoreU(hn::Max(wanted, hn::LoadU(Tag(), ranks)), Tag(), ranks);
}

// One vector's width of each quarter, from the sources' groups that start at `offset`.
template <size_t kSources>
HWY_INLINE void unite_column(const std::array<const uint8_t*, kSources>& sources, size_t offset,
                             uint8_t* ranks) {
  const Tag d;
  Bytes first = hn::Zero(d);
  Bytes second = first;
  Bytes third = first;
  Bytes last = first;
  HWY_UNROLL(8)
  for (size_t source = 0; source < kSources; ++source) {
    const Bytes a = hn::LoadU(d, sources[source] + offset);
    const Bytes b = hn::LoadU(d, sources[source] + offset + kQuarter);
    const Bytes c = hn::LoadU(d, sources[source] + offset + (2 * kQuarter));
    first = hn::Max(first, a);
    second = hn::Max(second, b);
    third = hn::Max(third, c);
    last = hn::Max(last, hn::Or3(masked(a, 3), hn::ShiftLeft<2>(masked(b, 3)),
                                 hn::ShiftLeft<4>(masked(c, 3))));
  }
  raise(hn::ShiftRight<2>(first), ranks);
  raise(hn::ShiftRight<2>(second), ranks + kQuarter);
  raise(hn::ShiftRight<2>(third), ranks + (2 * kQuarter));
  raise(last, ranks + (3 * kQuarter));
}

// Few at a time, so that the hardware's prefetch can follow each source.
template <size_t kSources>
HWY_INLINE std::span<const uint8_t* const> unite_by(std::span<const uint8_t* const> sources,
                                                    size_t count, uint8_t* ranks) {
  for (; sources.size() >= kSources; sources = sources.subspan(kSources)) {
    std::array<const uint8_t*, kSources> some;
    std::copy_n(sources.begin(), kSources, some.begin());
    for (size_t group = 0; group < count / kGroupRegisters; ++group) {
      for (size_t i = 0; i < kQuarter; i += hn::Lanes(Tag()))
        unite_column(some, (group * kGroupBytes) + i, ranks + (group * kGroupRegisters) + i);
    }
  }
  return sources;
}

void unite(std::span<const uint8_t* const> sources, size_t count, uint8_t* ranks) {
  unite_by<1>(unite_by<2>(unite_by<4>(sources, count, ranks), count, ranks), count, ranks);
}

void to_groups(const uint8_t* ranks, size_t count, uint8_t* groups) {
  const Tag d;
  for (; count != 0; count -= kGroupRegisters, ranks += kGroupRegisters, groups += kGroupBytes) {
    for (size_t i = 0; i < kQuarter; i += hn::Lanes(d)) {
      Bytes last = hn::LoadU(d, ranks + kGroupBytes + i);
      for (size_t at = i; at < kGroupBytes; at += kQuarter, last = hn::ShiftRight<2>(last))
        hn::StoreU(hn::Or(hn::ShiftLeft<2>(hn::LoadU(d, ranks + at)), masked(last, 3)), d,
                   groups + at);
    }
  }
}

void to_packed(const uint8_t* ranks, size_t count, uint8_t* packed) {
  const Tag d;
  for (size_t i = 0; i < count / 4; i += hn::Lanes(d)) {
    Bytes r0;
    Bytes r1;
    Bytes r2;
    Bytes r3;
    hn::LoadInterleaved4(d, ranks + (4 * i), r0, r1, r2, r3);
    hn::StoreInterleaved3(hn::Or(r0, hn::ShiftLeft<6>(r1)),
                          hn::Or(hn::ShiftRight<2>(r1), hn::ShiftLeft<4>(r2)),
                          hn::Or(hn::ShiftRight<4>(r2), hn::ShiftLeft<2>(r3)), d, packed + (3 * i));
  }
}

void from_packed(const uint8_t* packed, size_t count, uint8_t* ranks) {
  const Tag d;
  for (size_t i = 0; i < count / 4; i += hn::Lanes(d)) {
    Bytes a;
    Bytes b;
    Bytes c;
    hn::LoadInterleaved3(d, packed + (3 * i), a, b, c);
    hn::StoreInterleaved4(masked(a, 63),
                          masked(hn::Or(hn::ShiftRight<6>(a), hn::ShiftLeft<2>(b)), 63),
                          masked(hn::Or(hn::ShiftRight<4>(b), hn::ShiftLeft<4>(c)), 63),
                          hn::ShiftRight<2>(c), d, ranks + (4 * i));
  }
}

HWY_INLINE uint32_t sum_of(Bytes tallies) {
  std::array<uint8_t, kQuarter> lanes{};
  hn::StoreU(tallies, Tag(), lanes.data());
  uint32_t sum = 0;
  for (size_t i = 0; i < hn::MaxLanes(Tag()); ++i) sum += lanes[i];
  return sum;
}

HWY_INLINE Bytes tally(Bytes tallies, Bytes ranks, size_t rank) {
  const Tag d;
  return hn::Sub(tallies,
                 hn::VecFromMask(d, hn::Eq(ranks, hn::Set(d, static_cast<uint8_t>(rank)))));
}

size_t count_zeros(const uint8_t* ranks, size_t count) {
  const Tag d;
  size_t zeros = 0;
  for (size_t i = 0; i < count; i += hn::Lanes(d))
    zeros += hn::CountTrue(d, hn::Eq(hn::LoadU(d, ranks + i), hn::Zero(d)));
  return zeros;
}

// Ranks lie within about 20 of each other, so it counts each by comparison, four to a pass, until
// all are accounted for.
Histogram histogram(const uint8_t* ranks, size_t count) {
  const Tag d;
  Histogram counts{};
  // A lane's tally is one byte.
  const size_t stretch = std::min(count, 128 * hn::Lanes(d));
  for (const uint8_t* first = ranks; first < ranks + count; first += stretch) {
    uint8_t least = UINT8_MAX;
    for (size_t i = 0; i < stretch; ++i) least = std::min(least, first[i]);
    for (size_t rank = least & ~3U, left = stretch; left != 0; rank += 4) {
      Bytes t0 = hn::Zero(d);
      Bytes t1 = t0;
      Bytes t2 = t0;
      Bytes t3 = t0;
      for (size_t i = 0; i < stretch; i += hn::Lanes(d)) {
        const Bytes some = hn::LoadU(d, first + i);
        t0 = tally(t0, some, rank);
        t1 = tally(t1, some, rank + 1);
        t2 = tally(t2, some, rank + 2);
        t3 = tally(t3, some, rank + 3);
      }
      const std::array found{sum_of(t0), sum_of(t1), sum_of(t2), sum_of(t3)};
      for (size_t i = 0; i < found.size(); ++i) {
        counts[rank + i] += found[i];
        left -= found[i];
      }
    }
  }
  return counts;
}

}  // namespace
}  // namespace winnow::hll::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace winnow::hll {

HWY_EXPORT(unite);
HWY_EXPORT(to_groups);
HWY_EXPORT(to_packed);
HWY_EXPORT(from_packed);
HWY_EXPORT(count_zeros);
HWY_EXPORT(histogram);

void unite(std::span<const uint8_t* const> sources, size_t count, uint8_t* ranks) {
  HWY_DYNAMIC_DISPATCH(unite)(sources, count, ranks);
}

void to_groups(const uint8_t* ranks, size_t count, uint8_t* groups) {
  HWY_DYNAMIC_DISPATCH(to_groups)(ranks, count, groups);
}

void to_packed(const uint8_t* ranks, size_t count, uint8_t* packed) {
  HWY_DYNAMIC_DISPATCH(to_packed)(ranks, count, packed);
}

void from_packed(const uint8_t* packed, size_t count, uint8_t* ranks) {
  HWY_DYNAMIC_DISPATCH(from_packed)(packed, count, ranks);
}

size_t count_zeros(const uint8_t* ranks, size_t count) {
  return HWY_DYNAMIC_DISPATCH(count_zeros)(ranks, count);
}

Histogram histogram(const uint8_t* ranks, size_t count) {
  return HWY_DYNAMIC_DISPATCH(histogram)(ranks, count);
}

}  // namespace winnow::hll
#endif
