// The metrics port.
#pragma once

#include "command/server_state.h"
#include "net/event_loop.h"

namespace winnow::net {

// Answers one request and closes. Call it on the socket's event loop, which a scrape keeps busy,
// so that loop serves no Redis client.
void serve_http(Socket socket, ServerState& server, EventLoop::Membership membership);

}  // namespace winnow::net
