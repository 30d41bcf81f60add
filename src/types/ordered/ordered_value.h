// What sorted sets, versioned maps and tries have beside their structure: the charge for their
// memory, and their pieces. proto/ordered.md is the contract of their bytes.
//
// A piece is a change that puts the next entries. One that a client moves between two pieces may be
// in both or in neither, and its own change then states it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "keyspace/key_access.h"
#include "types/change_buffer.h"
#include "winnow/skip_list.h"

namespace winnow {

inline constexpr std::string_view kOrderedFamily = "ordered";

// Holds room in a budget for as long as it exists.
class Allowance {
 public:
  Allowance(MemoryBudget& budget, size_t bytes)
      : budget_(budget), bytes_(bytes), is_granted_(bytes == 0 || budget.try_charge(bytes)) {}
  // For so many new entries with so many bytes of text, in `parts` structures that take
  // `held_bytes` together. Each of those may also add a page, a slab and a table.
  Allowance(MemoryBudget& budget, size_t entries, size_t text_bytes, size_t held_bytes,
            size_t parts = 1)
      : Allowance(budget, most_growth(entries, text_bytes, held_bytes, parts)) {}
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;
  ~Allowance() {
    if (is_granted_ && bytes_ != 0) budget_.release(bytes_);
  }
  explicit operator bool() const { return is_granted_; }

 private:
  static size_t most_growth(size_t entries, size_t text_bytes, size_t held_bytes, size_t parts);

  MemoryBudget& budget_;
  size_t bytes_;
  bool is_granted_;
};

class OrderedValue : public Value {
 public:
  // What an event loop may change, or walk, in about a millisecond.
  static constexpr size_t kMaxLoopEdits = 2048;
  static constexpr size_t kMaxLoopVisits = 16384;

  // A smaller value that is used in batches stays in the cache.
  static constexpr size_t kCachedBytes = size_t{256} << 10U;

  Allowance allow(MemoryBudget& budget, size_t entries, size_t text_bytes) const {
    return {budget, entries, text_bytes, memory_bytes(), part_count()};
  }

  size_t memory_bytes() const final { return bytes_.load(std::memory_order_relaxed); }
  size_t item_cost() const final { return 8; }
  size_t byte_cost() const final { return kMaxByteCost; }
  Result<Cursor> save_piece(Cursor cursor, Bookmark& bookmark, ByteWriter& out) const final;
  Result<bool> load_piece(ByteReader& in, MemoryBudget& budget) final;
  void skip_pieces() final { awaited_piece_ = kNoMorePieces; }
  bool is_loading() const final { return awaited_piece_ != kNoMorePieces; }
  bool inherit(const Value& original, MemoryBudget& /*budget*/) override {
    waited_nanos_ = static_cast<const OrderedValue&>(original).waited_nanos_.load();
    return true;
  }
  bool degrade() final {
    skip_pieces();
    return false;
  }

  void note_lock_wait(int64_t nanos) const {
    if (nanos != 0) waited_nanos_.fetch_add(nanos, std::memory_order_relaxed);
  }
  // For a skip list: its nodes as text, a level a line. It has at most kMaxDrawnEntries.
  static constexpr size_t kMaxDrawnEntries = 1000;
  virtual Result<std::string> draw_layers() const { return Error{"this type is not a skip list"}; }

 protected:
  // A piece's entries, for about so many bytes. Gives whether more follow.
  static constexpr size_t kPieceBytes = kMaxPieceBytes / 4;
  virtual bool save_entries(bool is_first, Bookmark& bookmark, ByteWriter& out) const = 0;

  virtual size_t part_count() const { return 1; }
  void note_change(std::string_view change, KeyAccess& keys, Key key) const {
    keys.note_write(key);
    if (!change.empty()) keys.record_change(key, type(), change, {});
  }

  // make() gives a new value whose memory is `bytes`.
  template <class Make>
  static Result<OwnedValue> allocate(MemoryBudget& budget, size_t bytes, Make make) {
    OwnedValue value(nullptr, {&budget});
    const Status spent = budget.spend(bytes, [&] {
      OrderedValue* made = make();
      made->bytes_ = bytes;
      value.reset(made);
    });
    if (!spent) return spent.error();
    return value;
  }
  static Result<OwnedValue> awaiting_pieces(Result<OwnedValue> value) {
    if (value) static_cast<OrderedValue&>(**value).awaited_piece_ = kFirstPiece;
    return value;
  }
  // After a change. A negative growth wraps, which makes the additions subtract.
  void settle(MemoryBudget& budget, size_t growth) {
    if (growth == 0) return;
    bytes_.fetch_add(growth, std::memory_order_relaxed);
    budget.charge(growth);
  }

  void add_pool_stats(size_t used_bytes, size_t bytes, Stats& stats) const;
  void add_list_stats(const SkipListCensus& census, Stats& stats) const;
  // A seed that no client knows, so that none can tell which of its keys will rise.
  static SkipListParams list_params();

 private:
  std::atomic<size_t> bytes_ = 0;
  mutable std::atomic<int64_t> waited_nanos_ = 0;
  uint32_t awaited_piece_ = kNoMorePieces;
};

inline void put_text(ByteWriter& out, std::string_view text) {
  out.put_varint(text.size());
  out.put_bytes(text);
}
inline std::string_view get_text(ByteReader& in) { return in.get_bytes(in.get_varint()); }

// Turns the nodes of SkipList::for_each_node into text.
class LayerDrawing {
 public:
  static Status check_size(size_t entries);
  static std::string shown(std::string_view name);

  void add_node(size_t level, std::span<const std::string> labels, std::span<const uint32_t> spans);
  std::string take() { return std::move(text_ += text_.empty() ? "level 0: empty\n" : "\n"); }

 private:
  std::string text_;
  size_t level_ = SIZE_MAX;
};

}  // namespace winnow
