// Keeps the memory that the process holds near maxmemory, whatever sizes come and go.
//
// The budget counts what keys take, but a page stays resident while any block in it is in use. So
// this watches what the allocator holds beyond that. It returns free pages, has keys moved together
// when the gaps grow, and as a last resort lets the keys grow no further.
#pragma once

#include <thread>

#include "command/server_state.h"

namespace winnow {

// It works until the thread is stopped.
std::jthread keep_memory(ServerState& server);

}  // namespace winnow
