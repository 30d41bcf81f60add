// Settings from the config file, then the environment, then the flags: the later wins.
#pragma once

#include <cstdint>

#include "settings/settings.h"
#include "winnow/result.h"

namespace winnow {

enum class Task : uint8_t {
  kServe,
  kCheck,
  kRepair,
  // The command line has had its answer: the help, the version or a complaint.
  kExit,
  kExitWithFailure,
};

Result<Task> read_options(int argc, const char* const* argv, Settings& settings);

}  // namespace winnow
