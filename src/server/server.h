// The running server: its listeners and threads.
//
// The calling thread accepts connections, handles signals and removes expired keys. Each client
// stays on one of `threads` event loops, and the metrics port has a loop of its own.
// Connections are taken while the data loads.
#pragma once

#include "command/server_state.h"
#include "winnow/result.h"

namespace winnow {

// Returns after SIGTERM, SIGINT or SHUTDOWN, with every connection closed and the log sealed; or
// with the reason why the server cannot start.
Status run_server(ServerState& state);

}  // namespace winnow
