// What the parts of the cluster share: the map, the ledger, and the routes that follow from both.
// Thread-safe. A failure throws std::runtime_error.
//
// A slot is served only where the map gives it to this shard and the ledger says that its keys are
// here. So no map, however old or wrong, makes a server answer for keys that it lacks.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "cluster/map_store.h"
#include "cluster/routes.h"
#include "cluster/slot_map.h"
#include "replication/replication.h"

namespace winnow::cluster {

using replication::Millis;

class Member {
 public:
  struct View {
    // Null unless the map lists this server's shard.
    const Shard* own() const { return map->find(ledger.shard); }

    std::shared_ptr<const SlotMap> map = std::make_shared<SlotMap>();
    Ledger ledger = {};
    // Of steady_nanos(): when a move last stopped some slots here.
    int64_t paused_at = 0;
    // A move whose freeze this server may have forgotten, since it keeps no log.
    uint64_t doubted_move = 0;
    // It is a primary, but the map names another of no lower term. So it may be a copy of that one.
    bool is_disowned = false;
  };

  explicit Member(replication::Replication& own_replication);

  // After the data is loaded.
  void read_saved_map();
  View view() const;
  // Calls `look` with no copy. It must not call the member.
  void inspect(const std::function<void(const View&)>& look) const;
  bool leads() const { return replication.may_write(); }

  // Reads the store, and takes its map if that is newer.
  void refresh();
  // One compare-and-swap, unless `change` changes nothing. It runs again if another came between.
  // With `overrules_store`, this server's map is the base where the store has lost it.
  void change_map(const std::function<void(SlotMap&)>& change, bool overrules_store = false);
  void save_map();

  // A primary's write. It returns when the change is on this server's disk.
  void change_ledger(const std::function<void(Ledger&)>& change);
  // Enters in the ledger how a frozen or imported move has ended, if the map says so.
  void settle();
  // For after a change of role.
  void review_routes();
  // Writes to these slots wait, until the next call.
  void hold_writes(const SlotSet& slots);

  // It returns early after a new map, and at the stop.
  void rest(Millis time, uint64_t seen_version);

  replication::Replication& replication;
  replication::Node& node = replication.node();
  Routes routes;
  std::stop_source stop;

  // Set before the cluster starts.
  std::string address;
  std::unique_ptr<MapStore> store;
  // Gives false if writes that may touch these slots are still running after so long.
  std::function<bool(const SlotSet&, Millis)> await_writes;
  std::function<void()> wake_waiters;

  struct Figures {
    std::atomic<bool> reaches_store = false;
    std::atomic<uint64_t> moves = 0;
    std::atomic<uint64_t> failed_moves = 0;
    // Of the move under way, or the last.
    std::atomic<uint64_t> sent_bytes = 0;
    std::atomic<int64_t> longest_pause_nanos = 0;
  } figures;

 private:
  // Gives whether it is now the member's.
  bool adopt(SlotMap map);
  // These two need `mutex_`.
  void publish();
  void note_pause(bool is_paused);

  std::mutex ledger_mutex_;
  std::mutex file_mutex_;
  uint64_t saved_version_ = 0;
  std::string saved_cluster_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  View view_;
  SlotSet held_writes_;
  bool is_paused_ = false;
};

}  // namespace winnow::cluster
