#pragma once

#include "command/command.h"

namespace winnow {

CommandGroup bloom_commands();

}  // namespace winnow
