// One thread's hold on some keys: their locks, the time that decides what has expired, and every
// operation on them. Stripes are always locked in ascending order, so holders cannot deadlock.
//
// Reading a key needs its lock in either mode; changing it needs the exclusive mode. An Entry* is
// valid until its key is changed or unlocked.
//
// Every change is recorded here, and all that one hold changed reaches the journal as one unit.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyspace/keyspace.h"
#include "keyspace/records.h"

namespace winnow {

enum class LockMode : uint8_t { kShared, kExclusive };

// An event loop must not sleep on a lock: all of its clients would wait.
enum class Patience : uint8_t { kWaits, kGivesUp };

// As the time of a KeyAccess: no key has expired.
inline constexpr UnixMillis kBeforeAllDeadlines = INT64_MIN;

struct EntryDeleter {
  Keyspace* keyspace = nullptr;
  void operator()(Entry* entry) const { keyspace->dispose(entry); }
};
// Charged to the budget, but not yet in the keyspace. It must not outlive the locks.
using NewEntry = std::unique_ptr<Entry, EntryDeleter>;

class KeyAccess {
 public:
  using Visitor = std::function<void(const Entry&)>;

  KeyAccess(Keyspace& keyspace, UnixMillis now, Patience patience = Patience::kWaits)
      : keyspace_(keyspace), now_(now), patience_(patience) {}
  KeyAccess(const KeyAccess&) = delete;
  KeyAccess& operator=(const KeyAccess&) = delete;
  ~KeyAccess() { unlock(); }

  Key key(std::string_view name) const { return keyspace_.key(name); }
  UnixMillis now() const { return now_; }
  // For after a wait for the locks.
  void read_clock() { now_ = unix_millis(); }
  Keyspace& keyspace() { return keyspace_; }
  MemoryBudget& budget() { return keyspace_.budget(); }

  // One of these three, with nothing held. They give false, with nothing locked, only with
  // Patience::kGivesUp.
  bool lock(Key key, LockMode mode) {
    one_stripe_ = key.stripe;
    return acquire({&one_stripe_, 1}, mode);
  }
  // It also prefetches the keys.
  bool lock(std::span<const Key> keys, LockMode mode);
  bool lock_everything(LockMode mode = LockMode::kExclusive);
  void unlock() {
    commit();
    for (const uint32_t stripe : std::exchange(held_, {})) {
      RwLock& lock = keyspace_.stripes_[stripe].lock;
      is_exclusive() ? lock.unlock() : lock.unlock_shared();
    }
  }

  bool is_exclusive() const { return mode_ == LockMode::kExclusive; }
  bool holds(Key key) const { return std::ranges::binary_search(held_, key.stripe); }
  // Lets go and locks again, so the keys may have changed. It can give up as lock() can.
  bool relock_exclusive();
  // The same between the steps of long work, off the event loop. Whoever waits gets in first.
  void give_way();
  // How long it has waited for locks since the last call.
  int64_t take_waited_nanos() { return std::exchange(waited_nanos_, 0); }
  // For a command that is half done, and so cannot start again elsewhere.
  void never_give_up() { patience_ = Patience::kWaits; }

  // Null if the key is missing or has expired.
  Entry* find(Key key) const {
    const Stripe& stripe = stripe_of(key);
    Entry* entry = stripe.names.find(key.tag, key.name);
    return entry != nullptr && stripe.expiries.is_expired(*entry, now_) ? nullptr : entry;
  }
  Deadline deadline(Key key, const Entry& entry) const {
    return stripe_of(key).expiries.deadline(entry);
  }

  // False is a quick way to know that due_at() is not before now.
  bool any_due(Key key) const { return stripe_of(key).expiries.any_due(now_); }
  // Neither the key nor a part of its value has an earlier deadline.
  UnixMillis due_at(Key key, const Entry& entry) const {
    return stripe_of(key).expiries.due_at(entry);
  }
  // Has the sweep come to the entry at its value's first deadline.
  void schedule(Key key, Entry& entry);
  // Removes up to `most` parts that have expired by `now`, and gives their count.
  size_t remove_expired_parts(Key key, Entry& entry, UnixMillis now, size_t most);
  // The same for an entry that is due, or else removes all of it. Gives at least 1.
  size_t sweep(Entry& entry, UnixMillis now, size_t most);

  // Two steps, so that a command can secure all of its memory before it changes any key.
  Result<NewEntry> make_entry(Key key, std::string_view bytes);
  Result<NewEntry> make_entry(Key key, OwnedValue value);
  Result<NewEntry> make_entry(LooseEntry entry);
  // These replace whatever the key holds. The first records all of the entry, the second only the
  // header of a value that holds nothing yet, and the third that it is `source` as it now stands,
  // less any claim to stay up to date.
  Entry& install(Key key, NewEntry entry, Deadline deadline);
  Entry& install_blank(Key key, NewEntry entry, Deadline deadline);
  void install_copy(Key key, NewEntry entry, Key source);
  // Records that its type's derive() makes it from the sources as they now stand.
  void install_derived(Key key, NewEntry entry, Deadline deadline,
                       std::span<const std::string_view> sources, std::string_view recipe);

  // Puts an equal entry in the place of `entry`. That is no change to the key.
  void relocate(Key key, Entry& entry, LooseEntry equal);

  // Runs Value::reshape. If a snapshot awaits the entry, the log gets all of the result.
  Status reshape(Key key, Entry& entry, std::string_view recipe);
  // For a caller that has done in place what the recipe says.
  void note_reshape(Key key, Entry& entry, std::string_view recipe);

  // Reuses the key's memory where it can, so overwriting works at the memory limit.
  Status put_bytes(Key key, std::string_view bytes, Deadline deadline);
  Status append_bytes(Key key, Entry& entry, std::string_view bytes);
  void set_deadline(Key key, Entry& entry, Deadline deadline);
  // Moves `entry`, the one of `from`, with its deadline. The keys differ.
  Status rename(Key from, Entry& entry, Key to);
  bool erase(Key key);
  // These two come after lock_everything().
  void erase_everything();
  // For when writes may be lost. Gives how many values show it.
  uint64_t degrade_values(const std::function<bool(const Entry&)>& is_doubted);

  // It needs any stripe, exclusively, so that whoever locks everything sees it stand still.
  void set_ledger(const Ledger& ledger);
  // The journal gets `records` in the place of all that this hold has recorded.
  void restate(std::string_view records) noexcept;

  // For a command that changed a Value in place: note_write() once, and each change for
  // Value::apply_change if is_recording(). The shared lock is enough for changes that commute.
  bool is_recording() const { return keyspace_.journal_.is_recording(); }
  void record_change(Key key, const ValueType& type, std::string_view head, std::string_view rest) {
    record(key, [&](RecordWriter out) { out.change(type, head, rest); });
  }
  // Before a large change, so that a lack of memory refuses it.
  void make_room_to_record(size_t bytes) const;
  // Ends the unit before the locks are let go. Not inside a transaction.
  void commit() {
    if (unit_ != nullptr) keyspace_.journal_.commit(*std::exchange(unit_, nullptr));
  }
  void note_write(Key key) const {
    if (stripe_of(key).watchers.load(std::memory_order_relaxed) != nullptr) flag_watchers(key);
  }
  void watch(Key key, WatchFlag& flag);

  // Whether a snapshot under way has yet to finish the entry.
  bool awaits_snapshot(const Entry& entry) const { return entry.era() != keyspace_.era(); }
  // For work that is logged as an operation, and so needs an entry that no snapshot awaits. Gives a
  // hold that keeps the next snapshot from starting, or none if the work must wait.
  std::shared_lock<RwLock> hold_off_snapshots(const Entry& entry);

  // These walk the stripes and lock each in turn. The caller has locked nothing, or everything.

  // Visits about `count` keys and returns the next cursor; 0 starts and ends. A key that exists
  // throughout is visited exactly once. Empty if it gave up on a lock.
  std::optional<uint64_t> scan(uint64_t cursor, uint64_t count, const Visitor& visit) const;
  // In a cluster: visits the keys of one slot, until `visit` gives false.
  void for_each_in_slot(Slot slot, const std::function<bool(const Entry&)>& visit) const;
  // Visits the entries that hold a Value, about a hundred to each hold of a lock.
  void for_each_value(const Visitor& visit) const;

 private:
  using Stripe = Keyspace::Stripe;

  Stripe& stripe_of(Key key) const { return keyspace_.stripes_[key.stripe]; }
  bool acquire(std::span<const uint32_t> stripes, LockMode mode) {
    mode_ = mode;
    for (size_t i = 0; i < stripes.size(); ++i) {
      RwLock& lock = keyspace_.stripes_[stripes[i]].lock;
      if (!(is_exclusive() ? lock.try_lock() : lock.try_lock_shared()) && !wait_for(lock)) {
        held_ = stripes.first(i);
        unlock();
        return false;
      }
    }
    held_ = stripes;
    return true;
  }
  bool wait_for(RwLock& lock);
  template <class Read>
  bool read_stripe(uint32_t index, Read read) const;
  Result<NewEntry> allocate(Key key, size_t bytes_size, size_t credit_bytes = 0);
  Entry& place(Key key, NewEntry entry, Deadline deadline);
  void flag_watchers(Key key) const;

  static std::string& thread_unit();
  // A change that was made but not recorded would be acknowledged by its retry. So if memory runs
  // out here, the process ends, and starts again from the log.
  template <class Write>
  void record(Key key, Write write) noexcept {  // NOLINT(bugprone-exception-escape)
    if (!is_recording()) return;
    unit_ = &thread_unit();
    write(RecordWriter(*unit_, key.name));
  }

  Keyspace& keyspace_;
  UnixMillis now_;
  int64_t waited_nanos_ = 0;
  Patience patience_;
  LockMode mode_ = LockMode::kShared;
  // A view of one of the two below.
  std::span<const uint32_t> held_;
  uint32_t one_stripe_ = 0;
  std::vector<uint32_t> many_stripes_;
  // Null, or this thread's buffer with records in it.
  std::string* unit_ = nullptr;
};

}  // namespace winnow
