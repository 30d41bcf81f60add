// Writes the snapshot file: what a KeyWalk saves, and between those frames the changes that were
// made meanwhile. So the file alone is the whole keyspace at one position of the journal.
#pragma once

#include <atomic>
#include <cstdint>

#include "keyspace/keyspace.h"
#include "persistence/layout.h"
#include "persistence/pacer.h"

namespace winnow {

struct SavedSnapshot {
  SnapshotSummary summary;
  uint64_t bytes = 0;
};

// The keyspace's WalkVeto has ended it.
class SnapshotVetoed : public StorageError {
 public:
  SnapshotVetoed() : StorageError("replication or an import has overtaken the snapshot") {}
};

// The new snapshot is durable on return. If this throws, the old one may still be in its place.
// Once `is_cancelled` has stopped it, the keyspace can take no further snapshot.
SavedSnapshot write_snapshot(Directory& directory, Keyspace& keyspace, uint64_t history,
                             Pacer& pacer, const std::atomic<bool>& is_cancelled);

}  // namespace winnow
