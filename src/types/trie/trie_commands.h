#pragma once

#include "command/command.h"

namespace winnow {

CommandGroup trie_commands();

}  // namespace winnow
