// A Bloom filter as a key's value: its locks, its memory charge and its stored form.
//
// Under the key's shared lock, queries take no further lock, and adds to a sharded filter lock one
// shard at a time. What needs the whole filter (growth, and the last adds before it is full) runs
// under the exclusive lock. So the count is exact, and shards need no capacity of their own.
#pragma once

#include <cstdint>
#include <span>

#include "keyspace/key_access.h"
#include "types/design.h"
#include "types/filter/filter_value.h"
#include "winnow/bloom_filter.h"

namespace winnow {

class BloomValue final : public FilterValue {
 public:
  static const ValueType kType;

  // `params` are valid.
  static Design design(const FilterParams& params, Deadline deadline);
  static Result<OwnedValue> create(const FilterParams& params, UnixMillis now,
                                   MemoryBudget& budget);

  // The union, with the parameters of the first. It is degraded if any of them is.
  static Result<OwnedValue> merge(std::span<const BloomValue* const> values, Origin origin,
                                  MemoryBudget& budget);

  const BloomFilter& filter() const { return filter_; }

  const FilterParams& params() const override { return filter_.params(); }
  Figures figures() const override;
  size_t find(Company /*company*/, Items items, std::span<bool> found) const override {
    return filter_.contains(items, found);
  }
  bool writes_in_parallel(Company /*company*/) const override {
    return filter_.newest_layer().shape.shards > 1;
  }
  // It adds all of the items, or under the shared lock perhaps none.
  Status add(const Additions& additions, const FilterWrite& write) override;

  const ValueType& type() const override { return kType; }
  void add_stats(Stats& stats) const override;
  void prefetch(Items items) const override;
  bool degrade() override;
  // bloom_format.cpp
  void save_header(ByteWriter& out) const override;

 private:
  BloomValue(BloomFilter filter, const Origin& origin)
      : FilterValue(origin), filter_(std::move(filter)) {}

  size_t own_bytes() const override;
  bool is_slow_to_take(size_t items) const override;
  void warm_up_layers() const override { filter_.warm_up(); }
  bool try_add_in_parallel(const Additions& additions, const FilterWrite& write);
  static Result<OwnedValue> allocate(const FilterParams& params, const BloomLayerShape& first,
                                     const Origin& origin, MemoryBudget& budget);
  static Result<OwnedValue> make_stand_in(MemoryBudget& budget);
  bool can_grow() const {
    return filter_.params().expansion != 0 && filter_.layer_count() < BloomFilter::kMaxLayers;
  }
  Status grow(const BloomLayerShape& shape, MemoryBudget& budget);

  // bloom_format.cpp
  static Result<OwnedValue> load_header(ByteReader& in, MemoryBudget& budget);
  Result<Cursor> validate_layers(Cursor cursor) const override;
  Result<Cursor> save_own_piece(Cursor cursor, ByteWriter& out) const override;
  Result<PieceEnd> write_piece(uint64_t position, ByteReader& in, MemoryBudget& budget) override;

  // bloom_changes.cpp
  Status apply_own_change(uint8_t kind, ByteReader& in, MemoryBudget& budget) override;
  // Of the items that a witness saw, records the added ones, or with `all` every one.
  void record_adds(std::span<const Hash128> hashes, std::span<const AddOutcome> outcomes, bool all,
                   const FilterWrite& write) const;
  void record_growth(const FilterWrite& write) const;
  Status apply_adds(ByteReader& in);
  Status apply_growth(ByteReader& in, MemoryBudget& budget);

  BloomFilter filter_;
};

}  // namespace winnow
