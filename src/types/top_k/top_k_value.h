// A Top-K list in the keyspace. Its pieces and its changes are both rows of assignments to its
// state, so replay draws no random number.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "keyspace/key_access.h"
#include "types/sketch/sketch_value.h"
#include "winnow/top_k.h"

namespace winnow {

class TopKValue final : public SketchValue {
 public:
  static const ValueType kType;
  static constexpr std::string_view kMissing = "TopK: key does not exist";
  // A name is saved in one piece.
  static constexpr size_t kMaxNameBytes = kMaxPieceBytes / 2;

  explicit TopKValue(TopK list) : list_(std::move(list)) {}
  static Result<OwnedValue> create(const TopK::Params& params, MemoryBudget& budget);

  const TopK& list() const { return list_; }
  void warm_up() const { warmth_.warm_up(list_, list_.words().size_bytes()); }
  // As TopK::add.
  Result<std::vector<TopK::Expelled>> add(Items items, std::span<const uint64_t> increments,
                                          KeyAccess& keys, Key key);

  const ValueType& type() const override { return kType; }
  size_t memory_bytes() const override { return heap_size(sizeof *this) + list_.memory_bytes(); }
  void add_stats(Stats& stats) const override;
  bool is_slow_to_write(size_t /*items*/) const override {
    return warmth_.is_cold(list_.words().size_bytes());
  }
  size_t item_cost() const override { return 1 + (list_.params().depth / 8); }
  void prefetch(Items items) const override { list_.prefetch(items); }
  void save_header(ByteWriter& out) const override;
  Result<Cursor> validate_part(Cursor cursor, Bookmark& bookmark) const override;
  Status apply_change(ByteReader& in, MemoryBudget& budget) override;
  bool degrade() override;

 private:
  static Result<OwnedValue> load_header(ByteReader& in, MemoryBudget& budget);
  Cursor save_part(Cursor cursor, ByteWriter& out) const override;
  Result<Cursor> load_part(Cursor cursor, ByteReader& in, MemoryBudget& budget) override;
  Status assign(ByteReader in, MemoryBudget& budget);

  TopK list_;
  Warmth warmth_;
};

}  // namespace winnow
