// What the parts of replication share: this server's role, its place, and the gate that follows
// from them. Thread-safe. What is durable throws StorageError.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>

#include "persistence/storage.h"
#include "replication/in_sync_set.h"
#include "replication/messages.h"

namespace winnow::replication {

class Node {
 public:
  Node(Keyspace& all_keys, ValueTypes all_types, Storage& all_storage,
       const Settings& all_settings);

  // The first comes before clients are served, and the second after the data is loaded.
  void read_role();
  void start();

  Role role() const;
  Place place() const;
  Standing standing() const;
  // As in Place, but a replica's may be past its position.
  uint64_t acknowledged() const;
  // The change is durable before anybody sees it. If it throws, nothing changes.
  void update(const std::function<void(Role&)>& change);
  void set_lineage(Lineage lineage);
  // Makes it a replica of `address`, when given to update().
  static void retarget(Role& role, const std::string& address);

  // Replicas in sync that this server would need as a primary that has had one.
  uint64_t min_replicas() const {
    return settings.replicates_synchronously ? settings.min_replicas.load() : 0;
  }
  // Brings the gate in line with the settings and the time.
  void refresh();
  // A rival's lease may run until then.
  void serve_no_sooner_than(int64_t time);
  // A replica that has acknowledged writes which this primary has lost. Empty if none has come.
  std::string accuser() const;
  void set_accuser(const std::string& address);
  // It is still trying to join, so no replica has been promoted yet.
  bool is_accused_now() const;

  // The role's thread works under such a token, and reads the role after it has got it.
  std::stop_token next_task();
  // Ends that task, and with it a replica's lease. A delivery may yet be applied.
  void interrupt();
  // Returns when none will. The caller has locked no key.
  void await_link();
  // These two return early if the task is ended.
  void await_group(const std::stop_token& task);
  void rest(const std::stop_token& task, std::chrono::nanoseconds time);
  // A replica takes a delivery under this lock. It throws if the task is ended.
  std::unique_lock<std::mutex> lock_link(const std::stop_token& task);
  // A replica takes what its primary has, whatever its own memory limit.
  void set_mirroring(bool is_mirroring);
  // These wait for all that is in the journal. The second throws if the disk is full or failing.
  void await_log();
  void require_logged();
  // Gives how many filters there were. It is a primary's write.
  uint64_t degrade_filters();

  Keyspace& keyspace;
  const ValueTypes types;
  Storage& storage;
  const Settings& settings;
  const std::string run_id;
  // Set before start(). The second returns when the commands that have passed the gate are over.
  Dialer dial;
  std::function<void()> await_commands = [] {};

  Gate gate;
  InSyncSet replicas{gate, keyspace.journal()};
  std::atomic<uint64_t> roster_version = 0;

  // Of the link to a primary. Times are of lease_nanos().
  struct Upstream {
    std::atomic<bool> is_connected = false;
    std::atomic<bool> is_up = false;
    // In this run, with any primary.
    std::atomic<bool> has_been_up = false;
    // 0 if it has not been up with this one.
    std::atomic<int64_t> up_at = 0;
    std::atomic<int64_t> heard_at = lease_nanos();
    std::atomic<uint64_t> acknowledged = 0;
  } upstream;

  struct Counters {
    std::atomic<uint64_t> full_syncs = 0;
    std::atomic<uint64_t> resumptions = 0;
    std::atomic<uint64_t> promotions = 0;
    std::atomic<uint64_t> degradations = 0;
  } counters;

 private:
  void keep_roster(Role& role, const Roster& before) const;
  // These two need `mutex_`.
  InSyncSet::Terms terms() const;
  void drop_lease();

  // Held from reading the role to installing its successor.
  std::mutex change_mutex_;
  Role stored_role_;
  mutable std::mutex mutex_;
  Role role_;
  Lineage lineage_;
  int64_t serves_from_ = 0;
  std::string accuser_;
  int64_t accused_at_ = 0;
  std::stop_source task_;
  std::condition_variable_any resting_;
  std::mutex link_mutex_;
};

}  // namespace winnow::replication
