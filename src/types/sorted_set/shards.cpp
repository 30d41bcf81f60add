#include "types/sorted_set/shards.h"

#include <numeric>
#include <vector>

namespace winnow {

Shards::Shards(uint32_t count, SkipListParams params)
    : only_(params),
      locked_(count != 0 ? new Locked[count] : nullptr),
      count_(std::max(count, 1U)) {
  for (uint32_t shard = 0; shard < count; ++shard) {
    params.seed = ~params.seed * 0xbf58476d1ce4e5b9;
    locked_[shard].set.emplace(params);
  }
}

bool Shards::lock(uint32_t shard, Locking locking, const OrderedValue& owner, bool gives_up) const {
  if (locking < Locking::kToRead) return true;
  RwLock& own = locked_[shard].lock;
  if (locking == Locking::kToWrite ? own.try_lock() : own.try_lock_shared()) return true;
  if (gives_up) return false;
  const int64_t start = steady_nanos();
  locking == Locking::kToWrite ? own.lock() : own.lock_shared();
  owner.note_lock_wait(steady_nanos() - start);
  return true;
}

void Shards::unlock(uint32_t shard, Locking locking) const {
  if (locking == Locking::kToWrite) locked_[shard].lock.unlock();
  if (locking == Locking::kToRead) locked_[shard].lock.unlock_shared();
}

Shards::ReadLock::ReadLock(const Shards& shards, const OrderedValue& owner, bool locks,
                           uint32_t first, uint32_t end)
    : shards_(shards),
      first_(first),
      end_(locks && shards.has_locks() ? std::min(end, shards.count_) : 0) {
  for (uint32_t shard = first_; shard < end_; ++shard)
    shards.lock(shard, Locking::kToRead, owner, false);
}

Member Shards::pick(size_t index) const {
  uint32_t shard = 0;
  for (; index >= (*this)[shard].size(); ++shard) index -= (*this)[shard].size();
  Member member;
  (*this)[shard].read(index, {&member, 1});
  return member;
}

Member Shards::at(size_t rank) const {
  Member member;
  read(rank, {&member, 1});
  return member;
}

// Each shard is a random sample of the set, so a member that far into the largest undecided run is
// close to the rank, whatever the scores are. It takes a handful of rounds.
Shards::Cut Shards::cut_at(size_t rank) const {
  if (count_ == 1) return {rank};
  Cut low(count_);
  Cut high(count_);
  Cut tried(count_);
  for (uint32_t shard = 0; shard < count_; ++shard) high[shard] = (*this)[shard].size();
  size_t below = 0;
  for (size_t above = size(); below < rank;) {
    if (above <= rank) return high;
    uint32_t widest = 0;
    for (uint32_t shard = 1; shard < count_; ++shard) {
      if (high[shard] - low[shard] > high[widest] - low[widest]) widest = shard;
    }
    const size_t position = low[widest] + ((high[widest] - low[widest]) * (rank - below) /
                                           std::max<size_t>(above - below, 1));
    Member pivot;
    (*this)[widest].read(position, {&pivot, 1});
    for (uint32_t shard = 0; shard < count_; ++shard) {
      const bool is_known = shard == widest || low[shard] == high[shard];
      tried[shard] = is_known ? low[shard] : (*this)[shard].count_below(pivot, false);
    }
    tried[widest] = position;
    if (const size_t sum = std::reduce(tried.begin(), tried.end()); sum < rank) {
      ++tried[widest];
      low = tried;
      below = sum + 1;
    } else {
      high = tried;
      above = sum;
    }
  }
  return low;
}

// It merges from the shards' runs, and reads more of one only when that has run out.
void Shards::read(size_t first, std::span<Member> members) const {
  if (count_ == 1) return (*this)[0].read(first, members);
  struct Run {
    Member* next;
    Member* end;
    uint32_t shard;
  };
  const size_t step = std::min(members.size(), 2 + (3 * members.size() / (2 * size_t{count_})));
  boost::container::small_vector<Member, 64> buffer(step * count_);
  boost::container::small_vector<Run, 16> runs;
  Cut cut = cut_at(first);
  const auto refill = [&](Run& run) {
    const SortedSet& set = (*this)[run.shard];
    run.next = &buffer[step * run.shard];
    run.end = run.next + std::min(step, set.size() - cut[run.shard]);
    set.read(cut[run.shard], {run.next, run.end});
    cut[run.shard] += step;
    cut[run.shard] = std::min(cut[run.shard], set.size());
    return run.next != run.end;
  };
  for (uint32_t shard = 0; shard < count_; ++shard) {
    if (Run run{nullptr, nullptr, shard}; refill(run)) runs.push_back(run);
  }
  const auto is_later = [](const Run& a, const Run& b) { return comes_before(*b.next, *a.next); };
  std::ranges::make_heap(runs, is_later);
  for (Member& member : members) {
    std::ranges::pop_heap(runs, is_later);
    Run& run = runs.back();
    member = *run.next++;
    if (run.next != run.end || refill(run)) {
      std::ranges::push_heap(runs, is_later);
    } else {
      runs.pop_back();
    }
  }
}

void Shards::erase(Ranks ranks) {
  const Cut first = cut_at(ranks.first);
  const Cut end = cut_at(ranks.end);
  for (uint32_t shard = 0; shard < count_; ++shard) (*this)[shard].erase(first[shard], end[shard]);
}

}  // namespace winnow
