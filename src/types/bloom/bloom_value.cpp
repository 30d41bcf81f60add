#include "types/bloom/bloom_value.h"

#include <algorithm>
#include <functional>

#include "types/filter/shard_locks.h"

namespace winnow {

static_assert(sizeof(BloomValue) <= kCacheLineBytes, "a tiny filter's memory depends on this");

const ValueType BloomValue::kType{.name = "bloom",
                                  .id = 1,
                                  .redis_name = "MBbloom--",
                                  .family = kFilterFamily,
                                  .format_version = 1,
                                  .load_header = load_header,
                                  .make_stand_in = make_stand_in};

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

Result<OwnedValue> BloomValue::make_stand_in(MemoryBudget& budget) {
  return create({}, unix_millis(), budget);
}

bool BloomValue::degrade() {
  mark_degraded();
  skip_pieces();
  filter_.raise_count(filter_.capacity() - filter_.newest_layer().shape.capacity);
  return true;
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

bool BloomValue::is_slow_to_write(size_t items) const {
  const uint64_t bytes = filter_.newest_layer().shape.bytes();
  const bool may_grow = filter_.items() + items > filter_.capacity();
  return !filter_.is_warm() ||
         (may_grow && bytes * filter_.params().expansion >= BloomFilter::kColdLayerBytes);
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

Status BloomValue::add(BloomFilter::Items items, std::span<AddOutcome> outcomes, KeyAccess& keys,
                       Key key) {
  const auto make_room = [&](const BloomLayerShape& shape) {
    Status grown = grow(shape, keys.budget());
    if (grown) record_growth(keys, key);
    return grown;
  };
  const auto witness = [&](auto hashes, auto some) { record_adds(hashes, some, false, keys, key); };
  return filter_.add(items, outcomes, std::ref(make_room), std::ref(witness));
}

bool BloomValue::try_add_in_parallel(BloomFilter::Items items, std::span<AddOutcome> outcomes,
                                     KeyAccess& keys, Key key) {
  if (filter_.newest_layer().shape.shards == 1) return false;
  const ShardLocks locks(this);
  std::atomic<uint64_t>& under_way = locks.adds_under_way();
  // A thread counts and commits its adds before it withdraws them here. So none is missed by both
  // reads, and a thread that finds itself alone has seen no bit that the journal lacks. In company
  // it records the items that it found present too.
  const uint64_t claimed = under_way.fetch_add(items.size()) + items.size();
  const bool fits = claimed + filter_.items() <= filter_.capacity();
  const auto witness = [&](auto hashes, auto some) {
    if (keys.is_recording()) record_adds(hashes, some, under_way != items.size(), keys, key);
  };
  if (fits) filter_.add_in_parallel(items, outcomes, locks, std::ref(witness));
  keys.commit();
  under_way.fetch_sub(items.size());
  return fits;
}

}  // namespace winnow
