#pragma once

#include "command/server_state.h"
#include "winnow/result.h"

namespace winnow {

// Runs those of the config file's RESERVE commands whose keys were not loaded.
Status create_declared_instances(ServerState& server);

}  // namespace winnow
