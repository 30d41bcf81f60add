// How items go through a layered filter: hashed and prefetched a batch at a time, outside any lock,
// and then worked on a shard at a time.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/xxh3.h"
#include "structures/by_shard.h"
#include "structures/filter_math.h"
#include "winnow/layered_filter.h"

namespace winnow {

struct Probe {
  Hash128 hash;
  // Its place among the caller's items.
  size_t item;
};

inline Error bad_edit() { return {"a change does not fit the filter"}; }

class ShardLock {
 public:
  ShardLock(FilterHost& host, uint32_t shard) : host_(host), shard_(shard) {
    if (host.is_shared()) host.lock(shard);
  }
  ShardLock(const LayeredFilter& filter, FilterHost& host, Hash128 hash)
      : ShardLock(host, static_cast<uint32_t>(multiply_high(hash.low, filter.params().shards))) {}
  ShardLock(const ShardLock&) = delete;
  ShardLock& operator=(const ShardLock&) = delete;
  ~ShardLock() {
    if (host_.is_shared()) host_.unlock(shard_);
  }

 private:
  FilterHost& host_;
  uint32_t shard_;
};

// Calls work(some) for all of up to kMaxProbes probes. It may reorder them, but not within a shard.
template <class P, class Work>
void by_shard(const LayeredFilter& filter, std::span<P> probes, FilterHost& host, Work work) {
  if (!host.is_shared()) return work(probes);
  const uint32_t shards = filter.params().shards;
  for_each_shard(
      probes, shards, [shards](const P& probe) { return multiply_high(probe.hash.low, shards); },
      [&](uint32_t shard, std::span<P> some) {
        const ShardLock lock(host, shard);
        work(some);
      });
}

// Moves those that `keep` wants to the front, in their order, with no branch on its answer. The
// others stay behind them, so a caller that holds the whole span still has each probe once.
template <class P, class Keep>
std::span<P> keep_if(std::span<P> probes, Keep keep) {
  size_t count = 0;
  for (P& probe : probes) {
    const bool is_kept = keep(probe);
    std::swap(probes[count], probe);
    count += is_kept ? 1U : 0U;
  }
  return probes.first(count);
}

// Hashing an item takes about as long as the memory system needs for a line, so the two overlap.
template <class Wanted, class Prefetch>
__attribute__((flatten)) size_t hash_batch(Items items, size_t start, uint64_t seed, Probe* probes,
                                           Wanted wanted, Prefetch prefetch) {
  size_t count = 0;
  const auto hash_all = [&](uint64_t known_seed) {
    for (size_t i = start; i < std::min(items.size(), start + kMaxProbes); ++i) {
      if (!wanted(i)) continue;
      const Hash128 hash = xxh3_128(items[i], known_seed);
      probes[count++] = {hash, i};
      prefetch(hash);
    }
  };
  // A seed that the compiler knows folds into the hash's constants.
  seed == kDefaultSeed ? hash_all(kDefaultSeed) : hash_all(seed);
  return count;
}

// find(probes) sets found[item] for each of its probes. Gives how many were found.
template <class Prefetch, class Find>
size_t find_items(const LayeredFilter& filter, Items items, std::span<bool> found, FilterHost& host,
                  Prefetch prefetch, Find find) {
  std::array<Probe, kMaxProbes> probes;
  for (size_t start = 0; start < items.size(); start += kMaxProbes) {
    const size_t count = hash_batch(
        items, start, filter.params().seed, probes.data(), [](size_t) { return true; }, prefetch);
    by_shard(filter, std::span(probes).first(count), host, find);
  }
  return static_cast<size_t>(std::ranges::count(found, true));
}

// Adds the items whose outcome is kNoRoom, and grows the filter as they need. place(probes) sets
// the outcomes of those that it has room for, and gives an error if growth would not help.
template <class Prefetch, class Place>
Status add_items(LayeredFilter& filter, Items items, std::span<AddOutcome> outcomes,
                 FilterHost& host, Prefetch prefetch, Place place) {
  const auto is_pending = [&](size_t item) { return outcomes[item] == AddOutcome::kNoRoom; };
  Status room;
  std::array<Probe, kMaxProbes> all;
  for (size_t start = 0; start < items.size(); start += kMaxProbes) {
    std::span<Probe> probes(all.data(), hash_batch(items, start, filter.params().seed, all.data(),
                                                   is_pending, prefetch));
    const auto batch = outcomes.subspan(start, std::min(kMaxProbes, items.size() - start));
    do {
      by_shard(filter, probes, host, [&](std::span<Probe> some) {
        if (Status placed = place(some); !placed) room = std::move(placed);
      });
      if (std::ranges::count(batch, AddOutcome::kNoRoom) == 0) break;
      probes = keep_if(probes, [&](const Probe& probe) { return is_pending(probe.item); });
      if (room) room = filter.grow(host);
    } while (room);
  }
  return room;
}

}  // namespace winnow
