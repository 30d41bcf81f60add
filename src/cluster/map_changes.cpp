#include "cluster/map_changes.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/random.h"
#include "base/text.h"

namespace winnow::cluster {
namespace {

std::string random_id() { return fmt::format("{:016x}", random_word()); }

Shard& named_shard(SlotMap& map, const std::string& name) {
  const Shard* shard = map.shard_at(name);
  if (shard == nullptr)
    throw std::runtime_error(fmt::format("no shard has the id or address '{}'", printable(name)));
  return *map.find(shard->id);
}

void require_no_keys(Member& member) {
  if (member.node.keyspace.size() != 0)
    throw std::runtime_error(
        "this server has keys, and only a cluster's first shard may bring any");
}

// The ledger comes first: a shard that the map does not list serves nothing, and may try again.
void become(Member& member, const Shard& shard) {
  member.change_ledger([&](Ledger& ledger) {
    if (ledger.phase == Ledger::Phase::kImporting)
      throw std::runtime_error("this server is importing slots");
    ledger = {.shard = shard.id, .held = shard.slots, .moving = {}};
  });
}

void describe_group(Member& member, Shard& shard) {
  shard.primary = member.address;
  shard.term = member.node.role().roster.term;
  shard.replicas.clear();
  for (const auto& replica : member.node.replicas.replicas()) {
    if (replica.link != 0 && replica.is_in_sync) shard.replicas.insert(replica.address);
  }
}

bool is_serving(Member& member, const std::string& address) try {
  constexpr Millis kPatience{1000};
  const Reply info = member.node.dial(address, kPatience, member.stop.get_token())
                         ->call({"CLUSTER", "INFO"}, kPatience);
  return !info.text.contains("cluster_slots_served:0\r");
} catch (const std::runtime_error&) {
  return false;
}

}  // namespace

void join(Member& member) {
  member.change_map([&](SlotMap& map) {
    const Ledger ledger = member.view().ledger;
    if (Shard* own = map.find(ledger.shard)) return describe_group(member, *own);
    if (map.shard_at(member.address) != nullptr) {
      throw std::runtime_error(
          "the map has a shard at this address, whose data is not here: see CLUSTER REPLACE");
    }
    Shard shard{.id = random_id(), .primary = {}};
    if (map.shards.empty()) {
      if (ledger.is_of_shard() && !ledger.held.all())
        throw std::runtime_error("this server has been a shard of a cluster that etcd lacks");
      map.cluster = random_id();
      shard.slots.set();
    } else {
      require_no_keys(member);
    }
    describe_group(member, shard);
    become(member, shard);
    map.shards.push_back(shard);
  });
}

void replace(Member& member, const std::string& shard) {
  member.change_map([&](SlotMap& map) {
    Shard& lost = named_shard(map, shard);
    if (map.move && (map.move->from == lost.id || map.move->to == lost.id))
      throw std::runtime_error("that shard has a move under way: send CLUSTER ABORT first");
    const Ledger ledger = member.view().ledger;
    if (lost.id != ledger.shard && map.find(ledger.shard) != nullptr)
      throw std::runtime_error("this server is another shard's");
    if (!(ledger.is_of_shard() ? (ledger.held & lost.slots).any() : lost.slots.all()))
      require_no_keys(member);
    if (lost.primary != member.address && is_serving(member, lost.primary))
      throw std::runtime_error(
          fmt::format("{} still serves that shard: stop it first", lost.primary));
    // So that the lost servers stop serving, should they come back.
    lost.id = random_id();
    describe_group(member, lost);
    become(member, lost);
  });
}

void forget(Member& member, const std::string& shard) {
  member.change_map([&](SlotMap& map) {
    const Shard gone = named_shard(map, shard);
    if (gone.slots.any() || (map.move && map.move->to == gone.id))
      throw std::runtime_error("that shard has slots, or is getting some");
    std::erase(map.shards, gone);
  });
}

void begin_move(Member& member, const std::string& target, const SlotSet& slots) {
  member.change_map([&](SlotMap& map) {
    if (map.move) throw std::runtime_error("another move is under way");
    const Shard* own = map.find(member.view().ledger.shard);
    const SlotSet foreign = own != nullptr ? slots & ~own->slots : slots;
    if (own == nullptr || foreign.any())
      throw std::runtime_error("this shard does not own slots " + ranges_text(foreign));
    if (member.view().is_disowned)
      throw std::runtime_error("the map has this shard at " + own->primary);
    const Shard& to = named_shard(map, target);
    if (&to == own) throw std::runtime_error("the target is this shard");
    map.move = {map.version + 1, own->id, to.id, slots};
    map.failure.clear();
  });
}

bool abort_move(Member& member, uint64_t move_id, const std::string& reason) {
  bool has_move = false;
  member.change_map([&](SlotMap& map) {
    has_move = map.move && (move_id == 0 || map.has_move(move_id));
    if (!has_move) return;
    map.move.reset();
    map.failure = reason;
  });
  return has_move;
}

void announce(Member& member) {
  const auto correct = [&](Shard& shard) {
    if (shard.primary == member.address || shard.term < member.node.role().roster.term)
      describe_group(member, shard);
  };
  const Member::View view = member.view();
  if (view.own() == nullptr) return;
  Shard corrected = *view.own();
  correct(corrected);
  if (corrected == *view.own()) return;
  member.change_map([&](SlotMap& map) {
    if (Shard* own = map.find(corrected.id); own != nullptr && member.leads()) correct(*own);
  });
}

}  // namespace winnow::cluster
