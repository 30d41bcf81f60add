// The deadlines of one stripe's keys, earliest first. Each entry knows its place in the heap, so a
// key that never expires pays nothing and a changed deadline leaves no stale record.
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
  bool any_expired(UnixMillis now) const { return earliest_.load(std::memory_order_relaxed) < now; }

  bool is_expired(const Entry& entry, UnixMillis now) const {
    return any_expired(now) && deadline(entry).value_or(now) < now;
  }

  Deadline deadline(const Entry& entry) const {
    if (entry.expiry_position() == 0) return std::nullopt;
    return heap_[entry.expiry_position() - 1].deadline;
  }

  Entry& earliest() const { return *heap_.front().entry; }
  size_t size() const { return heap_.size(); }
  size_t memory_bytes() const { return heap_.capacity() * sizeof(Item); }

  void set(Entry& entry, Deadline deadline) {
    if (deadline || entry.expiry_position() != 0) change(entry, deadline);
  }
  // Forgets every entry without touching it.
  void clear();

 private:
  struct Item {
    UnixMillis deadline;
    Entry* entry;
  };

  void change(Entry& entry, Deadline deadline);
  void settle(size_t at, Item item);
  void put(size_t at, Item item);

  std::vector<Item> heap_;
  std::atomic<UnixMillis> earliest_ = INT64_MAX;
};

}  // namespace winnow
