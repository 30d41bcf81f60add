#include "keyspace/key_access.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <mutex>
#include <numeric>
#include <shared_mutex>
#include <thread>
#include <utility>

#include "keyspace/degrade.h"
#include "winnow/prefetch.h"

namespace winnow {

bool KeyAccess::lock(std::span<const Key> keys, LockMode mode) {
  // A bit for each stripe sorts them and drops the repeats.
  std::array<uint64_t, Keyspace::kStripeCount / 64> wanted{};
  for (const Key& key : keys) {
    wanted[key.stripe / 64] |= uint64_t{1} << (key.stripe % 64);
    keyspace_.prefetch_slot(key);
  }
  many_stripes_.clear();
  many_stripes_.reserve(std::min<size_t>(keys.size(), Keyspace::kStripeCount));
  for (uint32_t word = 0; word < wanted.size(); ++word) {
    for (uint64_t bits = wanted[word]; bits != 0; bits &= bits - 1) {
      many_stripes_.push_back((word * 64) + static_cast<uint32_t>(std::countr_zero(bits)));
    }
  }
  if (!acquire(many_stripes_, mode)) return false;
  for (const Key& key : keys) prefetch_line(stripe_of(key).names.guess(key.tag));
  return true;
}

bool KeyAccess::lock_everything(LockMode mode) {
  many_stripes_.resize(Keyspace::kStripeCount);
  std::ranges::iota(many_stripes_, 0U);
  return acquire(many_stripes_, mode);
}

bool KeyAccess::wait_for(RwLock& lock) {
  const int64_t start = steady_nanos();
  bool is_locked = true;
  if (patience_ == Patience::kWaits) {
    is_exclusive() ? lock.lock() : lock.lock_shared();
  } else {
    is_locked = is_exclusive() ? lock.lock_if_soon() : lock.lock_shared_if_soon();
  }
  waited_nanos_ += steady_nanos() - start;
  return is_locked;
}

bool KeyAccess::relock_exclusive() {
  const std::span<const uint32_t> stripes = held_;
  unlock();
  return acquire(stripes, LockMode::kExclusive);
}

void KeyAccess::give_way() {
  constexpr std::chrono::microseconds kTimeToWake{100};
  const std::span<const uint32_t> stripes = held_;
  unlock();
  std::this_thread::sleep_for(kTimeToWake);
  acquire(stripes, LockMode::kExclusive);
  read_clock();
}

std::string& KeyAccess::thread_unit() {
  thread_local std::string unit;
  return unit;
}

void KeyAccess::make_room_to_record(size_t bytes) const {
  if (bytes > Value::kMaxPieceBytes && is_recording()) {
    thread_unit().reserve(thread_unit().size() + bytes + (bytes / 64));
  }
}

// `credit_bytes` are about to be refunded, so only the rest must fit the limit.
Result<NewEntry> KeyAccess::allocate(Key key, size_t bytes_size, size_t credit_bytes) {
  const size_t size = Entry::allocation_size(key.name.size(), bytes_size);
  Entry* entry = nullptr;
  const auto allocate_entry = [&] { entry = Entry::allocate(key.name, bytes_size); };
  if (size <= credit_bytes) {
    allocate_entry();
  } else if (const Status spent = budget().spend(size - credit_bytes, allocate_entry); !spent) {
    return spent.error();
  }
  if (credit_bytes != 0) budget().charge(std::min(size, credit_bytes));
  entry->set_era(keyspace_.era());
  return NewEntry(entry, {&keyspace_});
}

Result<NewEntry> KeyAccess::make_entry(Key key, std::string_view bytes) {
  auto entry = allocate(key, bytes.size());
  if (entry) (*entry)->write_bytes(0, bytes);
  return entry;
}

Result<NewEntry> KeyAccess::make_entry(Key key, OwnedValue value) {
  auto entry = allocate(key, 0);
  if (entry) (*entry)->hold(value.release());
  return entry;
}

Result<NewEntry> KeyAccess::make_entry(LooseEntry entry) {
  if (!budget().try_charge(entry->memory_bytes())) return MemoryBudget::refusal();
  entry->set_era(keyspace_.era());
  return NewEntry(entry.release(), {&keyspace_});
}

Entry& KeyAccess::install(Key key, NewEntry entry, Deadline deadline) {
  make_room_to_record(entry->memory_bytes());
  Entry& installed = place(key, std::move(entry), deadline);
  record(key, [&](RecordWriter out) { out.entry(deadline, installed); });
  return installed;
}

Entry& KeyAccess::install_blank(Key key, NewEntry entry, Deadline deadline) {
  Entry& installed = place(key, std::move(entry), deadline);
  const Value& value = *installed.value();
  const RecordKind kind = value.is_loading() ? RecordKind::kBegin : RecordKind::kCreate;
  record(key, [&](RecordWriter out) { out.header(kind, deadline, value); });
  return installed;
}

void KeyAccess::install_copy(Key key, NewEntry entry, Key source) {
  const Entry& original = *find(source);
  if (Value* value = entry->value()) value->disclaim(budget());
  // The snapshot will hold a later state of the source, or none, so replay could not copy it.
  if (awaits_snapshot(original)) {
    install(key, std::move(entry), deadline(source, original));
    return;
  }
  place(key, std::move(entry), deadline(source, original));
  record(source, [&](RecordWriter out) { out.plain(RecordKind::kCopy, key.name); });
}

void KeyAccess::install_derived(Key key, NewEntry entry, Deadline deadline,
                                std::span<const std::string_view> sources,
                                std::string_view recipe) {
  if (std::ranges::any_of(sources,
                          [&](auto name) { return awaits_snapshot(*find(this->key(name))); })) {
    install(key, std::move(entry), deadline);
    return;
  }
  const ValueType& type = place(key, std::move(entry), deadline).value()->type();
  record(key, [&](RecordWriter out) { out.derivation(type, deadline, sources, recipe); });
}

void KeyAccess::relocate(Key key, Entry& entry, LooseEntry equal) {
  assert(is_exclusive());
  Stripe& stripe = stripe_of(key);
  equal->set_era(entry.era());
  stripe.expiries.replace(entry, *equal);
  stripe.names.replace(key.tag, &entry, equal.get());
  budget().charge(equal.release()->memory_bytes() - entry.memory_bytes());
  Entry::destroy(&entry);
}

Status KeyAccess::reshape(Key key, Entry& entry, std::string_view recipe) {
  assert(is_exclusive());
  ByteReader in(recipe);
  auto reshaped = entry.value()->reshape(in, budget());
  if (!reshaped) return reshaped.error();
  if (reshaped->successor) {
    keyspace_.dispose(entry.take_value());
    entry.hold(reshaped->successor.release());
  }
  if (reshaped->dropped) keyspace_.dispose(reshaped->dropped.release());
  note_reshape(key, entry, recipe);
  return {};
}

void KeyAccess::note_reshape(Key key, Entry& entry, std::string_view recipe) {
  note_write(key);
  if (!awaits_snapshot(entry))
    return record(key, [&](RecordWriter out) { out.plain(RecordKind::kReshape, recipe); });
  entry.set_era(keyspace_.era());
  record(key, [&](RecordWriter out) { out.entry(deadline(key, entry), entry); });
}

std::shared_lock<RwLock> KeyAccess::hold_off_snapshots(const Entry& entry) {
  assert(is_exclusive());
  // A walk over other slots would do no more than this.
  if (!keyspace_.saved_slots_[slot_of(entry.key())]) entry.set_era(keyspace_.era());
  if (!awaits_snapshot(entry)) return {keyspace_.era_lock(), std::try_to_lock};
  keyspace_.followed_keys().follow(entry.key());
  return {};
}

Entry& KeyAccess::place(Key key, NewEntry entry, Deadline deadline) {
  assert(is_exclusive());
  Stripe& stripe = stripe_of(key);
  const Keyspace::IndexChange change(keyspace_, stripe);
  if (Entry* old_entry = stripe.names.find(key.tag, key.name)) {
    stripe.expiries.remove(*old_entry);
    stripe.names.replace(key.tag, old_entry, entry.get());
    keyspace_.dispose(old_entry);
  } else {
    stripe.names.insert(key.tag, entry.get());
    if (stripe.names.size() == 1) keyspace_.occupied_.set(key.stripe);
    keyspace_.size_.fetch_add(1, std::memory_order_relaxed);
    keyspace_.slots_.note_added(key.slot);
  }
  Entry& installed = *entry.release();
  stripe.expiries.set(installed, deadline);
  note_write(key);
  return installed;
}

Status KeyAccess::put_bytes(Key key, std::string_view bytes, Deadline deadline) {
  Entry* old_entry = stripe_of(key).names.find(key.tag, key.name);
  if (old_entry != nullptr && old_entry->value() == nullptr && old_entry->fits(bytes.size())) {
    make_room_to_record(bytes.size());
    const Keyspace::IndexChange change(keyspace_, stripe_of(key));
    stripe_of(key).expiries.set(*old_entry, deadline);
    old_entry->write_bytes(0, bytes);
    old_entry->set_era(keyspace_.era());
    note_write(key);
    record(key, [&](RecordWriter out) { out.string(deadline, bytes); });
    return {};
  }
  auto entry = allocate(key, bytes.size(), old_entry != nullptr ? old_entry->memory_bytes() : 0);
  if (!entry) return entry.error();
  (*entry)->write_bytes(0, bytes);
  install(key, std::move(*entry), deadline);
  return {};
}

// Size classes grow geometrically, so repeated appends copy a linear total.
Status KeyAccess::append_bytes(Key key, Entry& entry, std::string_view bytes) {
  const size_t old_size = entry.bytes().size();
  make_room_to_record(bytes.size());
  if (entry.fits(old_size + bytes.size())) {
    entry.write_bytes(old_size, bytes);
    note_write(key);
  } else {
    auto grown = allocate(key, old_size + bytes.size(), entry.allocation_size());
    if (!grown) return grown.error();
    (*grown)->write_bytes(0, entry.bytes());
    (*grown)->write_bytes(old_size, bytes);
    (*grown)->set_era(entry.era());
    place(key, std::move(*grown), deadline(key, entry));
  }
  record(key, [&](RecordWriter out) { out.append(old_size, bytes); });
  return {};
}

void KeyAccess::set_deadline(Key key, Entry& entry, Deadline deadline) {
  assert(is_exclusive());
  const Keyspace::IndexChange change(keyspace_, stripe_of(key));
  stripe_of(key).expiries.set(entry, deadline);
  note_write(key);
  record(key, [&](RecordWriter out) { out.deadline(deadline); });
}

void KeyAccess::schedule(Key key, Entry& entry) {
  assert(is_exclusive());
  const Keyspace::IndexChange change(keyspace_, stripe_of(key));
  stripe_of(key).expiries.set(entry, deadline(key, entry));
}

size_t KeyAccess::remove_expired_parts(Key key, Entry& entry, UnixMillis now, size_t most) {
  std::string change;
  ByteWriter out(change);
  const size_t removed = entry.value()->remove_expired(now, most, budget(), out);
  schedule(key, entry);
  if (removed == 0) return 0;
  keyspace_.expired_parts_total_.fetch_add(removed, std::memory_order_relaxed);
  note_write(key);
  record_change(key, entry.value()->type(), change, {});
  return removed;
}

size_t KeyAccess::sweep(Entry& entry, UnixMillis now, size_t most) {
  const Key due = key(entry.key());
  if (!stripe_of(due).expiries.is_expired(entry, now))
    return std::max<size_t>(remove_expired_parts(due, entry, now, most), 1);
  record(due, [](RecordWriter out) { out.plain(RecordKind::kErase); });
  keyspace_.remove(due, entry);
  keyspace_.expired_total_.fetch_add(1, std::memory_order_relaxed);
  return 1;
}

Status KeyAccess::rename(Key from, Entry& entry, Key to) {
  auto moved = allocate(to, entry.bytes().size(), entry.allocation_size());
  if (!moved) return moved.error();
  if (entry.value() != nullptr) {
    (*moved)->hold(entry.take_value());
  } else {
    (*moved)->write_bytes(0, entry.bytes());
  }
  (*moved)->set_era(entry.era());
  if (awaits_snapshot(entry)) keyspace_.followed_keys().note_rename(from.name, to.name);
  place(to, std::move(*moved), deadline(from, entry));
  note_write(from);
  keyspace_.remove(from, entry);
  record(from, [&](RecordWriter out) { out.plain(RecordKind::kRename, to.name); });
  return {};
}

bool KeyAccess::erase(Key key) {
  assert(is_exclusive());
  Entry* entry = find(key);
  if (entry == nullptr) return false;
  note_write(key);
  keyspace_.remove(key, *entry);
  record(key, [](RecordWriter out) { out.plain(RecordKind::kErase); });
  return true;
}

void KeyAccess::erase_everything() {
  assert(held_.size() == Keyspace::kStripeCount);
  for (Stripe& stripe : keyspace_.stripes_) {
    if (stripe.watchers == nullptr) continue;
    const std::shared_lock lock(stripe.watchers_lock);
    if (stripe.watchers == nullptr) continue;
    for (const auto& [name, flag] : *stripe.watchers) {
      if (find(key(name)) != nullptr) *flag = true;
    }
  }
  keyspace_.clear();
  record({}, [](RecordWriter out) { out.plain(RecordKind::kEraseAll); });
}

uint64_t KeyAccess::degrade_values(const std::function<bool(const Entry&)>& is_doubted) {
  assert(held_.size() == Keyspace::kStripeCount && is_exclusive());
  uint64_t count = 0;
  for_each_value([&](const Entry& entry) {
    if (!is_doubted(entry) || !degrade_value(*entry.value(), budget())) return;
    ++count;
    const Key degraded = key(entry.key());
    note_write(degraded);
    record(degraded, [](RecordWriter out) { out.plain(RecordKind::kDegrade); });
  });
  return count;
}

void KeyAccess::set_ledger(const Ledger& ledger) {
  assert(!held_.empty() && is_exclusive());
  keyspace_.slots_.set(ledger);
  record({}, [&](RecordWriter out) { out.plain(RecordKind::kLedger, ledger.save()); });
}

void KeyAccess::restate(std::string_view records) noexcept {  // NOLINT(bugprone-exception-escape)
  if (is_recording()) unit_ = &thread_unit().assign(records);
}

void KeyAccess::flag_watchers(Key key) const {
  Stripe& stripe = stripe_of(key);
  const std::shared_lock lock(stripe.watchers_lock);
  if (stripe.watchers == nullptr) return;
  const auto [first, last] = stripe.watchers.load()->equal_range(key.name);
  for (auto watcher = first; watcher != last; ++watcher) *watcher->second = true;
}

void KeyAccess::watch(Key key, WatchFlag& flag) {
  Stripe& stripe = stripe_of(key);
  const std::scoped_lock lock(stripe.watchers_lock);
  if (stripe.watchers == nullptr) stripe.watchers = new Keyspace::Watchers;
  stripe.watchers.load()->emplace(key.name, &flag);
}

template <class Read>
bool KeyAccess::read_stripe(uint32_t index, Read read) const {
  assert(held_.empty() || held_.size() == Keyspace::kStripeCount);
  const Stripe& stripe = keyspace_.stripes_[index];
  KeyAccess one_stripe(keyspace_, now_, patience_);
  if (held_.empty() && !one_stripe.acquire({&index, 1}, LockMode::kShared)) return false;
  read(stripe);
  return true;
}

// A cursor is a stripe's number times kTagCount, plus the first tag not yet visited.
std::optional<uint64_t> KeyAccess::scan(uint64_t cursor, uint64_t count,
                                        const Visitor& visit) const {
  constexpr uint64_t kTagCount = NameTable::kTagCount;
  uint64_t seen = 0;
  while (cursor < Keyspace::kStripeCount * kTagCount) {
    if (seen >= count) return cursor;
    if (const uint64_t next = keyspace_.occupied_.first_from(cursor / kTagCount);
        next != cursor / kTagCount) {
      cursor = next * kTagCount;
      continue;
    }
    const auto first = static_cast<uint32_t>(cursor % kTagCount);
    uint64_t end = kTagCount;
    const bool was_read =
        read_stripe(static_cast<uint32_t>(cursor / kTagCount), [&](const Stripe& stripe) {
          // In a transaction, the removal may be its own.
          if (stripe.names.size() == 0 && held_.empty())
            keyspace_.occupied_.clear(cursor / kTagCount);
          const uint64_t wanted = count - seen;
          if (wanted < stripe.names.size()) {
            end = std::min(kTagCount, first + 1 + (wanted * kTagCount / stripe.names.size()));
          }
          // Each entry is a cache miss, and this overlaps them.
          stripe.names.for_each(first, static_cast<uint32_t>(end),
                                [](const Entry& entry) { prefetch_line(&entry); });
          stripe.names.for_each(first, static_cast<uint32_t>(end), [&](const Entry& entry) {
            ++seen;
            if (!stripe.expiries.is_expired(entry, now_)) visit(entry);
          });
        });
    if (!was_read) return std::nullopt;
    cursor += end - first;
  }
  return 0;
}

void KeyAccess::for_each_in_slot(Slot slot, const std::function<bool(const Entry&)>& visit) const {
  constexpr uint32_t kTagsPerHold = NameTable::kTagCount / 16;
  bool wants_more = true;
  for (uint32_t i = 0; i < Keyspace::kStripesPerSlot; ++i) {
    for (uint32_t tag = 0; tag < NameTable::kTagCount && wants_more; tag += kTagsPerHold) {
      read_stripe(Keyspace::first_stripe_of(slot) + i, [&](const Stripe& stripe) {
        stripe.names.for_each(tag, tag + kTagsPerHold, [&](const Entry& entry) {
          if (wants_more && slot_of(entry.key()) == slot &&
              !stripe.expiries.is_expired(entry, now_))
            wants_more = visit(entry);
        });
      });
    }
  }
}

void KeyAccess::for_each_value(const Visitor& visit) const {
  constexpr uint32_t kKeysPerHold = 128;
  int64_t turn_start_nanos = steady_nanos();
  for (uint32_t index = 0; index < Keyspace::kStripeCount; ++index) {
    for (uint32_t first = 0, end = 0; first < NameTable::kTagCount; first = end) {
      read_stripe(index, [&](const Stripe& stripe) {
        const uint32_t holds = 1 + (stripe.names.size() / kKeysPerHold);
        end = std::min(NameTable::kTagCount, first + 1 + (NameTable::kTagCount / holds));
        // Each entry and each value is a cache miss, and these overlap them.
        stripe.names.for_each_value(first, end, [](const Entry& entry) { prefetch_line(&entry); });
        stripe.names.for_each_value(first, end,
                                    [](const Entry& entry) { prefetch_line(entry.value()); });
        stripe.names.for_each_value(first, end, [&](const Entry& entry) {
          if (!stripe.expiries.is_expired(entry, now_)) visit(entry);
        });
      });
      if (steady_nanos() - turn_start_nanos < kNanosPerMilli) continue;
      // On a core that it shares with an event loop, it would run for 8 ms at a time.
      std::this_thread::yield();
      turn_start_nanos = steady_nanos();
    }
  }
}

}  // namespace winnow
