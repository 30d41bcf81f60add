// The target's side of a move, and the removal of keys that a shard does not hold. Thread-safe. A
// failure throws std::runtime_error.
//
// Records go straight into the keyspace and its journal, so they are as durable and replicated as
// any write. Nobody sees their keys before the map has given the slots to this shard.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>

#include "cluster/member.h"

namespace winnow::cluster {

// The source's link holds it. Once it is gone, or another was given out, the import is given up.
struct ImportTicket {
  uint64_t reign;
  int64_t used_at_nanos;
};

class Importer {
 public:
  explicit Importer(Member& member) : member_(member) {}

  std::shared_ptr<ImportTicket> begin(uint64_t move_id);
  void take(const std::shared_ptr<ImportTicket>& ticket, std::string_view records, bool are_last);
  // Now and then, on a primary.
  void tidy();

 private:
  // These need `mutex_`.
  void give_up();
  void erase(const SlotSet& slots);

  Member& member_;
  std::mutex mutex_;
  std::weak_ptr<ImportTicket> ticket_;
};

}  // namespace winnow::cluster
