#pragma once

#include "command/command.h"

namespace winnow {

CommandGroup top_k_commands();

}  // namespace winnow
