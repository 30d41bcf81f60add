// The keys of a sorted set's two skip lists, and how a member is found.
#pragma once

#include <algorithm>
#include <bit>
#include <boost/endian/conversion.hpp>
#include <compare>
#include <cstdint>
#include <string_view>

#include "structures/sorted_set/member_index.h"
#include "winnow/sorted_set.h"

namespace winnow::sorted_set {

using Ref = MemberStore::Ref;
inline constexpr Ref kNoRef = MemberStore::kNoRef;
inline constexpr int64_t kNoDeadline = Member::kNoDeadline;

inline Ref ref_in(uint64_t key) { return static_cast<Ref>(key); }
// Whether only the members can tell the order of two keys.
inline bool are_tied(uint64_t a, uint64_t b) { return (a ^ b) - 1 < UINT32_MAX; }

// A name's first 16 bytes, as a number that orders as they do.
using Start = __uint128_t;

// It has no branch, and reads from up to 8 bytes before the name.
inline Start start_of_stored(std::string_view name) {
  const auto word = [&](size_t end, size_t size) {
    const auto* bytes =
        reinterpret_cast<const unsigned char*>(name.data() + end) - sizeof(uint64_t);
    return boost::endian::load_big_u64(bytes) << (32 - (4 * size)) << (32 - (4 * size));
  };
  const size_t first = std::min<size_t>(name.size(), 8);
  const size_t both = std::min<size_t>(name.size(), 16);
  return (Start{word(first, first)} << 64U) | word(both, both - first);
}

inline Start start_of(std::string_view name) {
  if (name.size() >= 8) return start_of_stored(name);
  Start start = 0;
  for (size_t i = 0; i < name.size(); ++i)
    start |= Start{static_cast<uint8_t>(name[i])} << (120 - (8 * i));
  return start;
}

// As comes_before(), for where a search would mispredict each branch on the answer.
inline bool is_before(const Member& a, Start a_start, const Member& b, Start b_start) {
  if (a.score != b.score) return a.score < b.score;
  return a_start != b_start ? a_start < b_start : a.name < b.name;
}

// In three words, so that it needs no padding.
struct Due {
  int32_t high;
  uint32_t low;
  Ref ref;

  static Due of(int64_t deadline, Ref ref) {
    return {static_cast<int32_t>(deadline >> 32), static_cast<uint32_t>(deadline), ref};
  }
  int64_t deadline() const { return (int64_t{high} << 32) | low; }
  auto operator<=>(const Due&) const = default;
};

}  // namespace winnow::sorted_set

namespace winnow {

struct SortedSet::Deadlines : SkipList<sorted_set::Due> {
  using SkipList::SkipList;
};

struct SortedSet::Probe {
  Key key;
  Member member;
  sorted_set::Start start;
};

inline bool SortedSet::Order::operator()(Key a, Key b) const {
  if (!sorted_set::are_tied(a, b)) [[likely]]
    return a < b;
  const Member first{store->name(sorted_set::ref_in(a)), store->score(sorted_set::ref_in(a))};
  return (*this)(Probe{a, first, sorted_set::start_of_stored(first.name)}, b);
}

inline bool SortedSet::Order::operator()(const Probe& probe, Key key) const {
  if (!sorted_set::are_tied(probe.key, key)) [[likely]]
    return probe.key < key;
  const Member held{store->name(sorted_set::ref_in(key)), store->score(sorted_set::ref_in(key))};
  return sorted_set::is_before(probe.member, probe.start, held,
                               sorted_set::start_of_stored(held.name));
}

// Neither the subtraction nor the rounding can swap two scores. Adding 0 turns -0 into 0.
inline SortedSet::Key SortedSet::key_of(double score, Ref ref) const {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(score - origin_) + 0.0F);
  return (Key{bits ^ ((0U - (bits >> 31U)) | 0x80000000U)} << 32U) | ref;
}

inline SortedSet::Probe SortedSet::probe_of(const Member& member, Ref ref) const {
  return {key_of(member.score, ref), member, sorted_set::start_of(member.name)};
}

// A smaller one that is used in batches stays in the cache.
inline bool SortedSet::is_large() const { return size() > 8192; }

inline SortedSet::Ref SortedSet::find_ref(const Name& name) const {
  if (index_) return index_->find(name);
  Ref found = MemberStore::kNoRef;
  list_.for_each_run(0, size(), [&](std::span<const Key> keys) {
    for (const Key key : keys) {
      if (same_bytes(store_.name(sorted_set::ref_in(key)), name.bytes))
        found = sorted_set::ref_in(key);
    }
  });
  return found;
}

template <bool kCounts>
void SortedSet::search(std::span<const Probe> probes, Found* found) const {
  list_.search<kCounts>(probes, found, [&](const Probe& probe, Key key) {
    if (!sorted_set::are_tied(probe.key, key)) [[likely]]
      return false;
    store_.prefetch(sorted_set::ref_in(key));
    return true;
  });
}

}  // namespace winnow
