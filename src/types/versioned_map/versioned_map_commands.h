#pragma once

#include "command/command.h"

namespace winnow {

CommandGroup versioned_map_commands();

}  // namespace winnow
