// A primary's replicas, which of them its writes wait for, and the leases both ways. It keeps the
// Gate while the server leads. Times are of lease_nanos(). Thread-safe.
//
// - No write is acknowledged without a replica whose lease may still run.
// - A lease ends one period after the last instant of which the replica has everything. So no write
//   waits longer than that, however slowly the replica goes on.
// - The primary itself serves only while enough replicas have promised not to take over.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/alarm.h"
#include "keyspace/journal.h"
#include "replication/gate.h"
#include "replication/role.h"

namespace winnow::replication {

class InSyncSet {
 public:
  struct Terms {
    bool is_synchronous = true;
    // Replicas in sync, without which it serves nothing.
    size_t required = 0;
    // False while another server may lead.
    bool has_authority = true;
    int64_t lease_nanos = 0;
    // Only these can be in sync.
    Addresses counted = {};
  };

  struct Replica {
    bool is_newcomer() const { return link != 0 && is_caught_up && is_witness && !is_in_sync; }

    std::string address;
    // Empty for one that an earlier run of this server may have given a lease.
    std::string run_id = {};
    // 0 while it has no link.
    uint64_t link = 0;
    std::function<void()> close = {};
    // It has reported since its link began, so it is past any snapshot.
    bool is_streaming = false;
    uint64_t confirmed = 0;
    uint64_t roster_version = 0;
    // The journal's position when the link began.
    uint64_t joined_at = 0;
    int64_t heard_at = 0;
    // Writes wait for it until then. 0 if they do not.
    int64_t awaited_until = 0;
    // All that was written at `goal_at`.
    uint64_t goal = 0;
    int64_t goal_at = 0;
    int64_t promised_until = 0;
    // It has every acknowledged write, or where writers do not wait, nearly so.
    bool is_caught_up = false;
    // It has noted so on its disk, and can answer for its data at a promotion.
    bool is_witness = false;
    // Both of those, and it is counted.
    bool is_in_sync = false;
  };

  struct Report {
    uint64_t confirmed;
    // The end of what it could have been sent.
    uint64_t written;
    bool is_near;
    bool is_witness;
    // When the delivery left that it has now taken.
    int64_t delivered_at;
    uint64_t roster_version = 0;
  };
  struct Verdict {
    bool is_caught_up = false;
    bool is_in_sync = false;
    int64_t lease_until = 0;
  };

  InSyncSet(Gate& gate, const Journal& journal) : gate_(gate), journal_(journal) {}

  // All that the journal holds may have been acknowledged, and `leased` may have leases until then.
  void lead(const Terms& terms, const Addresses& leased, int64_t leased_until);
  void set_terms(const Terms& terms);
  // Closes the gate and the links, and fails the writes that wait.
  void resign();

  // Gives the link's number, or 0 if it does not lead. An earlier link of that run is closed.
  uint64_t connect(const std::string& address, const std::string& run_id,
                   std::function<void()> close, int64_t now);
  void disconnect(uint64_t link);
  // The replica has given up its lease.
  void release(const std::string& run_id);
  // False if the link is closed.
  bool note_alive(uint64_t link, int64_t now);
  void report(uint64_t link, const Report& report, int64_t now);
  Verdict verdict_on(uint64_t link, int64_t now) const;
  // Drops those whose lease has run out. Gives when the next will.
  int64_t expire(int64_t now);

  // `done` is called once, on any thread, when the gate has passed `position` or is stalled.
  void await(uint64_t position, std::function<void()> done);
  // How many have confirmed the position. If they are too few, the alarm rings when that changes.
  size_t count_at(uint64_t position, size_t wanted = 0, const std::shared_ptr<Alarm>& alarm = {});
  std::vector<Replica> replicas() const;

 private:
  struct Write {
    uint64_t position;
    std::function<void()> done;
  };
  struct Count {
    uint64_t position;
    size_t wanted;
    std::weak_ptr<Alarm> alarm;
  };

  Replica* find(uint64_t link);
  size_t count_locked(uint64_t position) const;
  void hold_back_writes();
  void renew(Replica& replica, const Report& report, int64_t now);
  void update_gate();
  // It unlocks.
  void settle(std::unique_lock<std::mutex>& lock);

  Gate& gate_;
  const Journal& journal_;
  mutable std::mutex mutex_;
  bool is_leading_ = true;
  Terms terms_;
  // Where this reign began. Gate::replicated starts lower, at what is known.
  uint64_t inherited_ = 0;
  uint64_t last_link_ = 0;
  std::vector<Replica> replicas_;
  std::vector<Write> writes_;
  std::vector<Count> counts_;
};

}  // namespace winnow::replication
