#include "link/link.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/asio/connect.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/write.hpp>
#include <charconv>
#include <functional>
#include <optional>

#include "base/text.h"

namespace winnow {
namespace {

namespace asio = boost::asio;
namespace ssl = asio::ssl;
using boost::system::error_code;
using Socket = asio::generic::stream_protocol::socket;

constexpr size_t kBlockBytes = size_t{64} << 10U;
// A marker, 20 digits and two line ends.
constexpr size_t kMaxFramingBytes = 25;

char* put_size(char* at, char marker, size_t size) {
  *at = marker;
  return std::copy_n("\r\n", 2, std::to_chars(at + 1, at + kMaxFramingBytes, size).ptr);
}

}  // namespace

// Only Asio's asynchronous operations can be given up, so each is started and then awaited.
class Link::Transport {
 public:
  Transport(const Address& address, Patience first_patience, const std::stop_token& stop)
      : patience(first_patience), stop_(stop), on_stop_(stop, [this] { context_.stop(); }) {
    if (!address.socket_path.empty()) {
      socket_.connect(asio::local::stream_protocol::endpoint(address.socket_path));
    } else {
      asio::ip::tcp::socket tcp(context_);
      const auto found =
          asio::ip::tcp::resolver(context_).resolve(address.host, std::to_string(address.port));
      asio::async_connect(tcp, found,
                          [this](error_code error, const auto&) { outcome_ = {error, 0}; });
      if (const error_code error = await().error) throw boost::system::system_error(error);
      tcp.set_option(asio::ip::tcp::no_delay(true));
      socket_ = std::move(tcp);
    }
    if (address.has_tls) shake_hands(address);
  }

  struct Outcome {
    error_code error;
    size_t bytes;
  };
  Outcome write(std::string_view bytes) {
    tls_ ? asio::async_write(*tls_, asio::buffer(bytes), Finish{this})
         : asio::async_write(socket_, asio::buffer(bytes), Finish{this});
    return await();
  }
  Outcome read_some(asio::mutable_buffer space) {
    tls_ ? tls_->async_read_some(space, Finish{this})
         : socket_.async_read_some(space, Finish{this});
    return await();
  }

  Patience patience;

 private:
  struct Finish {
    Transport* self;
    void operator()(error_code error, size_t bytes = 0) const { self->outcome_ = {error, bytes}; }
  };

  // An operation that it gives up stays unfinished, so nothing may follow.
  Outcome await() {
    outcome_ = {asio::error::timed_out, 0};
    context_.restart();
    if (!stop_.stop_requested()) patience ? context_.run_for(*patience) : context_.run();
    return outcome_;
  }

  void shake_hands(const Address& address) {
    ssl::context& context = tls_context_.emplace(ssl::context::tls_client);
    address.ca_file.empty() ? context.set_default_verify_paths()
                            : context.load_verify_file(address.ca_file);
    if (!address.cert_file.empty()) context.use_certificate_chain_file(address.cert_file);
    if (!address.key_file.empty())
      context.use_private_key_file(address.key_file, ssl::context::pem);
    tls_.emplace(socket_, context);
    tls_->set_verify_mode(address.trusts_any_server ? ssl::verify_none : ssl::verify_peer);
    SSL* session = tls_->native_handle();
    // It takes an address or a name.
    SSL_set1_host(session, address.host.c_str());
    error_code is_name;
    asio::ip::make_address(address.host, is_name);
    std::string name = address.host;
    if (is_name)
      SSL_ctrl(session, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data());
    tls_->async_handshake(ssl::stream_base::client, Finish{this});
    const error_code error = await().error;
    const auto verdict = SSL_get_verify_result(session);
    if (error && verdict != X509_V_OK)
      throw std::runtime_error(fmt::format("its certificate is not trusted: {}",
                                           X509_verify_cert_error_string(verdict)));
    if (error) throw std::runtime_error("the TLS handshake failed: " + error.message());
  }

  asio::io_context context_{BOOST_ASIO_CONCURRENCY_HINT_1};
  std::stop_token stop_;
  std::stop_callback<std::function<void()>> on_stop_;
  Outcome outcome_{};
  Socket socket_{context_};
  std::optional<ssl::context> tls_context_;
  std::optional<ssl::stream<Socket&>> tls_;
};

Refusal::Refusal(const Reply& error) : std::runtime_error(printable(error.text)) {}

Reply checked(Reply reply) {
  if (const Reply* error = reply.first_error()) throw Refusal(*error);
  return reply;
}

Link::Link(const Address& address, Patience patience, const std::stop_token& stop)
    : name_(address.name()) {
  try {
    transport_ = std::make_unique<Transport>(address, patience, stop);
  } catch (const boost::system::system_error& error) {
    const std::string what = fmt::format("cannot connect to {}: {}", name_, error.code().message());
    if (error.code() == asio::error::connection_refused) throw ConnectionRefused(what);
    throw std::runtime_error(what);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("cannot connect to {}: {}", name_, error.what()));
  }
  if (!address.password.empty())
    address.user.empty() ? call({"AUTH", address.password})
                         : call({"AUTH", address.user, address.password});
  if (address.database != 0) call({"SELECT", std::to_string(address.database)});
  if (address.speaks_resp3) call({"HELLO", "3"});
}

Link::~Link() = default;

void Link::set_patience(Patience patience) { transport_->patience = patience; }

void Link::fail(std::string_view what) const {
  throw std::runtime_error(fmt::format("{} {}", name_, what));
}

void Link::send(Words head, Words rest) {
  size_t most = (1 + head.size() + rest.size()) * kMaxFramingBytes;
  for (const Words words : {head, rest}) {
    for (const std::string_view word : words) most += word.size();
  }
  const size_t start = output_.size();
  output_.resize(start + most);
  char* at = put_size(&output_[start], '*', head.size() + rest.size());
  for (const Words words : {head, rest}) {
    for (const std::string_view word : words)
      at = std::copy_n("\r\n", 2, std::ranges::copy(word, put_size(at, '$', word.size())).out);
  }
  output_.resize(static_cast<size_t>(at - output_.data()));
  if (output_.size() >= kBlockBytes) flush();
}

void Link::flush() {
  const error_code error = transport_->write(output_).error;
  output_.clear();
  if (error) fail("took no more input: " + error.message());
}

void Link::receive(size_t bytes) {
  if (input_.size() - read_bytes_ >= bytes) return;
  if (!output_.empty()) flush();
  input_.erase(0, std::exchange(read_bytes_, 0));
  while (input_.size() < bytes) {
    const size_t start = input_.size();
    input_.resize(start + kBlockBytes);
    const auto [error, received] = transport_->read_some(asio::buffer(&input_[start], kBlockBytes));
    input_.resize(start + received);
    if (error == asio::error::eof || error == ssl::error::stream_truncated)
      fail("closed the connection");
    if (error) fail("gave no reply: " + error.message());
  }
}

std::string_view Link::read_line() {
  size_t size = 0;
  for (receive(3); input_[read_bytes_ + size] != '\r'; receive(size + 2)) {
    if (++size > kBlockBytes) fail("does not speak RESP");
  }
  return std::string_view(input_).substr(std::exchange(read_bytes_, read_bytes_ + size + 2), size);
}

void Link::read_into(Reply& reply, size_t depth) {
  constexpr size_t kMaxDepth = 64;
  const std::string_view line = read_line();
  reply.marker = line.empty() ? ' ' : line[0];
  if (std::string_view(":#+-,(_").contains(reply.marker)) {
    reply.text = line.substr(1);
    return;
  }
  const bool is_string = std::string_view("$=!").contains(reply.marker);
  const auto size = is_string || reply.is_list() ? parse_integer(line.substr(1)) : std::nullopt;
  if (!size || *size > INT64_MAX / 4 || depth > kMaxDepth) fail("does not speak RESP");
  const auto count = static_cast<size_t>(*size);
  if (*size < 0) {
    reply.marker = '_';
  } else if (is_string) {
    receive(count + 2);
    reply.text.assign(input_, std::exchange(read_bytes_, read_bytes_ + count + 2), count);
    if (reply.marker == '=') reply.text.erase(0, std::string_view("txt:").size());
  } else {
    reply.elements.reserve(std::min(count, kBlockBytes));
    for (size_t left = reply.marker == '%' ? 2 * count : count; left != 0; --left)
      read_into(reply.elements.emplace_back(), depth + 1);
  }
}

Reply Link::read() {
  Reply reply;
  read_into(reply, 0);
  return reply;
}

}  // namespace winnow
