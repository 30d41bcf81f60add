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
  static Result<OwnedValue> merge(std::span<const BloomValue* const> values, UnixMillis created_at,
                                  MemoryBudget& budget);

  const BloomFilter& filter() const { return filter_; }

  // Under the shared lock.
  void query(Items items, std::span<bool> found) const;
  // Under the shared lock. False, with nothing done, if these adds need the exclusive one.
  [[nodiscard]] bool try_add_in_parallel(Items items, std::span<AddOutcome> outcomes,
                                         KeyAccess& keys, Key key);
  // Under the exclusive lock. An error says why the items marked kNoRoom were refused.
  Status add(Items items, std::span<AddOutcome> outcomes, KeyAccess& keys, Key key);

  const ValueType& type() const override { return kType; }
  size_t memory_bytes() const override;
  void add_stats(Stats& stats) const override;
  bool is_slow_to_write(size_t items) const override;
  void prefetch(Items items) const override;
  void warm_up() const override { filter_.warm_up(); }
  bool degrade() override;

  // bloom_format.cpp
  void save_header(ByteWriter& out) const override;
  Result<Cursor> validate_part(Cursor cursor, Bookmark& bookmark) const override;
  Result<Cursor> save_piece(Cursor cursor, Bookmark& bookmark, ByteWriter& out) const override;

 private:
  BloomValue(BloomFilter filter, const Origin& origin)
      : FilterValue(origin), filter_(std::move(filter)) {}

  const FilterParams& params() const override { return filter_.params(); }
  static Result<OwnedValue> allocate(const FilterParams& params, const BloomLayerShape& first,
                                     const Origin& origin, MemoryBudget& budget);
  static Result<OwnedValue> load_header(ByteReader& in, MemoryBudget& budget);
  static Result<OwnedValue> make_stand_in(MemoryBudget& budget);
  bool can_grow() const {
    return filter_.params().expansion != 0 && filter_.layer_count() < BloomFilter::kMaxLayers;
  }
  Status grow(const BloomLayerShape& shape, MemoryBudget& budget);
  Result<PieceEnd> write_piece(uint64_t position, ByteReader& in, MemoryBudget& budget) override;

  // bloom_changes.cpp
  Status apply_own_change(uint8_t kind, ByteReader& in, MemoryBudget& budget) override;
  // Of the items that a witness saw, records the added ones, or with `all` every one.
  void record_adds(std::span<const Hash128> hashes, std::span<const AddOutcome> outcomes, bool all,
                   KeyAccess& keys, Key key) const;
  void record_growth(KeyAccess& keys, Key key) const;
  Status apply_adds(ByteReader& in);
  Status apply_growth(ByteReader& in, MemoryBudget& budget);

  BloomFilter filter_;
};

}  // namespace winnow
