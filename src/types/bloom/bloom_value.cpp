#include "types/bloom/bloom_value.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "types/shard_locks.h"

namespace winnow {

namespace {

void add_layout(const BloomLayerShape& shape, Stats& stats) {
  stats.insert(stats.end(), {{"lines_per_item", uint64_t{shape.lines}},
                             {"bits_per_line", uint64_t{shape.bits_per_line}}});
}

}  // namespace

static_assert(sizeof(BloomValue) <= kCacheLineBytes, "a tiny filter's memory depends on this");

const ValueType BloomValue::kType{.name = "bloom",
                                  .id = 1,
                                  .redis_name = "MBbloom--",
                                  .family = kFilterFamily,
                                  .format_version = 1,
                                  .load_header = load_header,
                                  .make_stand_in = make_stand_in};

Design BloomValue::design(const FilterParams& params, Deadline deadline) {
  const BloomLayerShape first = plan_bloom_layer(params, 0, params.capacity);
  Design design{
      heap_size(sizeof(BloomValue)) + BloomFilter::bytes_to_plan(params, first),
      {{"shards", uint64_t{first.shards}}},
      deadline,
      [=](UnixMillis now, MemoryBudget& budget) { return allocate(params, first, {now}, budget); }};
  add_layout(first, design.figures);
  return design;
}

Result<OwnedValue> BloomValue::create(const FilterParams& params, UnixMillis now,
                                      MemoryBudget& budget) {
  return allocate(params, plan_bloom_layer(params, 0, params.capacity), {now}, budget);
}

Result<OwnedValue> BloomValue::allocate(const FilterParams& params, const BloomLayerShape& first,
                                        const Origin& origin, MemoryBudget& budget) {
  OwnedValue value(nullptr, {&budget});
  const Status spent =
      budget.spend(heap_size(sizeof(BloomValue)) + BloomFilter::bytes_to_create(params, first),
                   [&] { value.reset(new BloomValue({params, first}, origin)); });
  if (!spent) return spent.error();
  return value;
}

Result<OwnedValue> BloomValue::merge(std::span<const BloomValue* const> values, Origin origin,
                                     MemoryBudget& budget) {
  std::vector<const BloomFilter*> filters;
  filters.reserve(values.size());
  for (const BloomValue* value : values) {
    filters.push_back(&value->filter_);
    if (value->is_degraded()) origin.state = FilterState::kDegraded;
  }
  // The layers are charged as they are made, and in the end the value for what it has.
  size_t charged = 0;
  const auto refund = [&](const size_t* bytes) { budget.release(*bytes); };
  const std::unique_ptr<size_t, decltype(refund)> refund_at_end(&charged, refund);
  auto merged = BloomFilter::merge(
      filters, [&](size_t bytes) { return budget.spend(bytes, [&] { charged += bytes; }); });
  if (!merged) return merged.error();
  OwnedValue value(new BloomValue(std::move(*merged), origin), {&budget});
  budget.charge(value->memory_bytes());
  return value;
}

Result<OwnedValue> BloomValue::make_stand_in(MemoryBudget& budget) {
  return as_stand_in(create({}, unix_millis(), budget), budget);
}

bool BloomValue::degrade() {
  filter_.raise_count(filter_.capacity() - filter_.newest_layer().shape.capacity);
  return FilterValue::degrade();
}

size_t BloomValue::own_bytes() const {
  return heap_size(sizeof(BloomValue)) + filter_.memory_bytes();
}

FilterValue::Figures BloomValue::figures() const {
  return {.capacity = filter_.capacity(),
          .items = filter_.items(),
          .estimated_error = filter_.estimated_error(),
          .shards = filter_.newest_layer().shape.shards,
          .layers = filter_.layer_count(),
          .reserved_capacity = params().capacity,
          .occupancy = filter_.items()};
}

void BloomValue::add_stats(Stats& stats) const {
  add_filter_stats(figures(), stats);
  add_layout(filter_.newest_layer().shape, stats);
}

bool BloomValue::is_slow_to_take(size_t items) const {
  const uint64_t bytes = filter_.newest_layer().shape.bytes();
  const bool may_grow = filter_.items() + items > filter_.capacity();
  return !filter_.is_warm() || (may_grow && bytes * filter_.params().expansion >= kColdArrayBytes);
}

void BloomValue::prefetch(Items items) const {
  for (const std::string_view item : items) filter_.prefetch(item);
}

Status BloomValue::grow(const BloomLayerShape& shape, MemoryBudget& budget) {
  return budget.spend(filter_.bytes_to_grow(shape), [&] { filter_.grow(shape); });
}

Status BloomValue::add(const Additions& additions, const FilterWrite& write) {
  if (!write.keys.is_exclusive())
    return try_add_in_parallel(additions, write) ? Status{} : Error{"a shared filter cannot grow"};
  const auto make_room = [&](const BloomLayerShape& shape) {
    Status grown = grow(shape, write.keys.budget());
    if (grown) record_growth(write);
    return grown;
  };
  const auto witness = [&](auto hashes, auto some) { record_adds(hashes, some, false, write); };
  return filter_.add(additions.items, additions.outcomes, std::ref(make_room), std::ref(witness));
}

bool BloomValue::try_add_in_parallel(const Additions& additions, const FilterWrite& write) {
  const Items items = additions.items;
  const ShardLocks locks(this);
  std::atomic<uint64_t>& under_way = locks.adds_under_way();
  // A thread counts and commits its adds before it withdraws them here. So none is missed by both
  // reads, and a thread that finds itself alone has seen no bit that the journal lacks. In company
  // it records the items that it found present too.
  const uint64_t claimed = under_way.fetch_add(items.size()) + items.size();
  const bool fits = claimed + filter_.items() <= filter_.capacity();
  const auto witness = [&](auto hashes, auto some) {
    if (write.keys.is_recording()) record_adds(hashes, some, under_way != items.size(), write);
  };
  if (fits) filter_.add_in_parallel(items, additions.outcomes, locks, std::ref(witness));
  write.keys.commit();
  under_way.fetch_sub(items.size());
  return fits;
}

}  // namespace winnow
