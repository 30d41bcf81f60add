// A HyperLogLog in the keyspace. The string commands see it as Redis's string. Its changes state
// registers, which replay as maxima.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "keyspace/key_access.h"
#include "types/sketch/sketch_value.h"
#include "winnow/hyperloglog.h"

namespace winnow {

class HyperLogLogValue final : public SketchValue {
 public:
  static const ValueType kType;

  explicit HyperLogLogValue(HyperLogLog sketch) : sketch_(std::move(sketch)) {}
  static Result<OwnedValue> create(HyperLogLog sketch, MemoryBudget& budget);

  const HyperLogLog& sketch() const { return sketch_; }
  // Gives whether a register rose.
  Result<bool> add(Items items, KeyAccess& keys, Key key);

  const ValueType& type() const override { return kType; }
  size_t memory_bytes() const override { return heap_size(sizeof *this) + sketch_.memory_bytes(); }
  Result<OwnedValue> clone(MemoryBudget& budget) const override {
    return is_loading() ? OwnedValue() : create(sketch_.copy(), budget);
  }
  void add_stats(Stats& stats) const override;
  void prefetch(Items items) const override { sketch_.prefetch(items); }
  bool write_as_string(std::string& out) const override;
  void save_header(ByteWriter& out) const override;
  Result<Cursor> validate_part(Cursor cursor, Bookmark& bookmark) const override;
  Status apply_change(ByteReader& in, MemoryBudget& budget) override;

 private:
  static Result<OwnedValue> load_header(ByteReader& in, MemoryBudget& budget);
  Cursor save_part(Cursor cursor, ByteWriter& out) const override;
  Result<Cursor> load_part(Cursor cursor, ByteReader& in, MemoryBudget& budget) override;
  size_t growth_with(size_t adds) const {
    return sketch_.is_sparse() ? sketch_.memory_bytes_after(adds) - sketch_.memory_bytes() : 0;
  }

  HyperLogLog sketch_;
};

}  // namespace winnow
