#pragma once

#include <cstdint>

#include "command/arg_reader.h"
#include "command/command.h"

namespace winnow {

// For a filter's state, and the queries and deletes that heed it.
CommandGroup state_commands();
CommandGroup rebuild_commands();

inline uint64_t read_version(ArgReader& args) {
  return args.unsigned_integer("ERR version must be an unsigned 64-bit integer");
}

}  // namespace winnow
