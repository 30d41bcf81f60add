// The metrics port: the probes, the metrics and the status page.
#pragma once

#include <deque>
#include <memory>

#include "base/background.h"
#include "command/server_state.h"
#include "metrics/collector.h"
#include "net/event_loop.h"

namespace winnow::net {

class HttpService {
 public:
  explicit HttpService(ServerState& server) : server_(server), collector_(server) {}

  // Answers one request and closes. Call it on the socket's event loop.
  void serve(Socket socket, EventLoop::Membership membership);
  // Waits for the surveys under way. Their loop is stopped, but still exists.
  void finish() { surveyor_.finish(); }

 private:
  struct Exchange;

  void route(const std::shared_ptr<Exchange>& exchange);

  ServerState& server_;
  Collector collector_;
  // Oldest first. Only the event loop uses these.
  std::deque<std::weak_ptr<Exchange>> unread_;
  std::deque<std::weak_ptr<Exchange>> surveys_;
  // A probe never waits for a survey of many keys.
  Background surveyor_{1};
};

}  // namespace winnow::net
