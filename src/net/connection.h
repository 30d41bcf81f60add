// Serves the Redis protocol on one socket.
#pragma once

#include "base/background.h"
#include "command/server_state.h"
#include "net/event_loop.h"
#include "net/tls.h"

namespace winnow::net {

// Call it on the socket's event loop. The connection then lives by its own handlers.
// Long requests run on `background`.
void serve_resp(Socket socket, ServerState& server, Background& background,
                EventLoop::Membership membership);
void serve_resp(std::shared_ptr<TlsStream> stream, ServerState& server, Background& background,
                EventLoop::Membership membership);

}  // namespace winnow::net
