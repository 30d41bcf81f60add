#pragma once

#include "command/command.h"

namespace winnow {

CommandGroup plan_commands();

}  // namespace winnow
