// What every membership filter has beside its structure: its state, its query counts, and the
// parts of its stored form that say which filter it is.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "base/clock.h"
#include "keyspace/key_access.h"
#include "winnow/filter.h"

namespace winnow {

inline constexpr std::string_view kFilterFamily = "filter";

enum class FilterState : uint8_t {
  // It holds all that was added to it.
  kOpen = 0,
  // It may lack an add, so every query answers "maybe".
  kDegraded = 1,
};

class FilterValue : public Value {
 public:
  struct Figures {
    uint64_t capacity;
    uint64_t items;
    double estimated_error;
    uint64_t shards;
    uint64_t layers;
  };

  struct Origin {
    UnixMillis created_at;
    FilterState state = FilterState::kOpen;
    // The position of the piece that it awaits.
    uint64_t awaited_piece = kNoMorePieces;
  };

  // A filter that is still loading lacks some of its adds.
  FilterState state() const { return is_loading() ? FilterState::kDegraded : stored_state(); }
  bool is_degraded() const { return state() == FilterState::kDegraded; }
  UnixMillis created_at() const { return static_cast<UnixMillis>(created_at_); }

  // Answers queries, and counts them. find() sets `found` and gives how many it found. Safe under
  // the shared lock.
  template <class Find>
  void answer(std::span<bool> found, Find find) const {
    if (is_degraded()) std::ranges::fill(found, true);
    const size_t maybe = is_degraded() ? found.size() : find();
    if (maybe != 0) fallbacks_.fetch_add(maybe, std::memory_order_relaxed);
    if (maybe != found.size()) filtered_.fetch_add(found.size() - maybe, std::memory_order_relaxed);
  }

  // For a filter that takes the place of `other` and goes on with its work.
  void take_query_counts(const FilterValue& other) {
    filtered_ = other.filtered_.load();
    fallbacks_ = other.fallbacks_.load();
  }

  // Takes the time that is_slow_to_write() warns of, as far as the shared lock allows.
  virtual void warm_up() const = 0;
  // Under the exclusive lock: the next piece of a filter that a client is loading.
  Status add_piece(std::string_view piece, KeyAccess& keys, Key key);

  Result<bool> load_piece(ByteReader& in, MemoryBudget& budget) final;
  void skip_pieces() final { awaited_piece_ = kNoMorePieces; }
  bool is_loading() const final { return awaited_piece_ != kNoMorePieces; }
  Status apply_change(ByteReader& in, MemoryBudget& budget) final;
  bool degrade() override;

 protected:
  explicit FilterValue(const Origin& origin)
      : awaited_piece_(origin.awaited_piece),
        created_at_(static_cast<uint64_t>(origin.created_at) & kCreatedAtMask),
        serial_(next_serial()),
        state_(static_cast<uint8_t>(origin.state) & 3U) {}

  virtual const FilterParams& params() const = 0;

  // How every filter's header starts.
  struct Prelude {
    FilterParams params;
    Origin origin;
  };
  void save_prelude(ByteWriter& out) const;
  static Result<Prelude> load_prelude(ByteReader& in);

  // A piece starts with the filter's identity and its own position. A cursor after the first is a
  // position above the filter's serial number, so that a dump cannot go on in a filter that
  // replaced it.
  Result<uint64_t> start_piece(Cursor cursor, ByteWriter& out) const;
  Cursor cursor_at(uint64_t position) const;
  uint64_t awaited_piece() const { return awaited_piece_; }
  struct PieceEnd {
    bool is_last;
    uint64_t awaited_piece;
  };
  // It gets what follows the position. One that fails changes nothing.
  virtual Result<PieceEnd> write_piece(uint64_t position, ByteReader& in, MemoryBudget& budget) = 0;
  // Of any kind but kPieceChange.
  virtual Status apply_own_change(uint8_t kind, ByteReader& in, MemoryBudget& budget) = 0;
  static constexpr uint8_t kPieceChange = 3;

  void add_filter_stats(const Figures& figures, Stats& stats) const;

 private:
  static constexpr uint64_t kCreatedAtMask = (uint64_t{1} << 46U) - 1;

  static uint16_t next_serial();
  // What state() will be once it is loaded.
  FilterState stored_state() const { return static_cast<FilterState>(state_); }
  uint64_t identity() const;
  // With `is_next`, only the piece that the filter awaits is taken.
  Result<bool> take_piece(ByteReader& in, MemoryBudget& budget, bool is_next);

  uint64_t awaited_piece_;
  mutable std::atomic<uint64_t> filtered_ = 0;
  mutable std::atomic<uint64_t> fallbacks_ = 0;
  // One word for the three keeps a tiny filter's object within a cache line.
  uint64_t created_at_ : 46;
  // Tells apart filters that are alike in all that is stored, such as a copy and its source.
  uint64_t serial_ : 16;
  uint64_t state_ : 2;
};

}  // namespace winnow
