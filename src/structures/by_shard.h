// How a batch takes each shard's lock once.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "winnow/structure.h"

namespace winnow {

// A batch's cache lines must fit the L1 cache.
inline constexpr size_t kMaxProbes = 128;

// Sorts up to kMaxProbes probes by shard, keeping their order within one, and calls
// work(shard, its probes) for each shard that has some.
template <class P, class ShardOf, class Work>
void for_each_shard(std::span<P> probes, uint32_t shards, ShardOf shard_of, Work work) {
  std::array<uint16_t, kMaxShards + 1> ends;
  std::fill_n(ends.begin(), shards + 1, 0);
  for (const P& probe : probes) ++ends[shard_of(probe) + 1];
  for (uint32_t shard = 1; shard < shards; ++shard) ends[shard] += ends[shard - 1];
  std::array<P, kMaxProbes> unsorted;
  std::ranges::copy(probes, unsorted.begin());
  for (const P& probe : std::span(unsorted).first(probes.size()))
    probes[ends[shard_of(probe)]++] = probe;
  for (uint32_t shard = 0, start = 0; shard < shards; start = ends[shard++]) {
    if (start != ends[shard]) work(shard, probes.subspan(start, ends[shard] - start));
  }
}

}  // namespace winnow
