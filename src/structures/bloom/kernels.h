// The loops that touch a layer's bits, compiled for each instruction set and chosen at run time.
// Each takes a batch, so that the dispatch is paid once. Every target gives the same bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "structures/bloom/batch.h"
#include "winnow/bloom_filter.h"

namespace winnow::bloom {

// Drops from batch.open the items that `layer` holds.
void drop_present(const BloomLayer& layer, BloomBatch& batch, bool is_newest);

// These set the bits of some items in the newest layer, in order, and return those that were new.
BloomBatch::ItemSet set_bits(const BloomLayer& layer, const BloomBatch& batch,
                             const BloomBatch::ItemSet& items);
// The open items, a shard at a time. Shards share no block, so the outcomes and the bytes are those
// of set_bits().
BloomBatch::ItemSet set_bits_by_shard(const BloomLayer& layer, const BloomBatch& batch,
                                      const ShardGuard& guard);

// The bits that are set in either of two arrays.
uint64_t count_union(const uint64_t* first, const uint64_t* second, size_t words);

}  // namespace winnow::bloom
