// What every sketch has beside its structure: the order of its pieces, and the charge for its
// memory. proto/sketches.md is the contract of their bytes.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "keyspace/value.h"
#include "types/change_buffer.h"
#include "winnow/structure.h"

namespace winnow {

inline constexpr std::string_view kSketchFamily = "sketch";

class SketchValue : public Value {
 public:
  Result<Cursor> save_piece(Cursor cursor, Bookmark& /*bookmark*/, ByteWriter& out) const final {
    out.put_varint(cursor);
    return save_part(cursor, out);
  }
  Result<bool> load_piece(ByteReader& in, MemoryBudget& budget) final {
    if (!is_loading() || in.get_varint() != awaited_piece_)
      return Error{"the pieces are out of order"};
    const auto next = load_part(awaited_piece_, in, budget);
    if (!next) return next.error();
    awaited_piece_ = *next;
    return !is_loading();
  }
  void skip_pieces() final { awaited_piece_ = kNoMorePieces; }
  bool is_loading() const final { return awaited_piece_ != kNoMorePieces; }
  // No answer of a sketch can show that it lacks some writes.
  bool degrade() override {
    skip_pieces();
    return false;
  }

 protected:
  // These give the next piece's cursor.
  virtual Cursor save_part(Cursor cursor, ByteWriter& out) const = 0;
  virtual Result<Cursor> load_part(Cursor cursor, ByteReader& in, MemoryBudget& budget) = 0;

  // A V that holds make()'s structure, whose memory is about `structure_bytes`.
  template <class V, class Make>
  static Result<OwnedValue> create_from(MemoryBudget& budget, size_t structure_bytes, Make make) {
    const size_t bytes = heap_size(sizeof(V)) + structure_bytes;
    OwnedValue value(nullptr, {&budget});
    const Status spent = budget.spend(bytes, [&] { value.reset(new V(make())); });
    if (!spent) return spent.error();
    budget.release(bytes - value->memory_bytes());
    return value;
  }
  static Result<OwnedValue> awaiting_pieces(Result<OwnedValue> value) {
    if (value) static_cast<SketchValue&>(**value).awaited_piece_ = kFirstPiece;
    return value;
  }

  // Runs change(), which adds at most `most_bytes`, if those fit. Its allocations are small, and
  // one that failed would leave a change unrecorded. So the process then ends, as in
  // KeyAccess::record.
  template <class Change>
  Status change_within(MemoryBudget& budget, size_t most_bytes, Change change) {
    if (most_bytes != 0 && !budget.try_charge(most_bytes)) return MemoryBudget::refusal();
    const size_t charged = memory_bytes() + most_bytes;
    [&]() noexcept { change(); }();  // NOLINT(bugprone-exception-escape)
    if (const size_t bytes = memory_bytes(); bytes != charged) budget.release(charged - bytes);
    return {};
  }

  // The figures that all sketches have.
  static void add_sketch_stats(uint64_t items, uint64_t error_bound, Stats& stats) {
    stats.insert(stats.end(), {{"items", items}, {"error_bound", error_bound}});
  }

 private:
  Cursor awaited_piece_ = kNoMorePieces;
};

// Whether a structure's array may still lack its pages.
class Warmth {
 public:
  bool is_cold(size_t array_bytes) const {
    return array_bytes >= kColdArrayBytes && warm_bytes_ < array_bytes;
  }
  template <class Structure>
  void warm_up(const Structure& structure, size_t array_bytes) const {
    if (!is_cold(array_bytes)) return;
    structure.warm_up();
    warm_bytes_ = array_bytes;
  }

 private:
  mutable std::atomic<size_t> warm_bytes_ = 0;
};

// How a header names the hash of Count-Min sketches and Top-K lists.
inline constexpr uint8_t kXxh3Hash64 = 2;
inline Error unknown_hash(uint8_t id) {
  return {"hash algorithm " + std::to_string(id) + " is not supported"};
}

}  // namespace winnow
