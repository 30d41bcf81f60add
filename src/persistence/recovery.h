// Reads a data directory into an empty keyspace. It changes no file.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "persistence/replay.h"
#include "persistence/segment.h"
#include "persistence/snapshot.h"

namespace winnow {

struct LoadProgress {
  std::atomic<uint64_t> loaded_bytes = 0;
  std::atomic<uint64_t> total_bytes = 0;
};

struct Recovered {
  std::optional<SavedSnapshot> snapshot;
  // In an empty directory, the start of a new history.
  LogEnd end;
  // Of the segments before the newest.
  std::vector<LogEnd> earlier_ends = {};
  // Of the segments after the snapshot.
  uint64_t log_bytes = 0;
  // The newest segment's frames from here on may be in the kernel's cache alone.
  uint64_t synced_offset = 0;
  // Acknowledged writes may be missing: damage was passed over, or the machine stopped before
  // they were synced.
  bool may_lack_writes = false;
};

enum class OnDamage : uint8_t { kThrow, kSalvage };

Recovered recover(Directory& directory, Replayer& replayer, OnDamage on_damage,
                  LoadProgress& progress, const std::atomic<bool>& is_cancelled);

}  // namespace winnow
