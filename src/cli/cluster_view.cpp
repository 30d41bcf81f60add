#include "cli/cluster_view.h"

#include <fmt/format.h>

#include <set>
#include <utility>

#include "cli/router.h"

namespace winnow::cli {
namespace {

constexpr std::chrono::milliseconds kPatience{15'000};

}  // namespace

std::string field_of(const Reply& info, std::string_view name) {
  const std::string text = '\n' + info.text;
  const size_t found = text.find(fmt::format("\n{}:", name));
  if (found == std::string::npos) return {};
  const size_t start = found + name.size() + 2;
  return text.substr(start, text.find('\r', start) - start);
}

ClusterView::ClusterView(Address server) : server_(std::move(server)) {
  if (take_map(Link(server_, kPatience).call({"CLUSTER", "MAP"}), server_.name()) == 0)
    throw std::runtime_error(server_.name() +
                             " has no slot map: create the cluster, or check the server's etcd");
  consult_all();
}

uint64_t ClusterView::take_map(const Reply& reply, const std::string& from) {
  if (reply.is_null()) return 0;
  cluster::SlotMap map = cluster::SlotMap::decode(reply.text);
  if (map_.version != 0 && map.cluster != map_.cluster)
    throw std::runtime_error(from + " belongs to another cluster");
  const uint64_t version = map.version;
  if (version > map_.version) map_ = std::move(map);
  return version;
}

Reply ClusterView::call(const std::string& address, Words command) const {
  Link link(with_endpoint(server_, address), kPatience);
  link.send(command);
  Reply reply = link.read();
  if (reply.is_error())
    throw std::runtime_error(fmt::format("{}: {}", address, Refusal(reply).what()));
  return reply;
}

uint64_t ClusterView::consult(const std::string& address) {
  return take_map(call(address, {"CLUSTER", "MAP"}), address);
}

bool ClusterView::consult_all() {
  std::set<std::string> servers;
  for (const cluster::Shard& shard : map_.shards) {
    servers.insert(shard.primary);
    servers.insert_range(shard.replicas);
  }
  uint64_t oldest = UINT64_MAX;
  for (const std::string& address : servers) {
    try {
      oldest = std::min(oldest, consult(address));
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the others may answer.
    }
  }
  return oldest >= map_.version;
}

}  // namespace winnow::cli
