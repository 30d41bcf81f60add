#include "net/listener.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <sstream>
#include <utility>

#include "base/text.h"

namespace winnow::net {
namespace {

using boost::system::error_code;
using boost::system::system_error;
using Local = asio::local::stream_protocol;
using Tcp = asio::ip::tcp;

constexpr std::chrono::milliseconds kAcceptRetryDelay{50};

template <class Endpoint>
Endpoint as(const Protocol::endpoint& generic) {
  Endpoint endpoint;
  std::memcpy(endpoint.data(), generic.data(), generic.size());
  endpoint.resize(generic.size());
  return endpoint;
}

Error cannot_listen(std::string_view name, const system_error& error) {
  return {fmt::format("cannot listen on {}: {}", name, error.code().message())};
}

void remove_if_abandoned(asio::io_context& context, const std::string& path) {
  std::error_code missing;
  if (!std::filesystem::is_socket(path, missing)) return;
  error_code error;
  std::ignore = Local::socket(context).connect(Local::endpoint(path), error);
  if (error == asio::error::connection_refused) unlink(path.c_str());
}

}  // namespace

Result<std::vector<asio::ip::address>> resolve_hosts(std::string_view hosts) {
  asio::io_context context;
  std::vector<asio::ip::address> addresses;
  std::istringstream words{std::string(hosts)};
  for (std::string host; words >> host;) {
    error_code error;
    for (const auto& found :
         Tcp::resolver(context).resolve(host, "0", Tcp::resolver::numeric_service, error)) {
      const asio::ip::address address = found.endpoint().address();
      if (std::ranges::count(addresses, address) == 0) addresses.push_back(address);
    }
    if (error)
      return Error{fmt::format("cannot resolve '{}': {}", printable(host), error.message())};
  }
  if (addresses.empty()) return Error{"no address to listen on"};
  return addresses;
}

std::string describe(const Protocol::endpoint& endpoint) {
  if (endpoint.protocol().family() == AF_UNIX) {
    return printable(as<Local::endpoint>(endpoint).path()) + ":0";
  }
  const auto tcp = as<Tcp::endpoint>(endpoint);
  const std::string host = tcp.address().to_string();
  return fmt::format("{}:{}", tcp.address().is_v6() ? '[' + host + ']' : host, tcp.port());
}

Listener::Listener(asio::io_context& context, std::string name)
    : acceptor_(context), retry_timer_(context), name_(std::move(name)) {}

Listener::~Listener() {
  if (!owned_path_.empty()) unlink(owned_path_.c_str());
}

Result<std::unique_ptr<Listener>> Listener::on_tcp(asio::io_context& context,
                                                   const asio::ip::address& address,
                                                   uint16_t port) {
  const Protocol::endpoint endpoint = Tcp::endpoint(address, port);
  std::unique_ptr<Listener> listener(new Listener(context, describe(endpoint)));
  try {
    auto& acceptor = listener->acceptor_;
    acceptor.open(endpoint.protocol());
    acceptor.set_option(asio::socket_base::reuse_address(true));
    // Accepted sockets inherit these two.
    acceptor.set_option(Tcp::no_delay(true));
    acceptor.set_option(asio::socket_base::keep_alive(true));
    if (address.is_v6()) acceptor.set_option(asio::ip::v6_only(true));
    acceptor.bind(endpoint);
    acceptor.listen();
  } catch (const system_error& error) {
    return cannot_listen(listener->name_, error);
  }
  return listener;
}

Result<std::unique_ptr<Listener>> Listener::on_unix(asio::io_context& context,
                                                    const std::string& path, uint32_t permissions) {
  std::unique_ptr<Listener> listener(new Listener(context, printable(path)));
  try {
    const Local::endpoint local(path);
    // The size is within the capacity, which GCC's bounds check cannot see.
    const Protocol::endpoint endpoint(local.data(), std::min(local.size(), local.capacity()));
    remove_if_abandoned(context, path);
    listener->acceptor_.open(endpoint.protocol());
    listener->acceptor_.bind(endpoint);
    listener->owned_path_ = path;
    // Before listen(), so that nobody connects under wider permissions.
    if (chmod(path.c_str(), permissions) != 0)
      throw system_error(errno, boost::system::system_category());
    listener->acceptor_.listen();
  } catch (const system_error& error) {
    return cannot_listen(listener->name_, error);
  }
  return listener;
}

void Listener::start(Accept accept) {
  accept_ = std::move(accept);
  accept_next();
}

void Listener::accept_next() {
  acceptor_.async_accept([this](error_code error, Socket socket) {
    if (error == asio::error::operation_aborted) return;
    const bool was_failing = std::exchange(is_failing_, error.failed());
    if (!error) {
      accept_(std::move(socket));
      return accept_next();
    }
    // Out of descriptors, most likely. New clients wait in the backlog until one is free.
    if (!was_failing) spdlog::warn("Cannot accept on {}: {}; will retry", name_, error.message());
    retry_timer_.expires_after(kAcceptRetryDelay);
    retry_timer_.async_wait([this](error_code cancelled) {
      if (!cancelled) accept_next();
    });
  });
}

}  // namespace winnow::net
