#pragma once

#include "command/server_state.h"

namespace winnow {

// Every type and command of the server.
Catalog full_catalog();

}  // namespace winnow
