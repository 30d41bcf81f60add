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
  // A sketch has no capacity of its own. This is its most memory with so many items in it.
  std::function<size_t(uint64_t items)> bytes_with = {};
  // Where it is not the one that was asked for.
  std::optional<double> error = std::nullopt;
};

// Reads what follows the key. The design is void if `args` has failed.
using ReadDesign = Design (*)(const Call& call, ArgReader& args);

// What PLAN knows of a type.
struct Planner {
  std::string_view type;
  // Up to its options. Its fields are of {capacity}, {error} and {probability}.
  std::string_view command;
  ReadDesign read_design;

  bool has_field(std::string_view name) const { return command.contains(name); }
};

}  // namespace winnow
