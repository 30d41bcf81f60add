// The cluster as the rest of the server sees it, and its two threads. One watches the map. The
// other, on a primary, does what the map asks of this shard. Thread-safe.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <thread>

#include "cluster/importer.h"
#include "cluster/member.h"

namespace winnow::cluster {

// As Redis writes an address: an IPv6 host has no brackets.
std::string endpoint_of(const std::string& address);

class Cluster {
 public:
  struct Figures {
    uint64_t map_version = 0;
    uint64_t served_slots = 0;
    uint64_t frozen_slots = 0;
    // The map has them at this server, which lacks their keys.
    uint64_t missing_slots = 0;
  };

  explicit Cluster(replication::Replication& replication) : member_(replication) {}
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster() { stop(); }

  // After replication has started.
  Status start(std::unique_ptr<MapStore> store, std::string address);
  void stop();

  Member& member() { return member_; }
  Importer& importer() { return importer_; }
  const Routes& routes() const { return member_.routes; }
  // The error for a command that cannot run in this slot here. Empty if it should wait.
  std::string refusal(Slot slot, bool is_write) const;
  // The map, but with this shard's primary as this server knows it.
  SlotMap topology() const;
  Figures figures() const;

 private:
  std::string refusal_by_role(Slot slot, bool is_write) const;
  void watch();
  void attend();
  void carry_out(const Member::View& view);

  Member member_;
  Importer importer_{member_};
  // The last move that this run has tried, and why it failed.
  uint64_t tried_move_ = 0;
  std::string failure_;
  std::thread watcher_;
  std::thread steward_;
};

}  // namespace winnow::cluster
