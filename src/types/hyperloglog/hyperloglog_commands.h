#pragma once

#include "command/command.h"
#include "types/design.h"

namespace winnow {

CommandGroup hyperloglog_commands();
Planner hyperloglog_planner();

}  // namespace winnow
