#pragma once

#include "command/command.h"
#include "types/design.h"

namespace winnow {

CommandGroup count_min_commands();
Planner count_min_planner();

}  // namespace winnow
