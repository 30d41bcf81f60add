#include "cluster/cluster.h"

#include <fmt/format.h>
#include <pthread.h>
#include <spdlog/spdlog.h>

#include <optional>
#include <utility>

#include "base/host_port.h"
#include "cluster/export.h"
#include "cluster/map_changes.h"

namespace winnow::cluster {
namespace {

using Phase = Ledger::Phase;

constexpr Millis kTickInterval{100};
constexpr Millis kRetryDelay{250};
// Not every client repeats a command after TRYAGAIN, so a usual freeze is waited out.
constexpr int64_t kMaxWaitNanos = 200 * kNanosPerMilli;

std::string moved(Slot slot, const std::string& address) {
  return fmt::format("MOVED {} {}", slot, endpoint_of(address));
}

// Logs a complaint when it is new, and when it is over.
class Complaints {
 public:
  explicit Complaints(std::string_view topic) : topic_(topic) {}

  void note(const std::string& complaint) {
    if (std::exchange(last_, complaint) == complaint) return;
    complaint.empty() ? spdlog::info("{} again", topic_)
                      : spdlog::warn("The cluster will try again: {}", complaint);
  }

 private:
  std::string_view topic_;
  std::string last_;
};

}  // namespace

std::string endpoint_of(const std::string& address) {
  const HostPort parts = *HostPort::parse(address);
  return fmt::format("{}:{}", parts.host, parts.port);
}

Status Cluster::start(std::unique_ptr<MapStore> store, std::string address) try {
  member_.store = std::move(store);
  member_.address = std::move(address);
  member_.read_saved_map();
  watcher_ = std::thread([this] { watch(); });
  pthread_setname_np(watcher_.native_handle(), "winnow-etcd");
  steward_ = std::thread([this] { attend(); });
  pthread_setname_np(steward_.native_handle(), "winnow-cluster");
  return {};
} catch (const std::runtime_error& error) {
  return Error{error.what()};
}

void Cluster::stop() {
  member_.stop.request_stop();
  for (std::thread* thread : {&watcher_, &steward_}) {
    if (thread->joinable()) thread->join();
  }
}

void Cluster::watch() {
  Complaints complaints("The slot map is watched");
  const auto look = [&] {
    member_.refresh();
    member_.figures.reaches_store = true;
    member_.save_map();
    complaints.note({});
  };
  while (!member_.stop.stop_requested()) {
    try {
      member_.store->watch(look, member_.stop.get_token());
    } catch (const std::exception& error) {
      member_.figures.reaches_store = false;
      if (!member_.stop.stop_requested()) complaints.note(error.what());
      member_.rest(kRetryDelay, member_.view().map->version);
    }
  }
}

void Cluster::attend() {
  Complaints complaints("The shard follows the slot map");
  while (!member_.stop.stop_requested()) {
    const uint64_t version = member_.view().map->version;
    try {
      member_.review_routes();
      member_.settle();
      // Also while it is fenced: the replica that it needs may need a snapshot.
      if (!member_.node.keyspace.journal().is_mirroring()) importer_.tidy();
      if (member_.leads()) {
        announce(member_);
        carry_out(member_.view());
      }
      complaints.note({});
    } catch (const std::exception& error) {
      if (!member_.stop.stop_requested()) complaints.note(error.what());
    }
    member_.rest(kTickInterval, version);
  }
}

// Whatever goes wrong, the move is rolled back in the map. Only that lifts a freeze.
void Cluster::carry_out(const Member::View& view) {
  if (view.is_disowned) {
    throw std::runtime_error(fmt::format(
        "the map has this shard at {}. If that server is gone, send CLUSTER JOIN to this one",
        view.own()->primary));
  }
  const std::optional<Move>& move = view.map->move;
  if (!move || move->from != view.ledger.shard) return;
  if (std::exchange(tried_move_, move->id) != move->id) {
    failure_ = "the source restarted or failed over";
    try {
      if (view.ledger.move != move->id && view.doubted_move != move->id) {
        spdlog::info("Move {}: slots {} go to shard {}", move->id, ranges_text(move->slots),
                     move->to);
        export_slots(member_, *move);
        ++member_.figures.moves;
        return spdlog::info("Move {}: done", move->id);
      }
    } catch (const std::exception& error) {
      failure_ = error.what();
    }
    ++member_.figures.failed_moves;
    spdlog::warn("Move {} has failed: {}", move->id, failure_);
  }
  abort_move(member_, move->id, failure_);
}

std::string Cluster::refusal_by_role(Slot slot, bool is_write) const {
  const replication::Role role = member_.node.role();
  if (role.is_taking_over) return {};
  if (role.is_replica()) return moved(slot, role.primary);
  // On this word a cluster's clients read the map again.
  const std::string fence = member_.replication.refusal(is_write);
  return fence.empty() ? fence : "CLUSTERDOWN " + fence;
}

std::string Cluster::refusal(Slot slot, bool is_write) const {
  if (!member_.node.settings.is_in_cluster())
    return "CLUSTERDOWN This server's data is one shard of a cluster, so it needs cluster-etcd";
  if (slot == kSeveralSlots) return "CROSSSLOT Keys in request don't hash to the same slot";
  std::string error;
  bool is_for_role = false;
  member_.inspect([&](const Member::View& view) {
    const Ledger& ledger = view.ledger;
    const Shard* owner = view.map->owner_of(slot);
    const bool is_arriving = ledger.phase == Phase::kImported && ledger.moving[slot] &&
                             (!view.map->has_ended(ledger.move) || owner == view.own());
    if (owner == nullptr) {
      error = "CLUSTERDOWN This server has no slot map: create the cluster, or check its etcd";
    } else if ((owner != view.own() || view.is_disowned) && !is_arriving &&
               owner->primary != member_.address) {
      error = moved(slot, owner->primary);
    } else if (!is_arriving && !member_.leads() && owner == view.own()) {
      is_for_role = true;
    } else if (!is_arriving && (owner != view.own() || !ledger.held[slot])) {
      error = "CLUSTERDOWN The map has this slot here, but its keys are not: see CLUSTER REPLACE";
    } else if (steady_nanos() - view.paused_at > kMaxWaitNanos &&
               member_.routes.access[slot] != Access::kOpen) {
      error = "TRYAGAIN This slot is frozen until its move ends";
    }
  });
  return is_for_role ? refusal_by_role(slot, is_write) : error;
}

SlotMap Cluster::topology() const {
  const Member::View view = member_.view();
  const replication::Role role = member_.node.role();
  SlotMap map = *view.map;
  Shard* own = map.find(view.ledger.shard);
  const std::string& primary = member_.leads() ? member_.address : role.primary;
  if (own != nullptr && !view.is_disowned && own->replicas.erase(primary) != 0)
    own->primary = primary;
  return map;
}

Cluster::Figures Cluster::figures() const {
  const Member::View view = member_.view();
  Figures figures{.map_version = view.map->version};
  for (const std::atomic<Access>& access : member_.routes.access) {
    figures.served_slots += access >= Access::kReadOnly ? 1U : 0U;
    figures.frozen_slots += access == Access::kFrozen ? 1U : 0U;
  }
  if (view.own() != nullptr) {
    figures.missing_slots = (view.own()->slots & ~view.ledger.held & ~view.ledger.moving).count();
  } else if (const Shard* lost = view.map->shard_at(member_.address);
             lost != nullptr && member_.leads()) {
    figures.missing_slots = lost->slots.count();
  }
  return figures;
}

}  // namespace winnow::cluster
