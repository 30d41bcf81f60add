// Every key of the server, split by name hash into stripes that each have their own lock.
// Commands reach the keys through a KeyAccess, which holds the locks.
//
// But for a Loan, the budget is charged and refunded only under a stripe's lock. A removed key is
// refunded at once; if it is large, its memory is freed in the background.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/atomic_bits.h"
#include "base/background.h"
#include "base/memory_budget.h"
#include "base/rw_lock.h"
#include "base/xxh3.h"
#include "keyspace/expiry_heap.h"
#include "keyspace/followed_keys.h"
#include "keyspace/issued_numbers.h"
#include "keyspace/journal.h"
#include "keyspace/name_table.h"
#include "keyspace/slot_book.h"
#include "keyspace/walk_veto.h"

namespace winnow {

// A name with its hash. It does not own the name.
struct Key {
  std::string_view name;
  uint32_t stripe = 0;
  uint16_t tag = 0;
  // 0 outside a cluster.
  Slot slot = 0;
};

// Set when a watched key is written.
using WatchFlag = std::atomic<bool>;

class Keyspace {
 public:
  // Enough that a hot key rarely shares its lock, and that resizing one table of a
  // 100-million-key server takes under a millisecond.
  static constexpr uint32_t kStripeCount = 1024;

  // In a cluster a slot's keys lie in so many stripes in a row. With one, the keys of a single hash
  // tag would share one lock and one table.
  static constexpr uint32_t kStripesPerSlot = 16;
  static constexpr uint32_t first_stripe_of(Slot slot) {
    return slot * kStripesPerSlot % kStripeCount;
  }

  explicit Keyspace(const std::atomic<uint64_t>& max_memory_bytes, bool is_in_cluster = false);
  Keyspace(const Keyspace&) = delete;
  Keyspace& operator=(const Keyspace&) = delete;
  ~Keyspace();

  Key key(std::string_view name) const {
    const uint64_t hash = xxh3_64(name, hash_seed_);
    Key key{.name = name,
            .stripe = static_cast<uint32_t>(hash % kStripeCount),
            .tag = static_cast<uint16_t>(hash >> 48U)};
    if (is_in_cluster_) {
      key.slot = slot_of(name);
      key.stripe = first_stripe_of(key.slot) + (key.stripe % kStripesPerSlot);
    }
    return key;
  }
  MemoryBudget& budget() { return budget_; }
  Journal& journal() { return journal_; }
  SlotBook& slots() { return slots_; }

  // Holds a part of the budget for a value that is built with no lock held.
  class Loan {
   public:
    Loan(Keyspace& keyspace, size_t bytes);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();
    bool is_granted() const { return bytes_ != 0; }

   private:
    Keyspace& keyspace_;
    size_t bytes_ = 0;
  };

  // A new entry gets the present era. A snapshot starts the other one, with every stripe locked,
  // and then brings each entry over as it saves it.
  bool era() const { return era_; }
  void start_era(const SlotSet& saved_slots) {
    era_ = !era_;
    saved_slots_ = saved_slots;
  }
  // Held exclusively to start an era, before the stripes. Others only ever try it.
  RwLock& era_lock() { return era_lock_; }
  FollowedKeys& followed_keys() { return followed_keys_; }
  WalkVeto& walk_veto() { return walk_veto_; }
  IssuedNumbers& issued_numbers() { return issued_numbers_; }

  // These count keys that have expired but are not yet removed.
  uint64_t size() const { return size_.load(std::memory_order_relaxed); }
  // Those of the slots that it holds.
  uint64_t shown_size() const;
  uint64_t expiring() const { return expiring_.load(std::memory_order_relaxed); }

  uint64_t expired_total() const { return expired_total_.load(std::memory_order_relaxed); }
  uint64_t expired_parts_total() const {
    return expired_parts_total_.load(std::memory_order_relaxed);
  }
  void reset_expired_total() { expired_total_ = expired_parts_total_ = 0; }

  // Removes up to `max_steps` expired keys and parts of keys, and passes over busy stripes. Returns
  // whether more may be left. A replica leaves that to its primary, and an import to its source.
  bool remove_expired(UnixMillis now, size_t max_steps);

  // Removes the keys of these slots, a few at a time, but for those that the ledger holds. False if
  // the journal has begun to mirror.
  bool erase_slots(const SlotSet& slots);

  // Returns when what was removed before this call is freed.
  void await_freeing();

  // Ends a KeyAccess::watch. It needs no lock.
  void unwatch(Key key, const WatchFlag& flag);

  // Starts loading what the next commands of a pipeline will read, so that their cache misses
  // overlap. It never blocks, and the caller holds no lock.
  struct Lookup {
    const Key* key;
    // For Value::prefetch. None if the handler has so many that it overlaps their misses itself.
    std::optional<std::span<const std::string_view>> items;
  };
  static constexpr size_t kMaxLookups = 64;
  void prefetch(std::span<const Lookup> lookups);

 private:
  friend class KeyAccess;
  friend struct EntryDeleter;

  using Watchers = std::multimap<std::string, WatchFlag*, std::less<>>;

  struct alignas(kCacheLineBytes) Stripe {
    RwLock lock;
    // Guards `watchers` alone, so that ending a watch never waits for a long command.
    RwLock watchers_lock;
    NameTable names;
    ExpiryHeap expiries;
    // Owned. Null while no key of the stripe is watched.
    std::atomic<Watchers*> watchers = nullptr;

    size_t index_bytes() const { return names.memory_bytes() + expiries.memory_bytes(); }
  };

  // Brings the budget and the count of expiring keys in line with what happens to a stripe's table
  // and heap during its lifetime. A negative difference wraps, which makes the addition subtract.
  class IndexChange {
   public:
    IndexChange(Keyspace& keyspace, const Stripe& stripe)
        : keyspace_(keyspace),
          stripe_(stripe),
          bytes_(stripe.index_bytes()),
          expiring_(stripe.expiries.size()) {}
    IndexChange(const IndexChange&) = delete;
    IndexChange& operator=(const IndexChange&) = delete;
    ~IndexChange() {
      if (const size_t more = stripe_.index_bytes() - bytes_) keyspace_.budget_.charge(more);
      if (const size_t more = stripe_.expiries.size() - expiring_) keyspace_.expiring_ += more;
    }

   private:
    Keyspace& keyspace_;
    const Stripe& stripe_;
    size_t bytes_;
    size_t expiring_;
  };

  void prefetch_slot(Key key) const { stripes_[key.stripe].names.prefetch_slot(key.tag); }
  // These need the stripe's exclusive lock; clear(), every stripe's.
  void remove(Key key, Entry& entry);
  void dispose(Entry* entry);
  void dispose(Value* value);
  void clear();

  std::array<Stripe, kStripeCount> stripes_;
  MemoryBudget budget_;
  Journal journal_;
  alignas(kCacheLineBytes) std::atomic<uint64_t> size_ = 0;
  std::atomic<uint64_t> expiring_ = 0;
  std::atomic<uint64_t> expired_total_ = 0;
  std::atomic<uint64_t> expired_parts_total_ = 0;
  // The stripes that a scan must lock. A removal leaves the bit, since it is not yet committed.
  alignas(kCacheLineBytes) AtomicBits<kStripeCount> occupied_;
  // Random, so that a client cannot choose names that collide.
  alignas(kCacheLineBytes) uint64_t hash_seed_;
  bool is_in_cluster_;
  bool era_ = false;
  SlotBook slots_{is_in_cluster_};
  SlotSet saved_slots_;
  alignas(kCacheLineBytes) FollowedKeys followed_keys_;
  WalkVeto walk_veto_;
  IssuedNumbers issued_numbers_;
  RwLock era_lock_;
  std::mutex loans_mutex_;
  size_t lent_bytes_ = 0;
  // Where remove_expired() goes on. Only one thread calls it.
  uint32_t sweep_position_ = 0;
  Background reclaimer_{1};
};

}  // namespace winnow
