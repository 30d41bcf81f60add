// A Count-Min sketch in the keyspace. Its changes state estimates, which replay as maxima: so they
// commute, and a piece that already holds one does not count it twice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "keyspace/key_access.h"
#include "types/sketch/sketch_value.h"
#include "winnow/count_min_sketch.h"

namespace winnow {

class CountMinValue final : public SketchValue {
 public:
  static const ValueType kType;
  static constexpr std::string_view kMissing = "CMS: key does not exist";

  using Params = CountMinSketch::Params;

  explicit CountMinValue(CountMinSketch sketch) : sketch_(std::move(sketch)) {}
  static Result<OwnedValue> create(const Params& params, MemoryBudget& budget);
  // A weighted sum of sketches, as the recipe that the log gets in the place of the result.
  static std::string recipe_of_sum(uint32_t shards, CountMinSketch::Counts weights);
  static Result<OwnedValue> derive(ByteReader& recipe, std::span<const Value* const> sources,
                                   MemoryBudget& budget);

  const CountMinSketch& sketch() const { return sketch_; }
  void warm_up() const { warmth_.warm_up(sketch_, sketch_.memory_bytes()); }

  // Under the exclusive lock: lets a claim of `sum` pass, which the total has room for.
  Status make_room(uint64_t sum, MemoryBudget& budget);
  // False, with no change, if that needs make_room(). Safe under the shared lock.
  bool try_add(Items items, CountMinSketch::Counts increments, uint64_t sum,
               std::span<uint64_t> estimates, KeyAccess& keys, Key key);
  void query(Items items, std::span<uint64_t> estimates, const KeyAccess& keys) const;

  const ValueType& type() const override { return kType; }
  size_t memory_bytes() const override { return heap_size(sizeof *this) + sketch_.memory_bytes(); }
  void add_stats(Stats& stats) const override;
  bool is_slow_to_write(size_t /*items*/) const override {
    return warmth_.is_cold(sketch_.memory_bytes());
  }
  size_t item_cost() const override { return 1 + (sketch_.params().depth / 8); }
  void prefetch(Items items) const override { sketch_.prefetch(items); }
  void save_header(ByteWriter& out) const override;
  Result<Cursor> validate_part(Cursor cursor, Bookmark& bookmark) const override;
  Status apply_change(ByteReader& in, MemoryBudget& budget) override;

 private:
  static Result<OwnedValue> load_header(ByteReader& in, MemoryBudget& budget);
  Cursor save_part(Cursor cursor, ByteWriter& out) const override;
  Result<Cursor> load_part(Cursor cursor, ByteReader& in, MemoryBudget& budget) override;
  Status widen(MemoryBudget& budget);

  CountMinSketch sketch_;
  Warmth warmth_;
};

}  // namespace winnow
