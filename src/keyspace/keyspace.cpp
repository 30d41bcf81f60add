#include "keyspace/keyspace.h"

#include <mutex>
#include <random>
#include <shared_mutex>
#include <vector>

#include "base/xxh3.h"

namespace winnow {
namespace {

uint64_t random_seed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

void destroy_entries(const NameTable& names) {
  names.for_each(0, NameTable::kTagCount, [](Entry& entry) { Entry::destroy(&entry); });
}

}  // namespace

Keyspace::Keyspace(const std::atomic<uint64_t>& max_memory_bytes)
    : budget_(max_memory_bytes), hash_seed_(random_seed()) {}

Keyspace::~Keyspace() {
  for (const Stripe& stripe : stripes_) destroy_entries(stripe.names);
}

Key Keyspace::key(std::string_view name) const {
  const uint64_t hash = xxh3_64(name, hash_seed_);
  return {.name = name,
          .stripe = static_cast<uint32_t>(hash % kStripeCount),
          .tag = static_cast<NameTable::Tag>(hash >> 48U)};
}

template <class Use>
void Keyspace::peek(Key key, Use use) {
  Stripe& stripe = stripes_[key.stripe];
  const std::shared_lock lock(stripe.lock, std::try_to_lock);
  if (!lock) return;
  if (const Entry* entry = stripe.names.guess(key.tag)) use(*entry);
}

void Keyspace::prefetch_entry(Key key) {
  peek(key, [](const Entry& entry) {
    // A small entry often straddles two lines.
    __builtin_prefetch(&entry);
    __builtin_prefetch(reinterpret_cast<const char*>(&entry) + 47);
  });
}

void Keyspace::prefetch_value(Key key) {
  peek(key, [](const Entry& entry) { __builtin_prefetch(entry.value()); });
}

void Keyspace::prefetch_items(Key key, std::span<const std::string_view> items) {
  peek(key, [items](const Entry& entry) {
    if (const Value* value = entry.value()) value->prefetch(items);
  });
}

bool Keyspace::remove_expired(UnixMillis now, size_t max_keys) {
  // Bounds the wait of a command that needs the same stripe.
  constexpr size_t kMaxKeysPerLock = 64;
  for (uint32_t idle_stripes = 0; idle_stripes < kStripeCount && expiring() != 0;) {
    Stripe& stripe = stripes_[sweep_position_++ % kStripeCount];
    if (!stripe.expiries.any_expired(now) || !stripe.lock.lock_if_soon()) {
      ++idle_stripes;
      continue;
    }
    idle_stripes = 0;
    const std::scoped_lock lock(std::adopt_lock, stripe.lock);
    for (size_t n = 0; n < kMaxKeysPerLock && stripe.expiries.any_expired(now); ++n) {
      if (max_keys-- == 0) return true;
      Entry& entry = stripe.expiries.earliest();
      remove(key(entry.key()), entry);
      expired_total_.fetch_add(1, std::memory_order_relaxed);
    }
  }
  return false;
}

void Keyspace::remove(Key key, Entry& entry) {
  Stripe& stripe = stripes_[key.stripe];
  const IndexChange change(*this, stripe);
  stripe.expiries.set(entry, std::nullopt);
  stripe.names.erase(key.tag, &entry);
  size_.fetch_sub(1, std::memory_order_relaxed);
  dispose(&entry);
}

void Keyspace::dispose(Entry* entry) {
  constexpr size_t kMaxBytesFreedInline = size_t{1} << 20U;
  const size_t bytes = entry->memory_bytes();
  budget_.release(bytes);
  if (bytes <= kMaxBytesFreedInline) return Entry::destroy(entry);
  reclaimer_.post([entry] { Entry::destroy(entry); });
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
  expiring_ = 0;
  budget_.release(budget_.used());
  reclaimer_.post([tables] {
    for (const NameTable& names : *tables) destroy_entries(names);
  });
}

}  // namespace winnow
