// Settings from the config file, then the environment, then the flags: the later wins.
#pragma once

#include <optional>

#include "settings/settings.h"
#include "winnow/result.h"

namespace winnow {

// Gives an exit code if the program has nothing more to do, as after --help.
Result<std::optional<int>> read_options(int argc, const char* const* argv, Settings& settings);

}  // namespace winnow
