// A Bloom filter as a key's value: its locks, its memory charge and its stored form.
//
// Under the key's shared lock, queries take no further lock, and adds to a sharded filter lock one
// shard at a time. What needs the whole filter (growth, and the last adds before it is full) runs
// under the exclusive lock. So the count is exact, and shards need no capacity of their own.
#pragma once

#include <cstdint>
#include <span>

#include "keyspace/key_access.h"
#include "types/filter/filter_value.h"
#include "winnow/bloom_filter.h"

namespace winnow {

class BloomValue final : public FilterValue {
 public:
  static const ValueType kType;

  // `params` are valid.
  static Result<OwnedValue> create(const BloomParams& params, UnixMillis now, MemoryBudget& budget);

  const BloomFilter& filter() const { return filter_; }

  // Under the shared lock.
  void query(BloomFilter::Items items, std::span<bool> found) const;
  // Under the shared lock. False, with nothing done, if these adds need the exclusive one.
  [[nodiscard]] bool try_add_in_parallel(BloomFilter::Items items, std::span<AddOutcome> outcomes,
                                         KeyAccess& keys, Key key);
  // Under the exclusive lock. An error says why the items marked kNoRoom were refused.
  Status add(BloomFilter::Items items, std::span<AddOutcome> outcomes, KeyAccess& keys, Key key);
  // Under the exclusive lock: the next piece of a filter that a client is loading.
  Status add_piece(std::string_view piece, KeyAccess& keys, Key key);

  const ValueType& type() const override { return kType; }
  size_t memory_bytes() const override;
  void add_stats(Stats& stats) const override;
  bool is_slow_to_write(size_t items) const override;
  void prefetch(BloomFilter::Items items) const override;
  bool degrade() override;

  // bloom_format.cpp
  void save_header(ByteWriter& out) const override;
  Result<Cursor> save_piece(Cursor cursor, ByteWriter& out) const override;
  Result<bool> load_piece(ByteReader& in, MemoryBudget& budget) override;
  void skip_pieces() override { awaited_piece_ = kNoMorePieces; }
  bool is_loading() const override { return awaited_piece_ != kNoMorePieces; }

  // bloom_changes.cpp
  Status apply_change(ByteReader& in, MemoryBudget& budget) override;

 private:
  struct Origin {
    UnixMillis created_at;
    FilterState state;
    Cursor awaited_piece;
  };

  BloomValue(const BloomParams& params, const BloomLayerShape& first, const Origin& origin)
      : FilterValue(origin.created_at, origin.state),
        filter_(params, first),
        awaited_piece_(origin.awaited_piece) {}

  static Result<OwnedValue> allocate(const BloomParams& params, const BloomLayerShape& first,
                                     const Origin& origin, MemoryBudget& budget);
  static Result<OwnedValue> load_header(ByteReader& in, MemoryBudget& budget);
  static Result<OwnedValue> make_stand_in(MemoryBudget& budget);
  bool can_grow() const {
    return filter_.params().expansion != 0 && filter_.layer_count() < BloomFilter::kMaxLayers;
  }
  Status grow(const BloomLayerShape& shape, MemoryBudget& budget);
  uint64_t identity() const;
  // With `is_next`, only the piece that the filter awaits is taken.
  Result<bool> write_piece(ByteReader& in, MemoryBudget& budget, bool is_next);

  // Of the items that a witness saw, records the added ones, or with `all` every one.
  void record_adds(std::span<const Hash128> hashes, std::span<const AddOutcome> outcomes, bool all,
                   KeyAccess& keys, Key key) const;
  void record_growth(KeyAccess& keys, Key key) const;
  Status apply_adds(ByteReader& in);
  Status apply_growth(ByteReader& in, MemoryBudget& budget);

  BloomFilter filter_;
  Cursor awaited_piece_;
};

}  // namespace winnow
