// The server's figures as Prometheus series. They are read when scraped, so serving pays nothing.
#pragma once

#include <string>

#include "command/server_state.h"

namespace winnow {

// In the text exposition format. It locks one stripe at a time, shared.
std::string scrape_metrics(ServerState& server);

}  // namespace winnow
