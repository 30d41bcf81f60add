#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace winnow::resp {

// Splits a line into words as redis-cli does. "..." takes \n \r \t \b \a \xNN and \ before any
// other byte; '...' takes only \'. Empty if a quote is left open or a word goes on after one.
std::optional<std::vector<std::string>> split_inline_command(std::string_view line);

}  // namespace winnow::resp
