#pragma once

#include "command/command.h"
#include "types/design.h"

namespace winnow {

CommandGroup bloom_commands();
Planner bloom_planner();

}  // namespace winnow
