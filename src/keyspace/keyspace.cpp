#include "keyspace/keyspace.h"

#include <algorithm>
#include <future>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/random.h"
#include "keyspace/key_access.h"
#include "winnow/prefetch.h"

namespace winnow {
namespace {

constexpr size_t kMaxBytesFreedInline = size_t{1} << 20U;

void destroy_entries(const NameTable& names) {
  names.for_each(0, NameTable::kTagCount, [](Entry& entry) { Entry::destroy(&entry); });
}

}  // namespace

Keyspace::Keyspace(const std::atomic<uint64_t>& max_memory_bytes, bool is_in_cluster)
    : budget_(max_memory_bytes), hash_seed_(random_word()), is_in_cluster_(is_in_cluster) {}

Keyspace::~Keyspace() {
  for (const Stripe& stripe : stripes_) destroy_entries(stripe.names);
}

Keyspace::Loan::Loan(Keyspace& keyspace, size_t bytes) : keyspace_(keyspace) {
  const std::scoped_lock lock(keyspace_.loans_mutex_);
  if (keyspace_.budget_.try_charge(bytes)) bytes_ = bytes;
  keyspace_.lent_bytes_ += bytes_;
}

Keyspace::Loan::~Loan() {
  const std::scoped_lock lock(keyspace_.loans_mutex_);
  keyspace_.budget_.release(bytes_);
  keyspace_.lent_bytes_ -= bytes_;
}

// Each pass is a tight loop, because a prefetch that misses the TLB holds up the instructions after
// it: only the prefetches close to it overlap with it.
void Keyspace::prefetch(std::span<const Lookup> lookups) {
  for (const Lookup& lookup : lookups) prefetch_slot(*lookup.key);

  // The locks keep the entries alive. They are only tried, so their order does not matter.
  std::array<const Entry*, kMaxLookups> entries;
  std::array<const Lookup*, kMaxLookups> found;
  size_t count = 0;
  for (const Lookup& lookup : lookups) {
    Stripe& stripe = stripes_[lookup.key->stripe];
    if (!stripe.lock.try_lock_shared()) continue;
    entries[count] = stripe.names.guess(lookup.key->tag);
    found[count++] = &lookup;
  }
  for (size_t i = 0; i < count; ++i) {
    if (entries[i] == nullptr) continue;
    // A small entry often straddles two lines.
    prefetch_line(entries[i]);
    prefetch_line(reinterpret_cast<const char*>(entries[i]) + 47);
  }
  const auto for_each_value = [&](auto use) {
    for (size_t i = 0; i < count; ++i) {
      if (!found[i]->items || entries[i] == nullptr) continue;
      if (const Value* value = entries[i]->value()) use(*value, *found[i]->items);
    }
  };
  for_each_value([](const Value& value, auto) { prefetch_line(&value); });
  for_each_value([](const Value& value, auto items) { value.prefetch(items); });
  for (size_t step = 0, unfinished = 1; std::exchange(unfinished, 0) != 0; ++step)
    for_each_value([&](const Value& value, auto items) {
      unfinished += value.prefetch_deeper(items, step) ? 1U : 0U;
    });
  for (size_t i = 0; i < count; ++i) stripes_[found[i]->key->stripe].lock.unlock_shared();
}

uint64_t Keyspace::shown_size() const {
  if (!is_in_cluster_) return size();
  const Ledger ledger = slots_.ledger();
  return ledger.is_of_shard() ? slots_.count(ledger.held) : size();
}

bool Keyspace::erase_slots(const SlotSet& slots) {
  constexpr uint64_t kKeysPerScan = 1024;
  if (is_in_cluster_ && slots_.count(slots) == 0) return true;
  KeyAccess keys(*this, kBeforeAllDeadlines);
  uint64_t cursor = 0;
  do {
    std::vector<std::string> names;
    cursor = *keys.scan(cursor, kKeysPerScan, [&](const Entry& entry) {
      if (slots[slot_of(entry.key())]) names.emplace_back(entry.key());
    });
    for (const std::string& name : names) {
      keys.lock(key(name), LockMode::kExclusive);
      if (journal_.is_mirroring()) return false;
      if (!slots_.shows(name)) keys.erase(key(name));
      keys.unlock();
    }
    std::this_thread::yield();
  } while (cursor != 0);
  return true;
}

void Keyspace::await_freeing() {
  const auto freed = std::make_shared<std::promise<void>>();
  reclaimer_.post([freed] { freed->set_value(); });
  freed->get_future().wait();
}

void Keyspace::unwatch(Key key, const WatchFlag& flag) {
  Stripe& stripe = stripes_[key.stripe];
  const std::scoped_lock lock(stripe.watchers_lock);
  Watchers& watchers = *stripe.watchers;
  const auto [first, last] = watchers.equal_range(key.name);
  watchers.erase(std::find_if(first, last, [&](auto& watcher) { return watcher.second == &flag; }));
  if (watchers.empty()) delete stripe.watchers.exchange(nullptr);
}

bool Keyspace::remove_expired(UnixMillis now, size_t max_steps) {
  // Bounds the wait of a command that needs the same stripe.
  constexpr size_t kMaxStepsPerLock = 64;
  for (uint32_t idle_stripes = 0; idle_stripes < kStripeCount;) {
    const uint32_t index = sweep_position_++ % kStripeCount;
    const ExpiryHeap& expiries = stripes_[index].expiries;
    KeyAccess keys(*this, kBeforeAllDeadlines, Patience::kGivesUp);
    if (!expiries.any_due(now) ||
        !keys.lock(Key{.name = {}, .stripe = index}, LockMode::kExclusive)) {
      ++idle_stripes;
      continue;
    }
    if (journal_.is_mirroring() || slots_.is_importing()) return false;
    idle_stripes = 0;
    for (size_t steps = 0; steps < kMaxStepsPerLock && expiries.any_due(now);) {
      if (max_steps == 0) return true;
      const size_t taken =
          keys.sweep(expiries.earliest(), now, std::min(max_steps, kMaxStepsPerLock));
      steps += taken;
      max_steps -= taken;
    }
  }
  return false;
}

void Keyspace::remove(Key key, Entry& entry) {
  Stripe& stripe = stripes_[key.stripe];
  const IndexChange change(*this, stripe);
  stripe.expiries.remove(entry);
  stripe.names.erase(key.tag, &entry);
  size_.fetch_sub(1, std::memory_order_relaxed);
  slots_.note_removed(key.slot);
  dispose(&entry);
}

void Keyspace::dispose(Entry* entry) {
  budget_.release(entry->memory_bytes());
  if (entry->copy_cost() <= kMaxBytesFreedInline) return Entry::destroy(entry);
  reclaimer_.post([entry] { Entry::destroy(entry); });
}

void Keyspace::dispose(Value* value) {
  const size_t bytes = value->memory_bytes();
  budget_.release(bytes);
  const auto destroy = [value] { delete value; };
  bytes <= kMaxBytesFreedInline ? destroy() : reclaimer_.post(destroy);
}

void Keyspace::clear() {
  if (size() == 0) return;
  const auto tables = std::make_shared<std::vector<NameTable>>(kStripeCount);
  for (uint32_t i = 0; i < kStripeCount; ++i) {
    if (stripes_[i].names.size() == 0) continue;
    stripes_[i].names.swap((*tables)[i]);
    stripes_[i].expiries.clear();
  }
  size_ = 0;
  slots_.note_cleared();
  expiring_ = 0;
  const std::scoped_lock lock(loans_mutex_);
  budget_.release(budget_.used() - lent_bytes_);
  reclaimer_.post([tables] {
    for (const NameTable& names : *tables) destroy_entries(names);
  });
}

}  // namespace winnow
