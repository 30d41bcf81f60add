// Saves a large value for DUMP or COPY while other clients go on using it and its stripe.
#pragma once

#include <span>

#include "keyspace/chunks.h"

namespace winnow {

// `locked` is the source, which exists, and any target. `keys` holds them all exclusively before
// and after the call, and in between only the source, shared, for a piece at a time.
//
// What changes meanwhile follows the pieces as change chunks, so the chunks give the value as it is
// on return. False if the source was replaced or removed.
Result<bool> save_live_chunks(KeyAccess& keys, std::span<const Key> locked, const TakeChunk& take);

}  // namespace winnow
