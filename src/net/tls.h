// TLS behind the few calls that a connection makes of a plain socket.
#pragma once

#include <boost/system/error_code.hpp>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "net/listener.h"
#include "settings/settings.h"

namespace winnow::net {

// It belongs to its socket's event loop. Closing the socket ends all that is under way.
class TlsStream {
 public:
  using Done = std::function<void(boost::system::error_code, size_t bytes)>;

  TlsStream() = default;
  TlsStream(const TlsStream&) = delete;
  TlsStream& operator=(const TlsStream&) = delete;
  virtual ~TlsStream() = default;

  virtual Socket& socket() = 0;
  // Gives how many of the bytes have been sent, and starts to send them if none has. So each call's
  // bytes must start with those that are left from the last.
  virtual size_t write_some(std::string_view bytes, boost::system::error_code& error) = 0;
  // Until write_some() can do more.
  virtual void await_writable(Done done) = 0;
  virtual void read_some(std::span<char> space, Done done) = 0;
  // The read ends with operation_aborted, and no input is lost.
  virtual void cancel_read() = 0;
  // Nothing is being sent.
  virtual void end_output() = 0;
};

// Thread-safe.
class TlsAcceptor {
 public:
  // An error names the setting and the cause.
  static Result<TlsAcceptor> create(const Settings& settings);

  // Calls `serve` after the handshake, or drops the socket. Call it on the socket's event loop.
  void accept(Socket socket, std::function<void(std::shared_ptr<TlsStream>)> serve) const;

 private:
  struct Context;

  explicit TlsAcceptor(std::shared_ptr<Context> context) : context_(std::move(context)) {}

  std::shared_ptr<Context> context_;
};

}  // namespace winnow::net
