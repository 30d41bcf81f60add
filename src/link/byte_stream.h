// A blocking stream of bytes to a server, perhaps over TLS, that can be given up.
#pragma once

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ssl.hpp>
#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "link/address.h"

namespace winnow {

class ByteStream {
 public:
  using Patience = std::optional<std::chrono::milliseconds>;
  using ErrorCode = boost::system::error_code;

  // It throws boost::system::system_error, or for TLS std::runtime_error.
  ByteStream(const Address& address, Patience first_patience, const std::stop_token& stop);

  // Each fails with timed_out after a silence longer than `patience`, and when `stop` is requested.
  // Nothing may follow a failure.
  ErrorCode write(std::string_view bytes);
  ErrorCode append_some(std::string& input);

  Patience patience;

 private:
  using Socket = boost::asio::generic::stream_protocol::socket;
  struct Finish;

  ErrorCode await();
  void shake_hands(const Address& address);

  boost::asio::io_context context_{BOOST_ASIO_CONCURRENCY_HINT_1};
  std::stop_token stop_;
  std::stop_callback<std::function<void()>> on_stop_;
  ErrorCode error_;
  size_t moved_bytes_ = 0;
  Socket socket_{context_};
  std::optional<boost::asio::ssl::context> tls_context_;
  std::optional<boost::asio::ssl::stream<Socket&>> tls_;
};

}  // namespace winnow
