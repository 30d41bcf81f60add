// A sorted set's const members.
#include <algorithm>
#include <array>
#include <boost/container/small_vector.hpp>
#include <boost/container/static_vector.hpp>
#include <cmath>
#include <utility>
#include <vector>

#include "structures/sorted_set/keys.h"
#include "winnow/sorted_set.h"

namespace winnow {

using namespace sorted_set;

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

namespace {

// In place, since the copy of a whole optional would stall.
void look_up(const MemberStore& store, MemberStore::Ref ref, std::optional<Member>& found) {
  found.reset();
  if (ref != MemberStore::kNoRef) found.emplace(store.get(ref));
}

}  // namespace

void SortedSet::find(Names names, std::optional<Member>* found) const {
  std::array<Ref, kMaxBatch> refs;
  find_refs(names, refs.data());
  for (size_t i = 0; i < names.size(); ++i) look_up(store_, refs[i], found[i]);
}

void SortedSet::find(Names names, std::optional<Member>* found, size_t* ranks) const {
  std::array<Ref, kMaxBatch> refs;
  find_refs(names, refs.data());
  boost::container::static_vector<Probe, kMaxBatch> probes;
  for (size_t i = 0; i < names.size(); ++i) {
    look_up(store_, refs[i], found[i]);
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
  boost::container::small_vector<Ref, 128> refs(index_ ? 0 : size());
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

const char* SortedSet::fault_of(Key key) const {
  const Member member = store_.get(ref_in(key));
  if (key != key_of(member.score, ref_in(key))) return "a member's place does not match its score";
  if (find_ref(member.name) != ref_in(key)) return "a member cannot be found by its name";
  const bool is_listed =
      deadlines_ && deadlines_->find(Due::of(member.deadline, ref_in(key))) != nullptr;
  return member.deadline == kNoDeadline || is_listed ? nullptr
                                                     : "a member's deadline is not listed";
}

Status SortedSet::validate(size_t first, size_t end) const {
  if (Status valid = list_.validate(first, end); !valid) return valid;
  if (index_ && index_->size() != size()) return Error{"the index and the list differ in size"};
  const char* fault = nullptr;
  list_.for_each_run(first, end, [&](std::span<const Key> keys) {
    for (const Key key : keys) store_.prefetch(ref_in(key));
    for (size_t i = 0; i < keys.size() && fault == nullptr; ++i) fault = fault_of(keys[i]);
  });
  if (fault != nullptr) return Error{fault};
  if (!deadlines_) return {};
  bool are_own = true;
  deadlines_->for_each_run(first, end, [&](std::span<const Due> run) {
    for (const Due& due : run) are_own &= store_.get(due.ref).deadline == due.deadline();
  });
  return are_own ? deadlines_->validate(first, end)
                 : Error{"a listed deadline is not its member's"};
}

}  // namespace winnow
