// A sorted set's changes.
#include "winnow/sorted_set.h"

#include <algorithm>
#include <array>
#include <boost/container/small_vector.hpp>
#include <boost/container/static_vector.hpp>
#include <cmath>

#include "base/allocation.h"
#include "base/random.h"
#include "base/xxh3.h"
#include "structures/sorted_set/keys.h"

namespace winnow {
namespace {

using namespace sorted_set;

// Up to this many members are searched one by one.
constexpr size_t kMaxUnindexed = 16;

}  // namespace

SortedSet::Name::Name(std::string_view text) : bytes(text) {
  static const uint64_t kSeed = random_word();
  hash = xxh3_64(text, kSeed);
}

SortedSet::SortedSet(SkipListParams params) : list_(params, Order{&store_}) {}
SortedSet::~SortedSet() = default;

size_t SortedSet::memory_bytes() const {
  return store_.memory_bytes() + list_.pool().memory_bytes() +
         (index_ ? index_->memory_bytes() : 0) +
         (deadlines_ ? heap_size(sizeof(Deadlines)) + deadlines_->pool().memory_bytes() : 0);
}

// NOLINTBEGIN(bugprone-exception-escape)
void SortedSet::copy_from(const SortedSet& other) noexcept {
  store_.copy_from(other.store_);
  list_.copy_from(other.list_);
  origin_ = other.origin_;
  if (other.index_) index_ = std::make_unique<Index>(*other.index_, store_);
  if (!other.deadlines_) return;
  deadlines_ = std::make_unique<Deadlines>();
  deadlines_->copy_from(*other.deadlines_);
}

void SortedSet::reserve(size_t members, size_t name_bytes) noexcept {
  if (size() != 0 || members == 0) return;
  store_.reserve(members, name_bytes);
  if (members > kMaxUnindexed) build_index(members);
}
// NOLINTEND(bugprone-exception-escape)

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
  if (size() > kMaxUnindexed) build_index(size());
}

void SortedSet::build_index(size_t room) {
  index_ = std::make_unique<Index>(store_, room);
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
    tidy({&ref, 1});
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

void SortedSet::tidy(std::span<const Ref> removed) {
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
  tidy({&ref, 1});
  return true;
}

void SortedSet::erase_all(std::span<const Ref> refs) {
  std::array<uint64_t, kMaxBatch> hashes;
  boost::container::static_vector<Probe, kMaxBatch> probes;
  for (const Ref ref : refs) store_.prefetch(ref);
  for (size_t i = 0; i < refs.size(); ++i) {
    hashes[i] = Name(store_.name(refs[i])).hash;
    if (!is_large()) continue;
    index_->prefetch(hashes[i]);
    probes.push_back(probe_of(store_.get(refs[i]), refs[i]));
  }
  std::array<Found, kMaxBatch> places;
  search<false>({probes.data(), probes.size()}, places.data());
  for (size_t i = 0; i < refs.size(); ++i)
    unlink(refs[i], hashes[i], probes.empty() ? 0 : places[i].hint);
  // Only now, because it moves members.
  tidy(refs);
}

void SortedSet::erase(size_t first, size_t end) noexcept {
  end = std::min(end, size());
  if (first >= end) return;
  boost::container::small_vector<Ref, kMaxBatch> refs(end - first, boost::container::default_init);
  read_refs(first, end, refs.data());
  list_.erase_ranks(first, end);
  // Where most of them go, a new index for the rest takes less time.
  if (size() <= std::max(refs.size(), kMaxUnindexed / 2)) index_.reset();
  std::array<uint64_t, kMaxBatch> hashes;
  for (size_t done = 0; done < refs.size(); done += kMaxBatch) {
    const std::span<const Ref> some(&refs[done], std::min(kMaxBatch, refs.size() - done));
    for (const Ref ref : some) store_.prefetch(ref);
    for (size_t i = 0; index_ && i < some.size(); ++i)
      index_->prefetch(hashes[i] = Name(store_.name(some[i])).hash);
    for (size_t i = 0; i < some.size(); ++i) {
      if (index_) index_->erase(hashes[i], some[i]);
      if (deadlines_) move_deadline(some[i], store_.get(some[i]).deadline, kNoDeadline);
      store_.remove(some[i]);
    }
  }
  if (!index_ && size() > kMaxUnindexed) build_index(size());
  tidy({refs.data(), refs.size()});
}

size_t SortedSet::erase_due(int64_t time, size_t most) noexcept {
  const size_t count = std::min(most, count_due(time));
  for (size_t left = count; left != 0;) {
    boost::container::static_vector<Ref, kMaxBatch> refs;
    deadlines_->for_each_run(0, std::min(left, kMaxBatch), [&](std::span<const Due> run) {
      for (const Due& due : run) refs.push_back(due.ref);
    });
    erase_all({refs.data(), refs.size()});
    left -= refs.size();
  }
  return count;
}
// NOLINTEND(bugprone-exception-escape)

}  // namespace winnow
