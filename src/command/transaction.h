// One client's MULTI queue and watched keys. Both count against its buffer limits.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory_budget.h"
#include "cluster/routes.h"
#include "command/command_table.h"
#include "keyspace/key_access.h"

namespace winnow {

class Transaction {
 public:
  Transaction(Keyspace& keyspace, MemoryBudget& client_memory,
              const std::atomic<uint64_t>& max_bytes)
      : keyspace_(keyspace), client_memory_(client_memory), max_bytes_(max_bytes) {}
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction() { discard(); }

  bool is_open() const { return open_; }
  // Whether a command was refused while queueing, so that EXEC must not run the rest.
  bool has_failed() const { return failed_; }
  bool has_writes() const { return has_writes_; }
  bool needs_lease() const { return needs_lease_; }
  // In a cluster: the one that its commands name.
  Slot slot() const { return slot_; }
  size_t size() const { return queue_.size(); }
  size_t watch_count() const { return watched_.size(); }

  void begin() { open_ = true; }
  void fail() { failed_ = open_; }
  Status enqueue(const CommandRow& command, resp::Args args, Slot slot);
  // The caller holds the key's lock.
  Status watch(Key key, KeyAccess& keys);

  void unwatch_all();
  void discard();

  // Locks all that the queue and the watches touch. It gives up as KeyAccess::lock does.
  bool lock(KeyAccess& keys) const;
  // After lock(). False if a watched key has changed, expired or gone to another shard.
  bool watches_hold(UnixMillis now, const cluster::Routes& routes) const;
  void for_each(const std::function<void(const CommandRow&, resp::Args)>& visit) const;

 private:
  struct Queued {
    const CommandRow* command;
    size_t argument_count;
  };

  Status charge(size_t bytes, size_t& account);

  Keyspace& keyspace_;
  MemoryBudget& client_memory_;
  const std::atomic<uint64_t>& max_bytes_;

  bool open_ = false;
  bool failed_ = false;
  bool has_writes_ = false;
  bool needs_lease_ = false;
  Slot slot_ = cluster::kNoSlot;
  std::vector<Queued> queue_;
  std::vector<std::string> arguments_;
  size_t queued_bytes_ = 0;

  // Each with its deadline when it was watched.
  std::map<std::string, Deadline, std::less<>> watched_;
  WatchFlag changed_ = false;
  size_t watched_bytes_ = 0;
};

}  // namespace winnow
