#pragma once

#include "command/command.h"

namespace winnow {

CommandGroup string_commands();

}  // namespace winnow
