// A listening TCP or Unix socket. It belongs to the thread that runs its io_context.
#pragma once

#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/address.hpp>
#include <boost/asio/steady_timer.hpp>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "winnow/result.h"

namespace winnow::net {

namespace asio = boost::asio;
using Protocol = asio::generic::stream_protocol;
// Naming the executor's type spares every operation a type-erased call.
using Socket = asio::basic_stream_socket<Protocol, asio::io_context::executor_type>;

// `hosts` are addresses or names, apart by spaces.
Result<std::vector<asio::ip::address>> resolve_hosts(std::string_view hosts);
// "127.0.0.1:6379", "[::1]:6379" or "/path:0", as CLIENT LIST shows them.
std::string describe(const Protocol::endpoint& endpoint);

class Listener {
 public:
  using Accept = std::function<void(Socket)>;

  static Result<std::unique_ptr<Listener>> on_tcp(asio::io_context& context,
                                                  const asio::ip::address& address, uint16_t port);
  // Replaces a socket file that nobody listens on, and removes its own when destroyed.
  static Result<std::unique_ptr<Listener>> on_unix(asio::io_context& context,
                                                   const std::string& path, uint32_t permissions);

  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  const std::string& name() const { return name_; }
  void start(Accept accept);

 private:
  Listener(asio::io_context& context, std::string name);
  void accept_next();

  asio::basic_socket_acceptor<Protocol, asio::io_context::executor_type> acceptor_;
  asio::steady_timer retry_timer_;
  std::string name_;
  std::string owned_path_;
  Accept accept_;
  bool is_failing_ = false;
};

}  // namespace winnow::net
