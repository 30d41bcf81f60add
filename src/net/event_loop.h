// An io_context with a thread of its own.
#pragma once

#include <atomic>
#include <boost/asio/io_context.hpp>
#include <cstddef>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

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
  using Membership = std::shared_ptr<EventLoop>;
  using Serve = std::function<void(Socket, Membership)>;

  // Moves a socket that another thread accepted to this loop, and calls `serve` here.
  void adopt(Socket socket, Serve serve);

  // A round runs every connection that is ready, then sends all of their replies, and then lets
  // them read again. So a client with several connections is woken once and not for each, and the
  // read that Asio always tries first mostly finds the next request.
  // Neither member throws.
  class Participant {
   public:
    virtual void send_replies() = 0;
    virtual void resume() = 0;

   protected:
    ~Participant() = default;
  };
  // Only on this loop's thread.
  void finish_with_round(std::shared_ptr<Participant> participant);

  // Returns when the running handler has.
  void stop();

  size_t connection_count() const { return connection_count_; }

 private:
  void run();
  void finish_round();

  std::atomic<size_t> connection_count_ = 0;
  // One thread runs it, which lets Asio queue its handlers without a lock.
  asio::io_context context_{BOOST_ASIO_CONCURRENCY_HINT_1};
  std::vector<std::shared_ptr<Participant>> round_;
  std::vector<std::shared_ptr<Participant>> finishing_;
  std::thread thread_;
};

}  // namespace winnow::net
