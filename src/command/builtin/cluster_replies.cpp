#include "command/builtin/cluster_replies.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <string>
#include <vector>

#include "base/host_port.h"

namespace winnow {
namespace {

using cluster::Shard;
using cluster::SlotMap;

// It follows from the address, so every server gives the same.
std::string node_id(std::string_view address) {
  const Hash128 hash = xxh3_128(address, 0);
  return fmt::format("{:016x}{:016x}{:08x}", hash.low, hash.high, xxh3_64(address) >> 32U);
}

// The primary comes first.
std::vector<std::string> servers_of(const Shard& shard) {
  std::vector<std::string> servers{shard.primary};
  servers.append_range(shard.replicas);
  return servers;
}

void write_node(resp::ReplyWriter& reply, const std::string& address, bool is_primary,
                bool has_tls) {
  const HostPort parts = *HostPort::parse(address);
  const auto text_field = [&](std::string_view name, std::string_view value) {
    reply.bulk(name);
    reply.bulk(value);
  };
  reply.map(7);
  text_field("id", node_id(address));
  reply.bulk(has_tls ? "tls-port" : "port");
  reply.integer(parts.port);
  text_field("ip", parts.host);
  text_field("endpoint", parts.host);
  text_field("role", is_primary ? "master" : "replica");
  reply.bulk("replication-offset");
  reply.integer(0);
  text_field("health", "online");
}

}  // namespace

void reply_with_cluster_info(Call& call) {
  const SlotMap map = call.server.cluster.topology();
  const auto figures = call.server.cluster.figures();
  const cluster::Member::Figures& own = call.server.cluster.member().figures;
  const uint64_t assigned = map.shards.empty() ? 0 : kSlotCount;
  size_t servers = 0;
  for (const Shard& shard : map.shards) servers += 1 + shard.replicas.size();
  std::string text;
  const auto field = [&](std::string_view name, const auto& value) {
    fmt::format_to(std::back_inserter(text), "cluster_{}:{}\r\n", name, value);
  };
  field("state", assigned != 0 && figures.missing_slots == 0 ? "ok" : "fail");
  field("slots_assigned", assigned);
  field("slots_ok", assigned - std::min(assigned, figures.missing_slots));
  field("slots_pfail", 0);
  field("slots_fail", figures.missing_slots);
  field("known_nodes", std::max<size_t>(servers, 1));
  field("size", std::ranges::count_if(map.shards, [](auto& shard) { return shard.slots.any(); }));
  field("current_epoch", map.version);
  field("my_epoch", map.version);
  field("etcd_status", own.reaches_store ? "up" : "down");
  field("slots_served", figures.served_slots);
  field("slots_frozen", figures.frozen_slots);
  field("move_sent_bytes", own.sent_bytes.load());
  field("longest_pause_us", own.longest_pause_nanos / 1000);
  call.reply.verbatim(text);
}

void reply_with_node_id(Call& call) {
  call.reply.bulk(node_id(call.server.cluster.member().address));
}

void reply_with_nodes(Call& call) {
  SlotMap map = call.server.cluster.topology();
  const cluster::Member& member = call.server.cluster.member();
  if (map.shard_at(member.address) == nullptr) {
    Shard* own = map.find(member.view().ledger.shard);
    own != nullptr ? static_cast<void>(own->replicas.insert(member.address))
                   : map.shards.push_back({.id = {}, .primary = member.address});
  }
  std::string text;
  for (const Shard& shard : map.shards) {
    for (const std::string& address : servers_of(shard)) {
      const bool is_primary = address == shard.primary;
      fmt::format_to(std::back_inserter(text), "{} {}@0 {}{} {} 0 0 {} connected{}\n",
                     node_id(address), cluster::endpoint_of(address),
                     address == member.address ? "myself," : "", is_primary ? "master" : "slave",
                     is_primary ? "-" : node_id(shard.primary), map.version,
                     is_primary && shard.slots.any() ? ' ' + ranges_text(shard.slots) : "");
    }
  }
  call.reply.verbatim(text);
}

void reply_with_slots(Call& call) {
  const SlotMap map = call.server.cluster.topology();
  std::map<SlotRange, const Shard*> owners;
  for (const Shard& shard : map.shards) {
    for (const SlotRange& range : ranges_of(shard.slots)) owners.emplace(range, &shard);
  }
  resp::ReplyWriter& reply = call.reply;
  reply.array(owners.size());
  for (const auto& [range, shard] : owners) {
    reply.array(3 + shard->replicas.size());
    reply.integer(range.first);
    reply.integer(range.second);
    for (const std::string& address : servers_of(*shard)) {
      const HostPort parts = *HostPort::parse(address);
      reply.array(4);
      reply.bulk(parts.host);
      reply.integer(parts.port);
      reply.bulk(node_id(address));
      reply.map(0);
    }
  }
}

void reply_with_shards(Call& call) {
  const SlotMap map = call.server.cluster.topology();
  resp::ReplyWriter& reply = call.reply;
  reply.array(map.shards.size());
  for (const Shard& shard : map.shards) {
    const auto ranges = ranges_of(shard.slots);
    reply.map(2);
    reply.bulk("slots");
    reply.array(2 * ranges.size());
    for (const auto& [first, last] : ranges) {
      reply.integer(first);
      reply.integer(last);
    }
    reply.bulk("nodes");
    reply.array(1 + shard.replicas.size());
    for (const std::string& address : servers_of(shard))
      write_node(reply, address, address == shard.primary,
                 call.server.settings.replicates_over_tls);
  }
}

}  // namespace winnow
