#include "winnow/sorted_set.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/container/static_vector.hpp>
#include <boost/endian/conversion.hpp>
#include <cmath>
#include <compare>
#include <vector>

#include "base/allocation.h"
#include "base/random.h"
#include "base/xxh3.h"
#include "structures/sorted_set/member_index.h"

namespace winnow {
namespace {

using Ref = MemberStore::Ref;
constexpr Ref kNoRef = MemberStore::kNoRef;
constexpr int64_t kNoDeadline = Member::kNoDeadline;

// Up to this many members are searched one by one.
constexpr size_t kMaxUnindexed = 16;

Ref ref_in(uint64_t key) { return static_cast<Ref>(key); }
// Whether only the members can tell the order of two keys.
bool are_tied(uint64_t a, uint64_t b) { return (a ^ b) - 1 < UINT32_MAX; }

// A name's first 16 bytes, as a number that orders as they do.
using Start = __uint128_t;

// It has no branch, and reads from up to 8 bytes before the name.
Start start_of_stored(std::string_view name) {
  const auto word = [&](size_t end, size_t size) {
    const auto* bytes =
        reinterpret_cast<const unsigned char*>(name.data() + end) - sizeof(uint64_t);
    return boost::endian::load_big_u64(bytes) << (32 - (4 * size)) << (32 - (4 * size));
  };
  const size_t first = std::min<size_t>(name.size(), 8);
  const size_t both = std::min<size_t>(name.size(), 16);
  return (Start{word(first, first)} << 64U) | word(both, both - first);
}

Start start_of(std::string_view name) {
  if (name.size() >= 8) return start_of_stored(name);
  Start start = 0;
  for (size_t i = 0; i < name.size(); ++i)
    start |= Start{static_cast<uint8_t>(name[i])} << (120 - (8 * i));
  return start;
}

// As comes_before(), for where a search would mispredict each branch on the answer.
bool is_before(const Member& a, Start a_start, const Member& b, Start b_start) {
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

}  // namespace

struct SortedSet::Deadlines : SkipList<Due> {
  using SkipList::SkipList;
};

struct SortedSet::Probe {
  Key key;
  Member member;
  Start start;
};

SortedSet::Name::Name(std::string_view text) : bytes(text) {
  static const uint64_t kSeed = random_word();
  hash = xxh3_64(text, kSeed);
}

inline bool SortedSet::Order::operator()(Key a, Key b) const {
  if (!are_tied(a, b)) [[likely]]
    return a < b;
  const Member first{store->name(ref_in(a)), store->score(ref_in(a))};
  return (*this)(Probe{a, first, start_of_stored(first.name)}, b);
}

inline bool SortedSet::Order::operator()(const Probe& probe, Key key) const {
  if (!are_tied(probe.key, key)) [[likely]]
    return probe.key < key;
  const Member held{store->name(ref_in(key)), store->score(ref_in(key))};
  return is_before(probe.member, probe.start, held, start_of_stored(held.name));
}

SortedSet::SortedSet(SkipListParams params) : list_(params, Order{&store_}) {}
SortedSet::~SortedSet() = default;

size_t SortedSet::memory_bytes() const {
  return store_.memory_bytes() + list_.pool().memory_bytes() +
         (index_ ? index_->memory_bytes() : 0) +
         (deadlines_ ? heap_size(sizeof(Deadlines)) + deadlines_->pool().memory_bytes() : 0);
}

// Neither the subtraction nor the rounding can swap two scores. Adding 0 turns -0 into 0.
inline SortedSet::Key SortedSet::key_of(double score, Ref ref) const {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(score - origin_) + 0.0F);
  return (Key{bits ^ ((0U - (bits >> 31U)) | 0x80000000U)} << 32U) | ref;
}

inline SortedSet::Probe SortedSet::probe_of(const Member& member, Ref ref) const {
  return {key_of(member.score, ref), member, start_of(member.name)};
}

// A smaller one that is used in batches stays in the cache.
bool SortedSet::is_large() const { return size() > 8192; }

inline Ref SortedSet::find_ref(const Name& name) const {
  if (index_) return index_->find(name);
  Ref found = kNoRef;
  list_.for_each_run(0, size(), [&](std::span<const Key> keys) {
    for (const Key key : keys) {
      if (same_bytes(store_.name(ref_in(key)), name.bytes)) found = ref_in(key);
    }
  });
  return found;
}

void SortedSet::prefetch_names(Names names) const {
  if (!is_large() || names.size() <= 1) return;
  for (const Name& name : names) index_->prefetch(name.hash);
  for (const Name& name : names) {
    if (const Ref ref = index_->guess(name.hash); ref != kNoRef) store_.prefetch(ref);
  }
}

void SortedSet::find_refs(Names names, Ref* refs) const {
  prefetch_names(names);
  for (const Name& name : names) *refs++ = find_ref(name);
}

std::optional<Member> SortedSet::find(const Name& name) const {
  const Ref ref = find_ref(name);
  return ref != kNoRef ? std::optional(store_.get(ref)) : std::nullopt;
}

void SortedSet::find(Names names, std::optional<Member>* found) const {
  std::array<Ref, kMaxBatch> refs;
  find_refs(names, refs.data());
  for (size_t i = 0; i < names.size(); ++i)
    found[i] = refs[i] != kNoRef ? std::optional(store_.get(refs[i])) : std::nullopt;
}

template <bool kCounts>
void SortedSet::search(std::span<const Probe> probes, Found* found) const {
  list_.search<kCounts>(probes, found, [&](const Probe& probe, Key key) {
    if (!are_tied(probe.key, key)) [[likely]]
      return false;
    store_.prefetch(ref_in(key));
    return true;
  });
}

void SortedSet::find(Names names, std::optional<Member>* found, size_t* ranks) const {
  std::array<Ref, kMaxBatch> refs;
  find_refs(names, refs.data());
  boost::container::static_vector<Probe, kMaxBatch> probes;
  for (size_t i = 0; i < names.size(); ++i) {
    found[i] = refs[i] != kNoRef ? std::optional(store_.get(refs[i])) : std::nullopt;
    if (found[i]) probes.push_back(probe_of(*found[i], refs[i]));
  }
  std::array<Found, kMaxBatch> places;
  search<true>({probes.data(), probes.size()}, places.data());
  for (size_t i = 0, next = 0; i < names.size(); ++i) {
    if (found[i]) ranks[i] = places[next++].count - 1;
  }
}

void SortedSet::add_counts_not_above(std::span<const std::optional<Member>> members,
                                     size_t* counts) const {
  boost::container::static_vector<Probe, kMaxBatch> probes;
  for (const std::optional<Member>& member : members) {
    if (member) probes.push_back(probe_of(*member, kNoRef));
  }
  std::array<Found, kMaxBatch> places;
  search<true>({probes.data(), probes.size()}, places.data());
  for (size_t i = 0, next = 0; i < members.size(); ++i) {
    if (members[i]) counts[i] += places[next++].count;
  }
}

SortedSet::Hints SortedSet::prefetch(Names names, std::span<const double> scores,
                                     bool are_increments) const {
  Hints hints{};
  if (!is_large() || (names.size() == 1 && scores.empty())) return hints;
  std::array<Ref, kMaxBatch> refs;
  find_refs(names, refs.data());
  boost::container::static_vector<Probe, 2 * kMaxBatch> probes;
  // What goes after this one needs no search.
  const double highest = store_.score(ref_in(list_.back()));
  std::array<SkipListHint*, 2 * kMaxBatch> wanted;
  const auto look_for = [&](const Member& member, Ref ref, SkipListHint& hint) {
    wanted[probes.size()] = &hint;
    probes.push_back(probe_of(member, ref));
  };
  for (size_t i = 0; i < names.size(); ++i) {
    const bool is_held = refs[i] != kNoRef;
    const double held = is_held ? store_.score(refs[i]) : 0;
    const double score = scores.empty() ? NAN : scores[i] + (are_increments ? held : 0);
    if (is_held && score == held) continue;
    if (is_held) look_for({names[i].bytes, held}, refs[i], hints[i].from);
    if (score <= highest) look_for({names[i].bytes, score}, kNoRef, hints[i].to);
  }
  std::array<Found, 2 * kMaxBatch> places;
  search<false>({probes.data(), probes.size()}, places.data());
  for (size_t i = 0; i < probes.size(); ++i) *wanted[i] = places[i].hint;
  return hints;
}

void SortedSet::prefetch_bounds(std::span<const Member> bounds) const {
  if (!is_large() || bounds.size() <= 1) return;
  const double first = store_.score(ref_in(list_.at(0)));
  boost::container::static_vector<Probe, kMaxBatch> probes;
  for (const Member& bound : bounds)
    probes.push_back(probe_of({bound.name, std::isnan(bound.score) ? first : bound.score}, kNoRef));
  std::array<Found, kMaxBatch> places;
  search<false>({probes.data(), probes.size()}, places.data());
}

bool SortedSet::prefetch_step(std::string_view name, size_t step) const {
  if (step == 0) {
    list_.prefetch_top();
    store_.prefetch_page_list();
    prefetch_line(index_.get());
    return true;
  }
  if (!index_) {
    if (step == 1) store_.prefetch_all();
    return false;
  }
  const uint64_t hash = Name(name).hash;
  if (step == 1) index_->prefetch_segment(hash);
  if (step == 2) index_->prefetch(hash);
  if (step < 3) return true;
  if (const Ref ref = index_->guess(hash); ref != kNoRef) store_.prefetch(ref);
  return false;
}

void SortedSet::move_deadline(Ref ref, int64_t from, int64_t to) {
  if (from == to) return;
  if (to != kNoDeadline) {
    if (!deadlines_) deadlines_ = std::make_unique<Deadlines>();
    deadlines_->insert(Due::of(to, ref));
  }
  if (from == kNoDeadline) return;
  deadlines_->erase(Due::of(from, ref));
  if (deadlines_->size() == 0) deadlines_.reset();
}

void SortedSet::insert(const Name& name, double score, int64_t deadline, SkipListHint hint) {
  if (size() == 0) origin_ = std::isfinite(score) ? score : 0;
  const Ref ref = store_.add({name.bytes, score, deadline});
  list_.insert(key_of(score, ref), hint);
  move_deadline(ref, kNoDeadline, deadline);
  if (index_) return index_->insert(name.hash, ref);
  if (size() <= kMaxUnindexed) return;
  index_ = std::make_unique<Index>(store_);
  list_.for_each_run(0, size(), [&](std::span<const Key> keys) {
    for (const Key key : keys) index_->insert(Name(store_.name(ref_in(key))).hash, ref_in(key));
  });
}

// NOLINTBEGIN(bugprone-exception-escape)
bool SortedSet::put(const Name& name, double score, int64_t deadline, Hint hint) noexcept {
  const Ref ref = find_ref(name);
  if (ref == kNoRef) {
    if (!has_room_for(1)) return false;
    insert(name, score, deadline, hint.to);
    return true;
  }
  const Member held = store_.get(ref);
  if (!store_.update(ref, held.score, deadline)) {
    unlink(ref, name.hash, hint.from);
    tidy(ref);
    insert(name, score, deadline, hint.to);
    return false;
  }
  if (score != held.score) list_.erase(key_of(held.score, ref), hint.from);
  store_.update(ref, score, deadline);
  if (score != held.score) list_.insert(key_of(score, ref), hint.to);
  move_deadline(ref, held.deadline, deadline);
  return false;
}

void SortedSet::unlink(Ref ref, uint64_t hash, SkipListHint hint) {
  const Member member = store_.get(ref);
  list_.erase(key_of(member.score, ref), hint);
  move_deadline(ref, member.deadline, kNoDeadline);
  if (size() <= kMaxUnindexed / 2) index_.reset();
  if (index_) index_->erase(hash, ref);
  store_.remove(ref);
}

void SortedSet::tidy(Ref removed) {
  store_.tidy(removed, [this](Ref from, Ref to) {
    const Member member = store_.get(to);
    list_.replace(key_of(member.score, to));
    if (index_) index_->replace(Name(member.name).hash, from, to);
    move_deadline(to, kNoDeadline, member.deadline);
    move_deadline(from, member.deadline, kNoDeadline);
  });
}

bool SortedSet::erase(const Name& name, Hint hint) noexcept {
  const Ref ref = find_ref(name);
  if (ref == kNoRef) return false;
  unlink(ref, name.hash, hint.from);
  tidy(ref);
  return true;
}

void SortedSet::erase_all(std::span<const Ref> refs, bool are_neighbours) {
  std::array<uint64_t, kMaxBatch> hashes;
  boost::container::static_vector<Probe, kMaxBatch> probes;
  for (const Ref ref : refs) store_.prefetch(ref);
  for (size_t i = 0; i < refs.size(); ++i) {
    hashes[i] = Name(store_.name(refs[i])).hash;
    if (!is_large()) continue;
    index_->prefetch(hashes[i]);
    if (!are_neighbours) probes.push_back(probe_of(store_.get(refs[i]), refs[i]));
  }
  std::array<Found, kMaxBatch> places;
  search<false>({probes.data(), probes.size()}, places.data());
  for (size_t i = 0; i < refs.size(); ++i)
    unlink(refs[i], hashes[i], probes.empty() ? 0 : places[i].hint);
  // Only now, because it moves members.
  for (const Ref ref : refs) tidy(ref);
}

// From the back, so that no key is moved just before it goes.
void SortedSet::erase(size_t first, size_t end) noexcept {
  std::array<Ref, kMaxBatch> refs;
  for (end = std::min(end, size()); first < end;) {
    const size_t count = read_refs(end - std::min(end - first, kMaxBatch), end, refs.data());
    std::ranges::reverse(std::span(refs).first(count));
    erase_all(std::span(refs).first(count), true);
    end -= count;
  }
}

size_t SortedSet::erase_due(int64_t time, size_t most) noexcept {
  const size_t count = std::min(most, count_due(time));
  for (size_t left = count; left != 0;) {
    boost::container::static_vector<Ref, kMaxBatch> refs;
    deadlines_->for_each_run(0, std::min(left, kMaxBatch), [&](std::span<const Due> run) {
      for (const Due& due : run) refs.push_back(due.ref);
    });
    erase_all({refs.data(), refs.size()}, false);
    left -= refs.size();
  }
  return count;
}
// NOLINTEND(bugprone-exception-escape)

size_t SortedSet::count_below(double score, bool or_equal) const {
  const Key bound = key_of(score, kNoRef);
  return list_.count_before([&](Key key) {
    if (!are_tied(key, bound)) [[likely]]
      return key < bound;
    const double held = store_.score(ref_in(key));
    return or_equal ? held <= score : held < score;
  });
}

size_t SortedSet::count_below(const Member& member, bool or_equal) const {
  const Key bound = key_of(member.score, kNoRef);
  return list_.count_before([&](Key key) {
    if (!are_tied(key, bound)) [[likely]]
      return key < bound;
    const Member held = store_.get(ref_in(key));
    return or_equal ? !comes_before(member, held) : comes_before(held, member);
  });
}

size_t SortedSet::count_below(std::string_view name, bool or_equal) const {
  const Start start = start_of(name);
  return list_.count_before([&](Key key) {
    const std::string_view held = store_.name(ref_in(key));
    const Start held_start = start_of_stored(held);
    return held_start != start ? held_start < start : held.compare(name) < (or_equal ? 1 : 0);
  });
}

size_t SortedSet::read_refs(size_t first, size_t end, Ref* refs) const {
  list_.for_each_run(first, end, [&](std::span<const Key> keys) {
    refs = std::ranges::transform(keys, refs, ref_in).out;
  });
  return end - first;
}

void SortedSet::read(size_t first, std::span<Member> members) const {
  std::array<Ref, 256> refs;
  while (!members.empty()) {
    const size_t count =
        read_refs(first, first + std::min(members.size(), refs.size()), refs.data());
    for (size_t i = 0; i < count; ++i) store_.prefetch(refs[i]);
    for (size_t i = 0; i < count; ++i) members[i] = store_.get(refs[i]);
    members = members.subspan(count);
    first += count;
  }
}

void SortedSet::for_each(size_t first, size_t end, bool is_reversed,
                         const std::function<bool(std::span<const Member>)>& visit) const {
  constexpr size_t kGroup = 8;
  constexpr size_t kAhead = 16;
  std::array<Ref, 512> refs;
  std::array<Member, kGroup> members;
  for (size_t left = std::min(end, size()) - std::min({first, end, size()}); left != 0;) {
    const size_t count = std::min(left, refs.size());
    left -= count;
    const size_t start = is_reversed ? first + left : std::exchange(first, first + count);
    read_refs(start, start + count, refs.data());
    if (is_reversed) std::ranges::reverse(std::span(refs).first(count));
    for (size_t done = 0, fetched = 0; done < count; done += kGroup) {
      for (; fetched < std::min(count, done + kGroup + kAhead); ++fetched)
        store_.prefetch(refs[fetched]);
      const auto group = std::span(members).first(std::min(kGroup, count - done));
      for (size_t i = 0; i < group.size(); ++i) group[i] = store_.get(refs[done + i]);
      if (!visit(group)) return;
    }
  }
}

void SortedSet::scan(uint32_t first, uint32_t last,
                     const std::function<void(const Member&)>& visit) const {
  std::vector<Ref> refs(index_ ? 0 : size());
  if (index_) {
    index_->for_each_near(first, last, [&](Ref ref) { store_.prefetch(refs.emplace_back(ref)); });
  } else {
    read_refs(0, size(), refs.data());
  }
  for (const Ref ref : refs) {
    const uint32_t position = Name(store_.name(ref)).position();
    if (position >= first && position <= last) visit(store_.get(ref));
  }
}

size_t SortedSet::timed_count() const { return deadlines_ ? deadlines_->size() : 0; }

int64_t SortedSet::first_deadline() const {
  return deadlines_ ? deadlines_->at(0).deadline() : kNoDeadline;
}

int64_t SortedSet::last_deadline() const {
  return deadlines_ ? deadlines_->back().deadline() : kNoDeadline;
}

size_t SortedSet::count_due(int64_t time) const {
  return deadlines_ ? deadlines_->rank_of(Due::of(time, 0)) : 0;
}

void SortedSet::for_each_node(const std::function<void(size_t, std::span<const Member>,
                                                       std::span<const uint32_t>)>& visit) const {
  list_.for_each_node(
      [&](size_t level, std::span<const Key> keys, std::span<const uint32_t> spans) {
        std::vector<Member> members;
        for (const Key key : keys) members.push_back(store_.get(ref_in(key)));
        visit(level, members, spans);
      });
}

Status SortedSet::validate(size_t first, size_t end) const {
  if (Status valid = list_.validate(first, end); !valid) return valid;
  if (index_ && index_->size() != size()) return Error{"the index and the list differ in size"};
  const char* broken = nullptr;
  list_.for_each_run(first, end, [&](std::span<const Key> keys) {
    for (const Key key : keys) store_.prefetch(ref_in(key));
    for (const Key key : keys) {
      const Member member = store_.get(ref_in(key));
      if (key != key_of(member.score, ref_in(key)))
        broken = "a member's place does not match its score";
      if (find_ref(member.name) != ref_in(key)) broken = "a member cannot be found by its name";
      if (member.deadline != kNoDeadline &&
          (!deadlines_ || deadlines_->find(Due::of(member.deadline, ref_in(key))) == nullptr))
        broken = "a member's deadline is not listed";
    }
  });
  if (broken != nullptr) return Error{broken};
  if (!deadlines_) return {};
  deadlines_->for_each_run(first, end, [&](std::span<const Due> run) {
    for (const Due& due : run) {
      if (store_.get(due.ref).deadline != due.deadline())
        broken = "a listed deadline is not its member's";
    }
  });
  return broken != nullptr ? Error{broken} : deadlines_->validate(first, end);
}

}  // namespace winnow
