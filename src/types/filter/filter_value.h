// What every membership filter has beside its structure: its state, its query counts, its versions,
// and the parts of its stored form that say which filter it is.
//
// During a rebuild it owns the next version, a filter of any type that has no life of its own.
// Threads: what changes the state or the versions needs the exclusive lock.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/clock.h"
#include "keyspace/key_access.h"
#include "types/filter/filter_life.h"
#include "types/filter/filter_write.h"
#include "winnow/filter.h"

namespace winnow {

inline constexpr std::string_view kFilterFamily = "filter";

enum class FilterState : uint8_t {
  // It holds all that was added to it.
  kOpen = 0,
  // It may lack an add, so every query answers "maybe".
  kDegraded = 1,
  // It holds every item of its source.
  kComplete = 2,
};

class FilterValue : public Value {
 public:
  struct Figures {
    uint64_t capacity;
    uint64_t items;
    double estimated_error;
    uint64_t shards;
    uint64_t layers;
    // Its capacity when it was new, and the items that take room. Copies may take none.
    uint64_t reserved_capacity;
    uint64_t occupancy;
  };

  struct Origin {
    UnixMillis created_at;
    FilterState state = FilterState::kOpen;
    // The position of the piece that it awaits.
    uint64_t awaited_piece = kNoMorePieces;
  };

  ~FilterValue() override;

  virtual const FilterParams& params() const = 0;
  virtual Figures figures() const = 0;
  UnixMillis created_at() const { return static_cast<UnixMillis>(created_at_); }
  // A filter that is still loading lacks some of its adds.
  FilterState state() const { return is_loading() ? FilterState::kDegraded : stored_state(); }
  bool is_degraded() const { return state() == FilterState::kDegraded; }

  // Items, whatever the type. The queries need the shared lock, and go through answer().

  // Gives how many it found.
  virtual size_t find(Company company, Items items, std::span<bool> found) const = 0;
  virtual uint64_t count(Company company, std::string_view item) const;
  // Whether the next two may be tried under the shared lock.
  virtual bool writes_in_parallel(Company company) const = 0;
  // An error says why some outcomes are still kNoRoom, or under the shared lock, that those need
  // the exclusive one.
  virtual Status add(const Additions& additions, const FilterWrite& write) = 0;
  // A type that cannot delete removes nothing.
  virtual void remove(Items items, std::span<bool> removed, const FilterWrite& write);
  // Takes the time that is_slow_to_write() warns of, as far as the shared lock allows.
  void warm_up() const;

  // Answers queries, and counts them. find() sets `found` and gives how many it found.
  template <class Find>
  void answer(std::span<bool> found, Find find) const {
    if (is_degraded()) return answer_maybe(found);
    const size_t maybe = find();
    if (maybe != 0) fallbacks_.fetch_add(maybe, std::memory_order_relaxed);
    if (maybe != found.size()) filtered_.fetch_add(found.size() - maybe, std::memory_order_relaxed);
  }
  void answer_maybe(std::span<bool> found) const {
    std::ranges::fill(found, true);
    fallbacks_.fetch_add(found.size(), std::memory_order_relaxed);
  }

  // filter_life.cpp

  // Null until something is to be kept in it.
  Life* life() const { return has_life_ != 0 ? rare_.life : nullptr; }
  Status make_life(MemoryBudget& budget);
  uint64_t version() const { return life() != nullptr ? life()->version : 1; }
  bool is_stand_in() const { return life() != nullptr && life()->is_stand_in; }
  // Null unless one is under way.
  Rebuild* rebuild() const {
    return life() != nullptr && life()->rebuild ? &*life()->rebuild : nullptr;
  }
  void set_state(FilterState state, const FilterWrite& write);
  // It has a life and no rebuild. Gives the recipe for KeyAccess::note_reshape.
  std::string begin_rebuild(uint64_t version, uint64_t target_watermark, bool is_first,
                            OwnedValue next);
  // Safe under the shared lock.
  void raise_backfill_watermark(uint64_t watermark, const FilterWrite& write) const;
  void fail_rebuild(const FilterWrite& write);
  // For KeyAccess::reshape.
  static std::string commit_recipe(uint64_t rebuild_millis);
  static std::string abort_recipe();
  // For a filter that takes the place of `other` and goes on with its work. This one has no life.
  void succeed(FilterValue& other);

  Result<Reshaped> reshape(ByteReader& recipe, MemoryBudget& budget) final;
  bool inherit(const Value& original, MemoryBudget& budget) final;
  bool disclaim(MemoryBudget& budget) final;
  bool degrade() override;

  // filter_format.cpp

  // Under the exclusive lock: the next piece of a filter that a client is loading.
  Status add_piece(std::string_view piece, const FilterWrite& write);
  // The bookmark is empty up to the last piece of the version that serves.
  Result<Cursor> save_piece(Cursor cursor, Bookmark& bookmark, ByteWriter& out) const final;
  Result<bool> load_piece(ByteReader& in, MemoryBudget& budget) final;
  void skip_pieces() final;
  bool is_loading() const final {
    return awaited_piece() != kNoMorePieces ||
           (rebuild() != nullptr && rebuild()->next->awaited_piece() != kNoMorePieces);
  }
  Status apply_change(ByteReader& in, MemoryBudget& budget) final;

  size_t memory_bytes() const final;
  bool is_slow_to_write(size_t items) const final;
  Result<Cursor> validate_part(Cursor cursor, Bookmark& bookmark) const final;

 protected:
  explicit FilterValue(const Origin& origin)
      : rare_{.awaited_piece = origin.awaited_piece},
        created_at_(static_cast<uint64_t>(origin.created_at) & kCreatedAtMask),
        serial_(next_serial()),
        state_(static_cast<uint8_t>(origin.state) & 3U) {}

  // As the members of like names, for one version alone.
  virtual size_t own_bytes() const = 0;
  virtual bool is_slow_to_take(size_t items) const = 0;
  virtual void warm_up_layers() const = 0;
  virtual Result<Cursor> validate_layers(Cursor cursor) const = 0;
  virtual Result<Cursor> save_own_piece(Cursor cursor, ByteWriter& out) const = 0;

  struct HashAlgorithm {
    uint8_t id;
    std::string_view name;
  };
  static constexpr HashAlgorithm kXxh3{1, "xxh3-128"};
  virtual HashAlgorithm hash_algorithm() const { return kXxh3; }

  // How every filter's header starts.
  struct Prelude {
    FilterParams params;
    Origin origin;
    std::string_view life;
  };
  void save_prelude(ByteWriter& out) const;
  static Result<Prelude> load_prelude(ByteReader& in, HashAlgorithm expected = kXxh3);
  // Gives a filter that was made from a prelude what that says of its life.
  static Result<OwnedValue> with_life(Result<OwnedValue> value, const Prelude& prelude,
                                      MemoryBudget& budget);

  static Result<OwnedValue> as_stand_in(Result<OwnedValue> value, MemoryBudget& budget);

  // A piece starts with the filter's identity and its own position. A cursor after the first is a
  // position above the filter's serial number, so that a dump cannot go on in a filter that
  // replaced it.
  Result<uint64_t> start_piece(Cursor cursor, ByteWriter& out) const;
  Cursor cursor_at(uint64_t position) const;
  uint64_t awaited_piece() const {
    return life() != nullptr ? life()->awaited_piece : rare_.awaited_piece;
  }
  struct PieceEnd {
    bool is_last;
    uint64_t awaited_piece;
  };
  // It gets what follows the position. One that fails changes nothing.
  virtual Result<PieceEnd> write_piece(uint64_t position, ByteReader& in, MemoryBudget& budget) = 0;
  // Of any kind but those of FilterChange.
  virtual Status apply_own_change(uint8_t kind, ByteReader& in, MemoryBudget& budget) = 0;

  void add_filter_stats(const Figures& figures, Stats& stats) const;

 private:
  static constexpr uint64_t kCreatedAtMask = (uint64_t{1} << 45U) - 1;

  static uint16_t next_serial();
  // What state() will be once it is loaded.
  FilterState stored_state() const { return static_cast<FilterState>(state_); }
  void store_state(FilterState state) { state_ = static_cast<uint8_t>(state) & 3U; }
  void await_piece(uint64_t position) {
    (life() != nullptr ? life()->awaited_piece : rare_.awaited_piece) = position;
  }
  uint64_t identity() const;
  // With `is_next`, only the piece that the filter awaits is taken.
  Result<bool> take_piece(ByteReader& in, MemoryBudget& budget, bool is_next);
  void add_life_stats(Stats& stats) const;
  void record_state(const FilterWrite& write) const;
  Status apply_state(ByteReader& in);
  void restart_measuring() const;
  Reshaped commit_rebuild(uint64_t rebuild_millis, MemoryBudget& budget);
  OwnedValue end_rebuild(MemoryBudget& budget);

  // The union and the bit fields keep a tiny filter's object within a cache line.
  union {
    uint64_t awaited_piece;
    // Owned.
    Life* life;
  } rare_;
  mutable std::atomic<uint64_t> filtered_ = 0;
  mutable std::atomic<uint64_t> fallbacks_ = 0;
  uint64_t created_at_ : 45;
  // Tells apart filters that are alike in all that is stored, such as a copy and its source.
  uint64_t serial_ : 16;
  uint64_t state_ : 2;
  uint64_t has_life_ : 1 = 0;
};

// Null unless the entry exists and holds a filter.
inline FilterValue* as_filter(const Entry* entry) {
  Value* value = entry != nullptr ? entry->value() : nullptr;
  return value != nullptr && value->type().family == kFilterFamily
             ? static_cast<FilterValue*>(value)
             : nullptr;
}

}  // namespace winnow
