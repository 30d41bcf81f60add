#include "replication/replication.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <pthread.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "base/random.h"
#include "replication/follower.h"
#include "replication/keeper.h"
#include "replication/takeover.h"

namespace winnow::replication {
namespace {

using Replica = InSyncSet::Replica;

constexpr int64_t kNanosPerSecond = 1000 * kNanosPerMilli;
constexpr Millis kFirstRetryDelay{10};
constexpr Millis kLongestRetryDelay{250};
constexpr Millis kLeavePatience{500};

template <class Work>
Status as_status(Work work) try {
  work();
  return {};
} catch (const std::runtime_error& error) {
  return Error{error.what()};
}

}  // namespace

Status Replication::read_role() {
  return as_status([&] { node_.read_role(); });
}

Status Replication::start() {
  return as_status([&] {
    node_.start();
    // Before anything could expire.
    if (!node_.role().is_primary()) node_.set_mirroring(true);
    thread_ = std::thread([this] { run(); });
    pthread_setname_np(thread_.native_handle(), "winnow-replica");
    is_started_ = true;
  });
}

void Replication::stop() {
  if (is_stopping_.exchange(true) || !thread_.joinable()) return;
  const bool has_lease = node_.gate.reads_until > lease_nanos();
  node_.interrupt();
  thread_.join();
  node_.await_link();
  const Role role = node_.role();
  if (!role.is_replica() || !has_lease) return;
  std::ignore = as_status([&] {
    node_.dial(role.primary, kLeavePatience, {})
        ->call({"REPLICATION", "LEAVE", node_.run_id}, kLeavePatience);
  });
}

void Replication::run() {
  bool has_met_rival = false;
  for (Millis delay = kFirstRetryDelay;;) {
    const std::stop_token task = node_.next_task();
    if (is_stopping_) return;
    const Role role = node_.role();
    // Two that claim at once would otherwise keep ending each other's attempts.
    if (has_met_rival && role.is_taking_over)
      node_.rest(task, Millis(random_word() % (3 * node_.settings.lease_millis)));
    try {
      if (role.is_primary()) {
        Keeper(node_).run(task);
      } else {
        node_.set_mirroring(true);
        node_.storage.keep_backlog();
        role.is_taking_over ? take_over(node_, task) : Follower(node_, task, role.primary).follow();
      }
      complain({});
    } catch (const std::exception& error) {
      node_.upstream.is_connected = false;
      if (node_.upstream.is_up.exchange(false)) {
        complain({});
        delay = kFirstRetryDelay;
      }
      if (!task.stop_requested()) complain(error.what());
      node_.rest(task, std::exchange(delay, std::min(2 * delay, kLongestRetryDelay)));
    }
    if (task.stop_requested()) delay = kFirstRetryDelay;
    has_met_rival = task.stop_requested() && role.is_taking_over;
  }
}

void Replication::complain(const std::string& complaint) {
  const std::scoped_lock lock(complaint_mutex_);
  if (std::exchange(complaint_, complaint) != complaint && !complaint.empty())
    spdlog::warn("Replication will try again: {}", complaint);
}

bool Replication::forget(const std::string& address) {
  bool was_on_roster = false;
  node_.update([&](Role& role) {
    if (!role.is_primary()) throw std::runtime_error("only a primary has a roster to change");
    if (std::ranges::contains(node_.replicas.replicas(), address, &Replica::address))
      throw std::runtime_error("that replica still has a link or a lease: stop it first");
    was_on_roster = role.roster.replicas.erase(address) != 0;
  });
  return was_on_roster;
}

bool Replication::follow(const std::string& address) {
  const Role before = node_.role();
  if (before.is_replica() && before.primary == address && node_.upstream.is_connected) return false;
  node_.update([&](Role& role) { Node::retarget(role, address); });
  node_.interrupt();
  if (before.primary != address) node_.upstream.up_at = 0;
  node_.upstream.is_up = false;
  spdlog::warn("This server is now a replica of {}", address);
  return true;
}

// A primary that another has taken over from must take over in its turn.
void Replication::promote() {
  bool has_changed = false;
  node_.update([&](Role& role) {
    if (role.is_primary() && !role.claimants.empty()) role.primary = role.claimants.begin()->first;
    has_changed = role.is_replica();
    role.is_taking_over = !role.is_primary();
  });
  if (has_changed) node_.interrupt();
}

void Replication::await(uint64_t position, std::function<void()> done) {
  Log* log = node_.storage.log();
  log->await(position, [this, log, position, done = std::move(done)]() mutable {
    log->released_position() < position ? done() : node_.replicas.await(position, std::move(done));
  });
}

std::string Replication::refusal(bool is_write) const {
  const Role role = node_.role();
  // The gate may have opened since the command found it shut.
  const int64_t open_until = is_write ? node_.gate.writes_until : node_.gate.reads_until;
  if (role.is_taking_over || open_until > lease_nanos()) return {};
  if (role.is_primary()) return fence_of(role, is_write);
  if (is_write) return "READONLY You can't write against a read only replica.";
  std::string error = "MASTERDOWN This replica holds no lease, so it may lack acknowledged writes";
  const std::scoped_lock lock(complaint_mutex_);
  return complaint_.empty() || node_.upstream.is_connected ? error : error + ": " + complaint_;
}

std::string Replication::fence_of(const Role& role, bool is_write) const {
  const std::string accuser = node_.accuser();
  if (accuser.empty() && role.is_superseded()) {
    return fmt::format(
        "{} Another server has taken over from this primary. Make this one its replica",
        is_write ? "READONLY" : "MASTERDOWN");
  }
  std::string cause = fmt::format(
      "Not enough good replicas to {}. Set min-replicas-to-write lower to go on without them",
      is_write ? "write" : "be sure that no other server has taken over");
  const std::vector<Replica> replicas = node_.replicas.replicas();
  Addresses absent = role.roster.replicas;
  for (const Replica& replica : replicas) {
    if (replica.is_caught_up) absent.erase(replica.address);
  }
  if (!absent.empty() && std::ranges::any_of(replicas, &Replica::is_newcomer)) {
    cause = fmt::format(
        "A new replica is ready, but {} may think that there is no other. Send REPLICATION FORGET "
        "for "
        "each that is gone for good",
        fmt::join(absent, " or "));
  }
  if (role.has_rivals())
    cause = "The former primary may still be serving. If it is not, set min-replicas-to-write to 0";
  if (!accuser.empty()) {
    cause = fmt::format(
        "This primary has lost writes that replica {} has. Promote a replica, or repeat REPLICAOF "
        "there to discard them",
        accuser);
  }
  // Only on that word does redis-py leave a primary that it can reach, and ask Sentinel again.
  return fmt::format("{}NOREPLICAS {}", is_write && is_under_sentinel_ ? "READONLY " : "", cause);
}

Replication::Figures Replication::figures() const {
  const Role role = node_.role();
  const Place place = node_.place();
  const int64_t now = lease_nanos();
  const Node::Upstream& upstream = node_.upstream;
  Figures figures;
  figures.primary = role.is_replica() ? role.primary : "";
  figures.is_taking_over = role.is_taking_over;
  figures.branch = place.lineage.empty() ? 0 : place.lineage.back().id;
  figures.position = role.is_replica() && !role.is_witness ? 0 : place.position;
  figures.serves_reads = node_.gate.reads_until > now;
  figures.serves_writes = node_.gate.writes_until > now;
  figures.is_connected = upstream.is_connected;
  figures.is_up = upstream.is_up;
  if (upstream.up_at != 0) figures.down_seconds = (now - upstream.up_at) / kNanosPerSecond;
  figures.silent_seconds = (now - upstream.heard_at) / kNanosPerSecond;
  // After a restart it cannot know whether it was replaced meanwhile.
  figures.priority =
      role.is_witness && upstream.has_been_up ? node_.settings.replica_priority.load() : 0;
  if (!role.is_primary()) return figures;
  Addresses absent = role.roster.replicas;
  for (const Replica& replica : node_.replicas.replicas()) {
    if (replica.link == 0) continue;
    absent.erase(replica.address);
    const uint64_t position = replica.is_streaming ? replica.confirmed : 0;
    figures.replicas.push_back({replica.address, true, replica.is_streaming && replica.is_in_sync,
                                position, place.position - std::min(place.position, position),
                                (now - replica.heard_at) / kNanosPerSecond});
  }
  for (const std::string& address : absent) figures.replicas.push_back({.address = address});
  return figures;
}

}  // namespace winnow::replication
