#pragma once

#include "command/command.h"

namespace winnow {

CommandGroup t_digest_commands();

}  // namespace winnow
