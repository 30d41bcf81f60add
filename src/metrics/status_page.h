// The server's health as one HTML page, which needs no script and no other file.
#pragma once

#include <string>
#include <string_view>

#include "command/server_state.h"

namespace winnow {

// It shows the keys that hold `part_of_name`.
std::string status_page(ServerState& server, std::string_view part_of_name);

}  // namespace winnow
