#include <array>
#include <string>
#include <vector>

#include "cluster/map_changes.h"
#include "command/arg_reader.h"
#include "command/builtin/builtin_commands.h"
#include "command/builtin/cluster_replies.h"

namespace winnow {
namespace {

constexpr std::string_view kBadSlot = "ERR Invalid or out of range slot";

template <void (*kHandler)(Call&)>
void in_cluster(Call& call) {
  call.server.settings.is_in_cluster()
      ? kHandler(call)
      : call.reply.error("ERR This instance has cluster support disabled");
}

Slot read_slot(ArgReader& args) {
  const uint64_t slot = args.unsigned_integer(kBadSlot);
  args.require(slot < kSlotCount, kBadSlot);
  return static_cast<Slot>(slot % kSlotCount);
}

void key_slot(Call& call) { call.reply.integer(slot_of(call.args[2])); }

void count_keys(Call& call) {
  ArgReader args(call.args, 2);
  const Slot slot = read_slot(args);
  if (args.refused(call.reply)) return;
  const bool is_here = call.server.cluster.routes().has_keys_of(slot);
  call.reply.count(is_here ? call.server.keyspace.slots().count(slot) : 0);
}

void list_keys(Call& call) {
  ArgReader args(call.args, 2);
  const Slot slot = read_slot(args);
  uint64_t most = args.unsigned_integer("ERR Invalid slot or number of keys");
  if (args.refused(call.reply)) return;
  most = std::min(most, call.server.keyspace.slots().count(slot));
  if (most == 0 || !call.server.cluster.routes().has_keys_of(slot)) return call.reply.array(0);
  if (call.move_to_background_if(true)) return;
  std::vector<std::string> names;
  size_t bytes = 0;
  call.keys.for_each_in_slot(slot, [&](const Entry& entry) {
    call.reply.require_room(bytes += sizeof(std::string) + entry.key().size());
    names.emplace_back(entry.key());
    return names.size() < most;
  });
  call.reply.array(names.size());
  for (const std::string& name : names) call.reply.bulk(name);
}

void show_map(Call& call) {
  const auto map = call.server.cluster.member().view().map;
  map->version == 0 ? call.reply.null() : call.reply.bulk(map->encode());
}

template <class Change>
void change_map(Call& call, Change change) {
  run_slow_work(call, [&] {
    change(call.server.cluster.member());
    call.reply.ok();
  });
}

void join(Call& call) {
  change_map(call, [&](auto& member) {
    cluster::join(member);
    call.server.declare_instances();
  });
}

void replace(Call& call) {
  change_map(call, [&](auto& member) {
    cluster::replace(member, std::string(call.args[2]));
    call.server.declare_instances();
  });
}

void forget(Call& call) {
  change_map(call, [&](auto& member) { cluster::forget(member, std::string(call.args[2])); });
}

void republish(Call& call) {
  change_map(call, [](cluster::Member& member) { member.change_map([](auto&) {}, true); });
}

void move(Call& call) {
  ArgReader args(call.args, 3);
  SlotSet slots;
  while (args.more()) {
    const Slot first = read_slot(args);
    args.require(args.more(), "ERR each range needs its first and its last slot");
    const Slot last = read_slot(args);
    args.require(add_range(slots, first, last), "ERR a range ends before it starts");
  }
  if (args.refused(call.reply)) return;
  change_map(call, [&](auto& member) { begin_move(member, std::string(call.args[2]), slots); });
}

void abort(Call& call) {
  run_slow_work(call, [&] {
    call.reply.integer(abort_move(call.server.cluster.member(), 0, cluster::kAborted) ? 1 : 0);
  });
}

void import_slots(Call& call) {
  cluster::Importer& importer = call.server.cluster.importer();
  ArgReader args(call.args, 2);
  const bool begins = args.take("begin");
  const bool ends = !begins && args.take("end");
  args.require(begins || ends || args.take("records"), kSyntaxError);
  const uint64_t move_id = begins ? args.unsigned_integer() : 0;
  if (args.refused(call.reply)) return;
  run_slow_work(call, [&] {
    begins ? static_cast<void>(call.client.import = importer.begin(move_id))
           : importer.take(call.client.import, call.args[3], ends);
    call.reply.ok();
  });
}

template <bool kReadsReplicas>
void choose_reads(Call& call) {
  call.client.reads_replicas = kReadsReplicas;
  call.reply.ok();
}

void asking(Call& call) { call.reply.ok(); }

constexpr CommandFlags kChangesMap = kAdmin | kNeedsData | kRefusedInMulti;
constexpr CommandFlags kChangesShard = kChangesMap | kWrite;

constexpr auto kCommands = std::to_array<Command>({
    {"cluster", -2, 0, kNoKeys, "", "Describes and changes the cluster.", nullptr},
    {"cluster|info", 2, kNeedsData, kNoKeys, "",
     "Gives the cluster's state as this server sees it.", in_cluster<reply_with_cluster_info>},
    {"cluster|myid", 2, kNeedsData, kNoKeys, "", "Gives this server's id.",
     in_cluster<reply_with_node_id>},
    {"cluster|nodes", 2, kNeedsData, kNoKeys, "", "Lists the servers, a line each.",
     in_cluster<reply_with_nodes>},
    {"cluster|slots", 2, kNeedsData, kNoKeys, "", "Lists the ranges of slots, with their servers.",
     in_cluster<reply_with_slots>},
    {"cluster|shards", 2, kNeedsData, kNoKeys, "",
     "Lists the shards, with their slots and servers.", in_cluster<reply_with_shards>},
    {"cluster|keyslot", 3, 0, kNoKeys, "name", "Gives a key's slot.", in_cluster<key_slot>},
    {"cluster|countkeysinslot", 3, kNeedsData | kNeedsLease, kNoKeys, "slot",
     "Counts a slot's keys on this server.", in_cluster<count_keys>},
    {"cluster|getkeysinslot", 4, kNeedsData | kNeedsLease | kWalksKeys | kUnforeseeable, kNoKeys,
     "slot count", "Lists some of a slot's keys on this server.", in_cluster<list_keys>},
    {"cluster|map", 2, kNeedsData, kNoKeys, "", "Gives this server's slot map, as JSON.",
     in_cluster<show_map>},
    {"cluster|join", 2, kChangesShard, kNoKeys, "",
     "Makes this primary a shard. A cluster's first gets all slots.", in_cluster<join>},
    {"cluster|move", -5, kChangesShard, kNoKeys, "shard first last [first last ...]",
     "Begins to move ranges of this shard's slots to that one.", in_cluster<move>},
    {"cluster|abort", 2, kChangesMap, kNoKeys, "", "Rolls back the move that is under way.",
     in_cluster<abort>},
    {"cluster|forget", 3, kChangesMap, kNoKeys, "shard", "Removes a shard that has no slots.",
     in_cluster<forget>},
    {"cluster|replace", 3, kChangesShard, kNoKeys, "shard",
     "Serves the slots of a shard whose data is lost, with the keys that are here.",
     in_cluster<replace>},
    {"cluster|republish", 2, kChangesMap, kNoKeys, "",
     "Gives this server's map to an etcd that has lost it.", in_cluster<republish>},
    {"cluster|import", 4, kChangesShard, kNoKeys, "<BEGIN move | RECORDS records | END records>",
     "Between servers: takes in moving slots.", in_cluster<import_slots>},
    {"cluster|help", 2, 0, kNoKeys, "", "Lists the subcommands.", reply_with_help},
    {"readonly", 1, kFast, kNoKeys, "",
     "Lets a replica in a cluster answer this connection's reads.", in_cluster<choose_reads<true>>},
    {"readwrite", 1, kFast, kNoKeys, "", "Takes READONLY back.", in_cluster<choose_reads<false>>},
    {"asking", 1, kFast, kNoKeys, "", "Does nothing: a slot moves at one stroke, with no ASK.",
     in_cluster<asking>},
});

}  // namespace

CommandGroup cluster_commands() { return {"cluster", kCommands}; }

}  // namespace winnow
