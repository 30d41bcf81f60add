#pragma once

#include "command/command.h"
#include "types/design.h"

namespace winnow {

CommandGroup range_commands();
Planner range_planner();

}  // namespace winnow
