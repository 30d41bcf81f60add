// The sorted sets' commands, a file for each kind.
#pragma once

#include <string_view>

#include "command/command.h"

namespace winnow {

inline constexpr std::string_view kSortedSetGroup = "sorted-set";

CommandGroup sorted_set_write_commands();
CommandGroup sorted_set_lookup_commands();
CommandGroup sorted_set_range_commands();
CommandGroup sorted_set_pop_commands();
CommandGroup sorted_set_algebra_commands();
CommandGroup sorted_set_expiry_commands();

}  // namespace winnow
