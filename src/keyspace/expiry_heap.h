// One stripe's keys that expire or have parts that do, in the order in which they are due. Each
// entry knows its place in the heap, so a key that never expires pays nothing and a changed
// deadline leaves no stale record.
#pragma once

#include <atomic>
#include <cstddef>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "keyspace/entry.h"

namespace winnow {

// A key lives through the millisecond of its deadline. Empty: it does not expire.
using Deadline = std::optional<UnixMillis>;

class ExpiryHeap {
 public:
  // Needs no lock.
  bool any_due(UnixMillis now) const { return earliest_.load(std::memory_order_relaxed) < now; }
  // Neither the key nor a part of it has an earlier deadline.
  UnixMillis due_at(const Entry& entry) const {
    return entry.expiry_position() == 0 ? kNever : heap_[entry.expiry_position() - 1].due_at;
  }

  bool is_expired(const Entry& entry, UnixMillis now) const {
    return any_due(now) && due_at(entry) < now &&
           (deadline(entry).value_or(now) < now || entry.value()->has_expired(now));
  }

  Deadline deadline(const Entry& entry) const {
    if (entry.expiry_position() == 0) return std::nullopt;
    const UnixMillis stored = heap_[entry.expiry_position() - 1].deadline;
    return stored == kNoDeadline ? Deadline() : stored;
  }

  Entry& earliest() const { return *heap_.front().entry; }
  // Of the keys that have a deadline of their own.
  size_t size() const { return with_deadline_; }
  size_t memory_bytes() const { return heap_.capacity() * sizeof(Item); }

  // It also asks the value for its first deadline.
  void set(Entry& entry, Deadline deadline) {
    const UnixMillis first = entry.value() != nullptr ? entry.value()->first_deadline() : kNever;
    deadline || first != kNever ? change(entry, deadline, first) : remove(entry);
  }
  void remove(Entry& entry) {
    if (entry.expiry_position() != 0) take_out(entry);
  }
  void replace(const Entry& entry, Entry& equal) {
    equal.set_expiry_position(entry.expiry_position());
    if (entry.expiry_position() != 0) heap_[entry.expiry_position() - 1].entry = &equal;
  }
  // Forgets every entry without touching it.
  void clear();

 private:
  // kNever is a deadline that a client can give.
  static constexpr UnixMillis kNoDeadline = INT64_MIN;

  struct Item {
    UnixMillis due_at;
    UnixMillis deadline;
    Entry* entry;
  };

  void change(Entry& entry, Deadline deadline, UnixMillis first_of_parts);
  void take_out(Entry& entry);
  void settle(size_t at, Item item);
  void put(size_t at, Item item);
  void note_earliest();

  std::vector<Item> heap_;
  std::atomic<UnixMillis> earliest_ = kNever;
  uint32_t with_deadline_ = 0;
};

}  // namespace winnow
