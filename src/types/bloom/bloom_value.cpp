#include "types/bloom/bloom_value.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "types/filter/shard_locks.h"

namespace winnow {

static_assert(sizeof(BloomValue) <= kCacheLineBytes, "a tiny filter's memory depends on this");

const ValueType BloomValue::kType{.name = "bloom",
                                  .redis_name = "MBbloom--",
                                  .family = kFilterFamily,
                                  .format_version = 1,
                                  .load_header = load_header};

Result<OwnedValue> BloomValue::create(const BloomParams& params, UnixMillis now,
                                      MemoryBudget& budget) {
  return allocate(params, plan_bloom_layer(params, 0, params.capacity),
                  {now, FilterState::kOpen, kNoMorePieces}, budget);
}

Result<OwnedValue> BloomValue::allocate(const BloomParams& params, const BloomLayerShape& first,
                                        const Origin& origin, MemoryBudget& budget) {
  OwnedValue value(nullptr, {&budget});
  const Status spent =
      budget.spend(heap_size(sizeof(BloomValue)) + BloomFilter::bytes_to_create(params, first),
                   [&] { value.reset(new BloomValue(params, first, origin)); });
  if (!spent) return spent.error();
  return value;
}

size_t BloomValue::memory_bytes() const {
  return heap_size(sizeof(BloomValue)) + filter_.memory_bytes();
}

void BloomValue::add_stats(Stats& stats) const {
  const BloomParams& params = filter_.params();
  const BloomLayerShape newest = filter_.newest_layer().shape;
  add_filter_stats({.capacity = filter_.capacity(),
                    .items = filter_.items(),
                    .target_error = params.error,
                    .estimated_error = filter_.estimated_error(),
                    .shards = newest.shards,
                    .seed = params.seed},
                   stats);
  stats.insert(stats.end(), {{"layers", filter_.layer_count()},
                             {"expansion", uint64_t{params.expansion}},
                             {"lines_per_item", uint64_t{newest.lines}},
                             {"bits_per_line", uint64_t{newest.bits_per_line}}});
}

void BloomValue::prefetch(BloomFilter::Items items) const {
  for (const std::string_view item : items) filter_.prefetch(item);
}

void BloomValue::query(BloomFilter::Items items, std::span<bool> found) const {
  if (state() == FilterState::kDegraded) {
    std::ranges::fill(found, true);
    return count_queries(items.size(), items.size());
  }
  count_queries(items.size(), filter_.contains(items, found));
}

Status BloomValue::grow(const BloomLayerShape& shape, MemoryBudget& budget) {
  return budget.spend(filter_.bytes_to_grow(shape), [&] { filter_.grow(shape); });
}

Status BloomValue::add(BloomFilter::Items items, std::span<AddOutcome> outcomes,
                       MemoryBudget& budget) {
  return filter_.add(items, outcomes,
                     [&](const BloomLayerShape& shape) { return grow(shape, budget); });
}

bool BloomValue::try_add_in_parallel(BloomFilter::Items items, std::span<AddOutcome> outcomes) {
  const uint32_t shards = filter_.newest_layer().shape.shards;
  if (shards == 1) return false;
  // A thread counts its adds before it withdraws them here, so none is missed by both reads.
  std::atomic<uint64_t>& under_way = ShardLocks(this).adds_under_way();
  const uint64_t claimed = under_way.fetch_add(items.size()) + items.size();
  const bool fits = claimed + filter_.items() <= filter_.capacity();
  if (fits) {
    uint64_t added = 0;
    for (size_t start = 0; start < items.size(); start += BloomBatch::kMaxItems) {
      added += add_batch_by_shard(batch_at(items, start), batch_at(outcomes, start), shards);
    }
    filter_.count_added(added);
  }
  under_way.fetch_sub(items.size());
  return fits;
}

// The grouping keeps each shard's items in order, and shards share no block. So the outcomes and
// the bytes are those of adding the items one by one.
size_t BloomValue::add_batch_by_shard(BloomFilter::Items items, std::span<AddOutcome> outcomes,
                                      uint32_t shards) {
  BloomBatch batch;
  filter_.prepare_add(items, batch, outcomes);
  const std::span<const uint16_t> open(batch.open.data(), batch.open_count);
  const ShardLocks locks(this);
  size_t added = 0;
  const auto insert = [&](uint32_t shard, std::span<const uint16_t> indices) {
    const std::scoped_lock lock(locks[shard]);
    added += filter_.insert(batch, indices, outcomes);
  };
  const auto shard_of = [&](uint16_t index) { return bloom_shard(batch.hashes[index], shards); };

  if (open.size() < shards) {
    for (const uint16_t& index : open) insert(shard_of(index), {&index, 1});
    return added;
  }
  std::array<uint16_t, BloomParams::kMaxShards + 1> starts;
  std::fill_n(starts.begin(), shards + 1, 0);
  for (const uint16_t index : open) ++starts[shard_of(index)];
  for (uint32_t shard = 0; shard < shards; ++shard) {
    __builtin_prefetch(&locks[shard], 1);
    starts[shard + 1] += starts[shard];
  }
  std::array<uint16_t, BloomBatch::kMaxItems> grouped;
  for (size_t n = open.size(); n-- > 0;) grouped[--starts[shard_of(open[n])]] = open[n];
  for (uint32_t shard = 0; shard < shards; ++shard) {
    const std::span<const uint16_t> indices(&grouped[0] + starts[shard],
                                            &grouped[0] + starts[shard + 1]);
    if (!indices.empty()) insert(shard, indices);
  }
  return added;
}

}  // namespace winnow
