// A Bloom filter that came from RedisBloom, as a key's value. It is written under the exclusive
// lock.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "structures/classic/classic_filter.h"
#include "types/filter/filter_value.h"

namespace winnow {

class ImportedValue final : public FilterValue {
 public:
  static const ValueType kType;

  // foreign_chunks.cpp: what RedisBloom's BF.SCANDUMP gives.
  static bool is_foreign_header(std::string_view chunk);
  static Result<OwnedValue> from_foreign_header(std::string_view chunk, UnixMillis now,
                                                MemoryBudget& budget);
  Status add_foreign_chunk(uint64_t iterator, std::string_view chunk, const FilterWrite& write);

  const ClassicFilter& filter() const { return filter_; }

  const FilterParams& params() const override { return params_; }
  Figures figures() const override;
  size_t find(Company company, Items items, std::span<bool> found) const override;
  bool writes_in_parallel(Company /*company*/) const override { return false; }
  Status add(const Additions& additions, const FilterWrite& write) override;

  const ValueType& type() const override { return kType; }
  void add_stats(Stats& stats) const override { add_filter_stats(figures(), stats); }
  size_t item_cost() const override { return 4 * filter_.layers().size(); }
  void save_header(ByteWriter& out) const override;

 private:
  using Shape = ClassicFilter::Shape;
  static constexpr HashAlgorithm kMurmur{3, "murmur64a"};

  ImportedValue(const FilterParams& params, const Origin& origin)
      : FilterValue(origin), params_(params) {}

  static Result<OwnedValue> allocate(const FilterParams& params, const Origin& origin,
                                     std::span<const Shape> shapes, uint64_t items,
                                     MemoryBudget& budget);
  static Result<OwnedValue> load_header(ByteReader& in, MemoryBudget& budget);
  Status grow(const Shape& shape, MemoryBudget& budget);
  Status add_batch(std::span<const Hash128> hashes, std::span<AddOutcome> outcomes,
                   const FilterWrite& write);
  // The bytes of one layer from a position on; none past the last.
  std::span<uint8_t> bytes_at(uint64_t position) const;
  void end_piece(uint64_t next_position, std::string_view bytes, uint64_t awaited_at_end,
                 ByteWriter& out) const;

  HashAlgorithm hash_algorithm() const override { return kMurmur; }
  size_t own_bytes() const override;
  bool is_slow_to_take(size_t items) const override;
  void warm_up_layers() const override;
  Result<Cursor> validate_layers(Cursor cursor) const override;
  Result<Cursor> save_own_piece(Cursor cursor, ByteWriter& out) const override;
  Result<PieceEnd> write_piece(uint64_t position, ByteReader& in, MemoryBudget& budget) override;
  Status apply_own_change(uint8_t kind, ByteReader& in, MemoryBudget& budget) override;

  FilterParams params_;
  ClassicFilter filter_;
  // So many layers have all of their pages.
  mutable std::atomic<size_t> warm_layers_ = 0;
};

}  // namespace winnow
