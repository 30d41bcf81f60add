// What a type gives the rest of the server. Nothing outside types/ knows more of a value than this.
//
// Threads: const members run under the key's shared lock, the others under its exclusive lock or
// before the value is installed. A type that also changes under the shared lock guards that itself.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/byte_codec.h"
#include "base/clock.h"
#include "base/memory_budget.h"
#include "winnow/result.h"

namespace winnow {

class Value;

// How many there are of 1, of 2, and so on. The last count takes all that are larger.
struct Histogram {
  static constexpr size_t kMaxSize = 8;

  std::span<const uint64_t> counts() const { return std::span(all).first(size); }

  std::array<uint64_t, kMaxSize> all = {};
  size_t size = 0;
};

// One figure of STATS. The views must outlive it.
struct Stat {
  std::string_view name;
  std::variant<uint64_t, double, std::string_view, Histogram> value;
};
using Stats = std::vector<Stat>;

inline Error bad_data() { return {"received bad data"}; }

// While a value exists, memory_bytes() of the budget are charged for it.
struct ValueDeleter {
  MemoryBudget* budget = nullptr;
  void operator()(Value* value) const;
};
using OwnedValue = std::unique_ptr<Value, ValueDeleter>;

struct ValueType {
  // In STATS and in stored data.
  std::string_view name;
  // In the log and in snapshots. Never used for another type.
  uint8_t id;
  // TYPE's reply.
  std::string_view redis_name;
  // Picks the metric series that the value's figures feed.
  std::string_view family;
  // Of the bytes that the type saves.
  uint8_t format_version;
  // Makes a value from what save_header() wrote. Its pieces follow.
  Result<OwnedValue> (*load_header)(ByteReader& in, MemoryBudget& budget);
  // What a repair puts in the place of a lost value. Null where a missing key does no more harm.
  Result<OwnedValue> (*make_stand_in)(MemoryBudget& budget);
  // Makes again what KeyAccess::install_derived got, from at least one source of this type.
  Result<OwnedValue> (*derive)(ByteReader& recipe, std::span<const Value* const> sources,
                               MemoryBudget& budget) = nullptr;
};
using ValueTypes = std::span<const ValueType* const>;

class Value {
 public:
  // A position in a value's pieces. Every value starts at kFirstPiece.
  using Cursor = uint64_t;
  static constexpr Cursor kNoMorePieces = 0;
  static constexpr Cursor kFirstPiece = 1;
  // Goes with a cursor, for a value whose positions are keys. It starts empty.
  using Bookmark = std::string;
  // Bounds how long saving holds a lock, and how much memory it needs. A piece may be longer by one
  // entry that a client wrote.
  static constexpr size_t kMaxPieceBytes = size_t{1} << 20U;

  Value() = default;
  Value(const Value&) = delete;
  Value& operator=(const Value&) = delete;
  virtual ~Value() = default;

  virtual const ValueType& type() const = 0;
  virtual size_t memory_bytes() const = 0;
  virtual void add_stats(Stats& stats) const = 0;
  // Whether writing so many items may touch much memory for the first time. Each huge page takes
  // the kernel 0.1 ms or more, so such a write leaves the event loop.
  virtual bool is_slow_to_write(size_t /*items*/) const { return false; }
  // The work for one item, where a usual one is 1.
  virtual size_t item_cost() const { return 1; }
  // The work to copy or check one byte, where that of an array is 1.
  virtual size_t byte_cost() const { return 1; }
  static constexpr size_t kMaxByteCost = 32;
  // A hint that a command comes soon, on these items if it names any.
  virtual void prefetch(std::span<const std::string_view> /*items*/) const {}
  // The same for what lies behind pointers, a step at a time from 0. Gives whether there is more.
  virtual bool prefetch_deeper(std::span<const std::string_view> /*items*/, size_t /*step*/) const {
    return false;
  }
  // For a value that is a string in Redis: sets `out` to what GET gives. False for any other.
  virtual bool write_as_string(std::string& /*out*/) const { return false; }

  // Checks the invariants of a bounded part, and gives the next part's cursor. The value may have
  // changed since the last part, or be another of its type.
  virtual Result<Cursor> validate_part(Cursor cursor, Bookmark& bookmark) const = 0;

  // For a value whose parts expire one by one. A command that makes the first deadline earlier
  // calls KeyAccess::schedule.
  virtual UnixMillis first_deadline() const { return kNever; }
  // Whether all parts have, so that the key counts as missing.
  virtual bool has_expired(UnixMillis /*now*/) const { return false; }
  // Removes up to `most` expired parts, writes that as a change, and gives their count.
  virtual size_t remove_expired(UnixMillis /*now*/, size_t /*most*/, MemoryBudget& /*budget*/,
                                ByteWriter& /*change*/) {
    return 0;
  }

  // A value is saved as a header and one or more pieces. The key's lock may be released between
  // them: the result must load, and be exact once the changes since the header are applied to it.
  virtual void save_header(ByteWriter& out) const = 0;
  // Returns the next piece's cursor. A cursor may come from a client.
  virtual Result<Cursor> save_piece(Cursor cursor, Bookmark& bookmark, ByteWriter& out) const = 0;
  // Pieces come in order and may come from a client. One that is refused changes nothing. Gives
  // whether it was the last.
  virtual Result<bool> load_piece(ByteReader& in, MemoryBudget& budget) = 0;
  // In place of the pieces, for a value that held nothing when its header was saved.
  virtual void skip_pieces() = 0;
  virtual bool is_loading() const = 0;

  // For a type that has a quicker way to a copy than its pieces. Null if it has none.
  virtual Result<OwnedValue> clone(MemoryBudget& /*budget*/) const { return OwnedValue(); }
  // This copy is to take the original's place, and takes over what is not stored. False if it
  // cannot.
  virtual bool inherit(const Value& /*original*/, MemoryBudget& /*budget*/) { return true; }
  // For a value that is many small allocations: makes a bounded part of them anew, with the same
  // sizes. The cursor is as in validate_part(), but the value may be another of any type.
  virtual Cursor renew_part(Cursor /*cursor*/, Bookmark& /*bookmark*/) { return kNoMorePieces; }

  // Applies what a command gave to KeyAccess::record_change. Changes come in their order, but some
  // pieces may hold them, and later ones, already. So a change states results. It may come from a
  // client.
  virtual Status apply_change(ByteReader& in, MemoryBudget& budget) = 0;
  // A change to the parts that the value has, which is only ever replayed over the value exactly as
  // it was. One that is refused changes nothing. The budget is still charged for both results.
  struct Reshaped {
    // It takes the place of this value, and may be of another type.
    OwnedValue successor = {};
    OwnedValue dropped = {};
  };
  virtual Result<Reshaped> reshape(ByteReader& /*recipe*/, MemoryBudget& /*budget*/) {
    return bad_data();
  }
  // The value lacks later writes, as a copy or a backup does. It takes back any claim that it is up
  // to date, and gives whether it had made one.
  virtual bool disclaim(MemoryBudget& /*budget*/) { return false; }
  // Some pieces or changes may be lost for good. Gives whether queries now show that.
  virtual bool degrade() = 0;
};

inline void ValueDeleter::operator()(Value* value) const {
  budget->release(value->memory_bytes());
  delete value;
}

}  // namespace winnow
