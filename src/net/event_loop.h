// An io_context with a thread of its own.
#pragma once

#include <atomic>
#include <boost/asio/io_context.hpp>
#include <cstddef>
#include <functional>
#include <memory>
#include <thread>

#include "net/listener.h"

namespace winnow::net {

class EventLoop {
 public:
  explicit EventLoop(const char* thread_name);
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  // Destroys the handlers that are left, and with them the connections.
  ~EventLoop() { stop(); }

  // Counts a connection as one of this loop's for as long as it exists.
  using Membership = std::shared_ptr<void>;
  using Serve = std::function<void(Socket, Membership)>;

  // Moves a socket that another thread accepted to this loop, and calls `serve` here.
  void adopt(Socket socket, Serve serve);
  // Returns when the running handler has.
  void stop();

  size_t connection_count() const { return connection_count_; }

 private:
  std::atomic<size_t> connection_count_ = 0;
  // One thread runs it, which lets Asio queue its handlers without a lock.
  asio::io_context context_{BOOST_ASIO_CONCURRENCY_HINT_1};
  std::thread thread_;
};

}  // namespace winnow::net
