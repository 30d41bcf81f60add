// What is done to a data directory while no client is served. It is locked already.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

#include "persistence/recovery.h"

namespace winnow {

// Loads the directory, and makes all that was loaded durable, so that the log can go on from it.
Recovered load_directory(Directory& directory, Keyspace& keyspace, ValueTypes types, bool keeps_log,
                         LoadProgress& progress, const std::atomic<bool>& is_cancelled);

// Puts the received snapshot in the place of all other data. After a crash it is simply done again.
void install_received(Directory& directory);

// Removes the files that the snapshot at `position` has made needless. It is durable.
void remove_old_log(Directory& directory, uint64_t position, bool with_manifest, Pacer& pacer);

// Each loads the directory into the empty keyspace, and says what it found or did. A check changes
// nothing, and neither does the repair of a sound directory. `add_missing` may create keys that
// should have been there; they are degraded with the others.
std::string check_directory(Directory& directory, Keyspace& keyspace, ValueTypes types);
std::string repair_directory(Directory& directory, Keyspace& keyspace, ValueTypes types,
                             const std::function<void()>& add_missing);

}  // namespace winnow
