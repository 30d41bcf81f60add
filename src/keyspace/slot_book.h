// What a keyspace knows of slots: its ledger, and in a cluster how many keys each has. Thread-safe.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string_view>
#include <vector>

#include "keyspace/ledger.h"

namespace winnow {

class SlotBook {
 public:
  explicit SlotBook(bool is_counting) : counts_(is_counting ? kSlotCount : 0) {}

  Ledger ledger() const {
    const std::scoped_lock lock(mutex_);
    return ledger_;
  }
  // Then no walk starts and no key is swept, and records are replayed as a snapshot's are.
  bool is_importing() const { return is_importing_; }
  // False for a key that is on its way in or out. Whoever lists keys for users passes it over.
  bool shows(std::string_view name) const { return !is_of_shard_ || is_held_[slot_of(name)]; }

  bool is_counting() const { return !counts_.empty(); }
  // These two need that. They count keys that have expired but are not yet removed.
  uint64_t count(Slot slot) const { return counts_[slot].load(std::memory_order_relaxed); }
  uint64_t count(const SlotSet& slots) const {
    uint64_t sum = 0;
    for (Slot slot = 0; slot < kSlotCount; ++slot) sum += slots[slot] ? count(slot) : 0;
    return sum;
  }

  // Set before any key is used. It is called with a stripe locked.
  std::function<void(const Ledger&)> on_change = [](const Ledger&) {};

 private:
  friend class KeyAccess;
  friend class Keyspace;

  void set(const Ledger& ledger) {
    const std::scoped_lock lock(mutex_);
    ledger_ = ledger;
    for (Slot slot = 0; slot < kSlotCount; ++slot)
      is_held_[slot].store(ledger.held[slot], std::memory_order_relaxed);
    is_of_shard_ = ledger.is_of_shard();
    is_importing_ = ledger.phase == Ledger::Phase::kImporting;
    on_change(ledger);
  }
  void note_added(Slot slot) {
    if (is_counting()) counts_[slot].fetch_add(1, std::memory_order_relaxed);
  }
  void note_removed(Slot slot) {
    if (is_counting()) counts_[slot].fetch_sub(1, std::memory_order_relaxed);
  }
  void note_cleared() {
    for (auto& count : counts_) count.store(0, std::memory_order_relaxed);
  }

  std::vector<std::atomic<uint32_t>> counts_;
  std::atomic<bool> is_of_shard_ = false;
  std::atomic<bool> is_importing_ = false;
  std::vector<std::atomic<bool>> is_held_ = std::vector<std::atomic<bool>>(kSlotCount);
  mutable std::mutex mutex_;
  Ledger ledger_;
};

}  // namespace winnow
