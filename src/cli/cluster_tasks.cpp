#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "base/host_port.h"
#include "base/text.h"
#include "cli/cluster_status.h"
#include "cli/output.h"
#include "cli/router.h"
#include "cli/slot_mover.h"
#include "cli/tasks.h"

namespace winnow::cli {
namespace {

using cluster::Shard;
using cluster::SlotMap;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPollInterval{20};

// So that whatever runs next finds the servers in agreement.
void await_agreement(ClusterView& cluster) {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(5);
  while (!cluster.consult_all() && Clock::now() < deadline)
    std::this_thread::sleep_for(kPollInterval);
}

// Its address in the map, which may differ from the one that reaches it.
std::string own_address(const Reply& nodes) {
  const size_t flags = nodes.text.find(" myself,");
  const size_t start = nodes.text.rfind(' ', flags - 1) + 1;
  const Address address =
      with_endpoint({}, nodes.text.substr(start, nodes.text.find('@', start) - start));
  return HostPort{address.host, address.port}.text();
}

void join_all(ClusterView& cluster, std::span<const std::string> servers) {
  for (const std::string& server : servers) {
    // It would found a cluster of its own, or write on a map that etcd has got from a backup.
    const Clock::time_point deadline = Clock::now() + std::chrono::seconds(5);
    while (cluster.consult(server) < cluster.map().version) {
      if (Clock::now() > deadline)
        throw std::runtime_error(server +
                                 " lacks the cluster's map: check its cluster-etcd and "
                                 "cluster-name, and \"cluster status\"");
      std::this_thread::sleep_for(kPollInterval);
    }
    cluster.call(server, {"CLUSTER", "JOIN"});
    cluster.consult(server);
  }
}

}  // namespace

void create_cluster(const Task& task) {
  const Address first = with_endpoint(task.server, task.shards.front());
  std::set<std::string> named;
  for (const std::string& server : task.shards)
    named.insert(own_address(Link(with_endpoint(task.server, server)).call({"CLUSTER", "NODES"})));
  const auto refuse_strangers = [&](const SlotMap& map) {
    for (const Shard& shard : map.shards) {
      if (!named.contains(shard.primary))
        throw std::runtime_error(
            fmt::format("etcd has a cluster already, with a shard at {}: use add-shard, or give "
                        "the servers another cluster-name",
                        shard.primary));
    }
  };
  if (const Reply known = Link(first).call({"CLUSTER", "MAP"}); !known.is_null())
    refuse_strangers(SlotMap::decode(known.text));
  Link(first).call({"CLUSTER", "JOIN"});
  ClusterView cluster(first);
  refuse_strangers(cluster.map());
  join_all(cluster, std::span(task.shards).subspan(1));
  spread_slots(cluster);
  await_agreement(cluster);
  show_status(cluster);
}

void show_cluster(const Task& task) {
  ClusterView cluster(task.server);
  show_status(cluster);
}

void add_shard(const Task& task) {
  ClusterView cluster(task.server);
  join_all(cluster, task.shards);
  await_agreement(cluster);
  print(
      fmt::format("The cluster has {} shards. \"cluster rebalance\" gives slots to the new ones\n",
                  cluster.map().shards.size()));
}

void remove_shard(const Task& task) {
  ClusterView cluster(task.server);
  ShardIds leaving;
  for (const std::string& name : task.shards) {
    const Shard* shard = cluster.map().shard_at(name);
    if (shard == nullptr && name.contains(':'))
      shard = cluster.map().shard_at(own_address(cluster.call(name, {"CLUSTER", "NODES"})));
    if (shard == nullptr)
      throw std::runtime_error(printable(name) + " is no shard of this cluster");
    leaving.insert(shard->id);
  }
  spread_slots(cluster, leaving);
  const std::string staying = std::ranges::find_if(cluster.map().shards, [&](auto& one) {
                                return !leaving.contains(one.id);
                              })->primary;
  for (const std::string& id : leaving) cluster.call(staying, {"CLUSTER", "FORGET", id});
  cluster.consult(staying);
  await_agreement(cluster);
  print(fmt::format("The cluster has {} shards\n", cluster.map().shards.size()));
}

void rebalance(const Task& task) {
  ClusterView cluster(task.server);
  spread_slots(cluster);
  await_agreement(cluster);
  show_status(cluster);
}

}  // namespace winnow::cli
