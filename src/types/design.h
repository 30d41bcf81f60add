// A value that is yet to be made. Its RESERVE command and PLAN read the same one from the same
// words.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>

#include "command/arg_reader.h"
#include "command/call.h"

namespace winnow {

struct Design {
  // The value's memory_bytes().
  size_t bytes = 0;
  // The parameters that follow from those that were given.
  Stats figures = {};
  Deadline deadline = std::nullopt;
  std::function<Result<OwnedValue>(UnixMillis now, MemoryBudget& budget)> create = {};
};

// Reads what follows the key. The design is void if `args` has failed.
using ReadDesign = Design (*)(const Call& call, ArgReader& args);

// What PLAN knows of a type.
struct Planner {
  std::string_view type;
  // Up to its options, with the fields {capacity} and {error}.
  std::string_view command;
  ReadDesign read_design;
};

}  // namespace winnow
