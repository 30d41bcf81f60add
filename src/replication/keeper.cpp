#include "replication/keeper.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

namespace winnow::replication {
namespace {

using Replica = InSyncSet::Replica;

constexpr int64_t kIntervalNanos = 50 * kNanosPerMilli;
constexpr int64_t kMaxSilentNanos = 60'000 * kNanosPerMilli;
constexpr int64_t kMaxAbsentNanos = 3'600'000 * kNanosPerMilli;
constexpr Millis kProbePatience{100};

void enrol_newcomers(Role& role, const std::vector<Replica>& replicas, uint64_t quorum) {
  Addresses& roster = role.roster.replicas;
  const bool is_roster_known = std::cmp_greater_equal(
      std::ranges::count_if(replicas,
                            [&](const Replica& one) {
                              return one.is_in_sync && one.roster_version == role.roster.version;
                            }),
      quorum);
  for (const Replica& replica : replicas) {
    if (!replica.is_newcomer()) continue;
    const bool is_needed = roster.size() - role.newcomers.size() < quorum;
    const bool is_new = roster.insert(replica.address).second;
    if (is_new) role.newcomers.insert(replica.address);
    if (is_needed || (!is_new && is_roster_known)) role.newcomers.erase(replica.address);
  }
}

}  // namespace

void Keeper::run(const std::stop_token& task) {
  for (node_.await_group(task); !task.stop_requested();) {
    const int64_t next_expiry = node_.replicas.expire(lease_nanos());
    const Replicas replicas = node_.replicas.replicas();
    close_hopeless_links(replicas);
    const Addresses gone = gone_for_good(replicas, task);
    // Also with none, for what follows from the settings and the time.
    node_.update([&](Role& role) {
      if (!role.is_primary()) return;
      // In one step, since an empty roster would lift the fence.
      for (const std::string& address : gone) {
        role.roster.replicas.erase(address);
        role.newcomers.erase(address);
      }
      enrol_newcomers(role, replicas, node_.min_replicas());
    });
    node_.rest(task,
               std::chrono::nanoseconds(std::min(kIntervalNanos, next_expiry - lease_nanos())));
  }
}

// A link keeps the log on disk from its position on.
void Keeper::close_hopeless_links(const Replicas& replicas) {
  const Settings& settings = node_.settings;
  const uint64_t most_bytes =
      Settings::kGiB + settings.backlog_bytes + (4 * node_.keyspace.budget().used());
  const int64_t most_nanos =
      kMaxSilentNanos + (static_cast<int64_t>(settings.lease_millis) * kNanosPerMilli);
  const uint64_t end = node_.storage.backlog().end();
  for (const Replica& replica : replicas) {
    const bool is_silent = replica.is_streaming && lease_nanos() - replica.heard_at > most_nanos;
    const bool is_behind = end > std::max(replica.confirmed, replica.joined_at) + most_bytes;
    if (replica.link == 0 || !(is_silent || is_behind)) continue;
    spdlog::warn("Closing replica {}: it is {}", replica.address,
                 is_silent ? "silent" : "too far behind");
    node_.replicas.disconnect(replica.link);
    replica.close();
  }
}

bool Keeper::is_down(const std::string& address, const std::stop_token& task) const try {
  node_.dial(address, kProbePatience, task);
  return false;
} catch (const ServerIsDown&) {
  return true;
} catch (const std::runtime_error&) {
  return false;
}

// Each promotion would ask for such a replica, and degrade the filters. And no newcomer counts
// while all that could learn of it are away. One that is down is no danger to that: until it has
// been in sync again, it tells Sentinel not to promote it.
Addresses Keeper::gone_for_good(const Replicas& replicas, const std::stop_token& task) {
  const int64_t now = lease_nanos();
  const bool has_one_in_sync = std::ranges::any_of(replicas, &Replica::is_in_sync);
  const bool blocks_newcomer =
      !has_one_in_sync && std::ranges::any_of(replicas, &Replica::is_newcomer);
  const auto seen_before = std::exchange(seen_at_, {});
  Addresses gone;
  for (const std::string& address : node_.role().roster.replicas) {
    const bool is_here = std::ranges::contains(replicas, address, &Replica::address);
    seen_at_[address] = is_here || !seen_before.contains(address) ? now : seen_before.at(address);
    if (is_here || !(has_one_in_sync || blocks_newcomer)) continue;
    if (now - seen_at_[address] > kMaxAbsentNanos || (blocks_newcomer && is_down(address, task))) {
      gone.insert(address);
    } else if (blocks_newcomer) {
      return {};
    }
  }
  for (const std::string& address : gone)
    spdlog::warn("Replica {} is taken off the roster", address);
  return gone;
}

}  // namespace winnow::replication
