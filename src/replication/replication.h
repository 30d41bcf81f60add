// Replication as the rest of the server sees it, and the thread that carries out the role. That
// thread follows a primary, or takes over, or ends the leases of replicas. Thread-safe.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "replication/node.h"

namespace winnow::replication {

class Replication {
 public:
  struct ReplicaFigures {
    std::string address;
    bool is_connected = false;
    bool is_in_sync = false;
    uint64_t position = 0;
    uint64_t lag_bytes = 0;
    int64_t silent_seconds = 0;
  };
  struct Figures {
    // Empty on a primary, also while it takes over.
    std::string primary;
    bool is_taking_over = false;
    uint64_t branch = 0;
    // 0 on a replica that has no primary's data.
    uint64_t position = 0;
    bool serves_reads = false;
    bool serves_writes = false;
    // Of a primary: those with a link, and the others on its roster.
    std::vector<ReplicaFigures> replicas;
    // Of a replica.
    bool is_connected = false;
    bool is_up = false;
    std::optional<int64_t> down_seconds;
    int64_t silent_seconds = 0;
    uint64_t priority = 0;
  };

  Replication(Keyspace& keyspace, ValueTypes types, Storage& storage, const Settings& settings)
      : node_(keyspace, types, storage, settings) {}
  Replication(const Replication&) = delete;
  Replication& operator=(const Replication&) = delete;
  ~Replication() { stop(); }

  // The first comes before clients are served, and the second after the data is loaded.
  Status read_role();
  Status start();
  // A replica gives its lease back, so that its primary need not wait.
  void stop();
  bool is_started() const { return is_started_; }

  Node& node() { return node_; }
  const Gate& gate() const { return node_.gate; }
  bool may_write() const { return node_.gate.writes_until > lease_nanos(); }
  bool has_lost_data() const { return node_.gate.is_stalled && node_.is_accused_now(); }
  void note_sentinel() { is_under_sentinel_ = true; }
  // The error for a command that has found the gate shut. Empty if it should wait.
  std::string refusal(bool is_write) const;
  Figures figures() const;

  // `done` is called once, on any thread, when a write at `position` may be acknowledged or must
  // fail.
  void await(uint64_t position, std::function<void()> done);

  // These wait for the disk, and throw std::runtime_error. The first gives false if it already did.
  bool follow(const std::string& address);
  void promote();
  // Takes a replica off the roster. False if it was not on it.
  bool forget(const std::string& address);

 private:
  std::string fence_of(const Role& role, bool is_write) const;
  void run();
  void complain(const std::string& complaint);

  Node node_;
  std::atomic<bool> is_started_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> is_under_sentinel_ = false;
  mutable std::mutex complaint_mutex_;
  std::string complaint_;
  std::thread thread_;
};

}  // namespace winnow::replication
