// Which slots of a cluster the keys are all of. It changes through the journal, so the log,
// snapshots and replicas always have the ledger that goes with their keys.
#pragma once

#include <cstdint>
#include <string>

#include "base/byte_codec.h"
#include "base/slots.h"
#include "winnow/result.h"

namespace winnow {

struct Ledger {
  enum class Phase : uint8_t {
    kIdle,
    // The moving slots are held, and another shard may have been given them.
    kFrozen,
    // Their values may be half loaded.
    kImporting,
    // They are here whole, and may have been given to this shard.
    kImported,
  };

  static Result<Ledger> load(ByteReader in);
  std::string save() const;
  bool operator==(const Ledger&) const = default;

  bool is_of_shard() const { return !shard.empty(); }
  void enter(Phase next, uint64_t move_id, const SlotSet& slots) {
    phase = next;
    move = move_id;
    moving = slots;
  }
  void end_move() { enter(Phase::kIdle, 0, {}); }

  // Empty outside a cluster.
  std::string shard;
  SlotSet held;
  Phase phase = Phase::kIdle;
  uint64_t move = 0;
  SlotSet moving;
};

}  // namespace winnow
