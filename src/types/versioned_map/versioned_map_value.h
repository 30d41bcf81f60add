// A versioned map in the keyspace. It stays when it has no rows, so that its version never goes
// back.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "types/ordered/ordered_value.h"
#include "winnow/versioned_map.h"

namespace winnow {

class VersionedMapValue final : public OrderedValue {
 public:
  static const ValueType kType;
  static constexpr uint64_t kMaxVersion = INT64_MAX;
  using Row = VersionedMap::Row;

  static Result<OwnedValue> create(MemoryBudget& budget);

  const VersionedMap& map() const { return map_; }
  // The highest that was written.
  uint64_t version() const { return version_; }
  // Rows that only a read before this version needs may be gone.
  uint64_t horizon() const { return horizon_; }

  // The caller holds an Allowance.
  Status put(const Row& row, KeyAccess& keys, Key key);
  void raise_horizon(uint64_t version, KeyAccess& keys, Key key);
  // Drops what the horizon allows, among some rows from the rank `first` on. Gives how many, and
  // the rank of the next row to look at.
  struct Trimmed {
    size_t dropped;
    size_t next;
  };
  Trimmed trim_some(size_t first, KeyAccess& keys, Key key);

  const ValueType& type() const override { return kType; }
  void add_stats(Stats& stats) const override;
  Result<std::string> draw_layers() const override;
  Result<Cursor> validate_part(Cursor cursor, Bookmark& bookmark) const override;
  Cursor renew_part(Cursor cursor, Bookmark& bookmark) override;
  void save_header(ByteWriter& out) const override;
  Status apply_change(ByteReader& in, MemoryBudget& budget) override;

 private:
  VersionedMapValue() : map_(list_params()) {}
  static Result<OwnedValue> load_header(ByteReader& in, MemoryBudget& budget);
  bool save_entries(bool is_first, Bookmark& bookmark, ByteWriter& out) const override;
  Status store(const Row& row, MemoryBudget& budget);
  void drop(const Row& row, MemoryBudget& budget);

  VersionedMap map_;
  uint64_t version_ = 0;
  uint64_t horizon_ = 0;
};

}  // namespace winnow
