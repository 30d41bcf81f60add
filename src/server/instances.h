#pragma once

#include "command/server_state.h"
#include "winnow/result.h"

namespace winnow {

// Runs the config file's RESERVE commands, before any client is served.
Status create_declared_instances(ServerState& server);

}  // namespace winnow
