// Moves small keys to newly allocated memory, so that the heap can close the gaps between them.
#pragma once

#include <cstdint>

#include "keyspace/keyspace.h"

namespace winnow {

// Takes a few hundred keys, and gives the next cursor; 0 starts and ends. No client can tell that
// a key has moved, and the journal gets nothing.
uint64_t renew_keys(Keyspace& keyspace, uint64_t cursor);

}  // namespace winnow
