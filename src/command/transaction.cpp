#include "command/transaction.h"

#include <algorithm>
#include <utility>

namespace winnow {

Status Transaction::charge(size_t bytes, size_t& account) {
  if (queued_bytes_ + watched_bytes_ + bytes > max_bytes_) {
    return Error{"transaction is larger than 'client-query-buffer-limit' allows"};
  }
  if (!client_memory_.try_charge(bytes)) {
    return Error{"no room for the transaction within 'maxmemory-clients'",
                 Error::Kind::kOverMemoryLimit};
  }
  account += bytes;
  return {};
}

Status Transaction::enqueue(const CommandRow& command, resp::Args args, Slot slot) {
  // It will never run, so it needs no memory.
  if (failed_) return {};
  size_t bytes = sizeof(Queued);
  for (const std::string_view argument : args) bytes += sizeof(std::string) + argument.size();
  if (const Status charged = charge(bytes, queued_bytes_); !charged) return charged.error();
  arguments_.insert(arguments_.end(), args.begin(), args.end());
  queue_.push_back({&command, args.size()});
  has_writes_ |= command.has(kWrite);
  needs_lease_ |= command.needs_lease();
  slot_ = cluster::join_slots(slot_, slot);
  return {};
}

Status Transaction::watch(Key key, KeyAccess& keys) {
  // A tree node and a copy of the name, here and in the keyspace.
  constexpr size_t kNodeBytes = 96;
  if (watched_.contains(key.name)) return {};
  if (const Status charged = charge(2 * (kNodeBytes + key.name.size()), watched_bytes_); !charged) {
    // The client must not go on as if the key were watched.
    changed_ = true;
    return charged.error();
  }
  // Parts that have expired already are no change. More than these would only make EXEC fail.
  constexpr size_t kMaxRemovedParts = 2048;
  Entry* entry = keys.find(key);
  if (entry != nullptr && entry->value() != nullptr && keys.due_at(key, *entry) != kNever)
    keys.remove_expired_parts(key, *entry, keys.now(), kMaxRemovedParts);
  watched_.emplace(key.name, entry != nullptr ? Deadline(keys.due_at(key, *entry)) : std::nullopt);
  keys.watch(key, changed_);
  return {};
}

void Transaction::unwatch_all() {
  for (const auto& [name, deadline] : watched_) keyspace_.unwatch(keyspace_.key(name), changed_);
  watched_.clear();
  changed_ = false;
  if (watched_bytes_ != 0) client_memory_.release(std::exchange(watched_bytes_, 0));
}

void Transaction::discard() {
  constexpr size_t kKeptArguments = 64;
  unwatch_all();
  open_ = failed_ = has_writes_ = needs_lease_ = false;
  slot_ = cluster::kNoSlot;
  queue_.clear();
  arguments_.clear();
  if (arguments_.capacity() > kKeptArguments) {
    queue_ = std::vector<Queued>();
    arguments_ = std::vector<std::string>();
  }
  if (queued_bytes_ != 0) client_memory_.release(std::exchange(queued_bytes_, 0));
}

bool Transaction::lock(KeyAccess& keys) const {
  std::vector<Key> named;
  bool everything = false;
  const auto add_key = [&](std::string_view name) { named.push_back(keys.key(name)); };
  for (const auto& [name, deadline] : watched_) add_key(name);
  for_each([&](const CommandRow& command, resp::Args args) {
    everything |= command.has(kWalksKeys | kLocksEverything);
    command.keys.for_each(args, add_key);
  });
  return everything ? keys.lock_everything() : keys.lock(named, LockMode::kExclusive);
}

bool Transaction::watches_hold(UnixMillis now, const cluster::Routes& routes) const {
  return !changed_ && std::ranges::none_of(watched_, [&](const auto& watch) {
    return watch.second.value_or(now) < now ||
           (routes.are_enforced &&
            routes.access[slot_of(watch.first)] < cluster::Access::kReadOnly);
  });
}

void Transaction::for_each(const std::function<void(const CommandRow&, resp::Args)>& visit) const {
  const std::vector<std::string_view> views(arguments_.begin(), arguments_.end());
  size_t first = 0;
  for (const Queued& queued : queue_) {
    visit(*queued.command, resp::Args(views).subspan(first, queued.argument_count));
    first += queued.argument_count;
  }
}

}  // namespace winnow
