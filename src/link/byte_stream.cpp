// Only Asio's asynchronous operations can be given up, so each is started and then awaited.
#include "link/byte_stream.h"

#include <fmt/format.h>

#include <boost/asio/connect.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/write.hpp>
#include <stdexcept>

namespace winnow {

namespace asio = boost::asio;
namespace ssl = asio::ssl;
using boost::system::error_code;

struct ByteStream::Finish {
  void operator()(error_code error, size_t bytes = 0) const {
    self->error_ = error;
    self->moved_bytes_ = bytes;
  }

  ByteStream* self;
};

ByteStream::ByteStream(const Address& address, Patience first_patience, const std::stop_token& stop)
    : patience(first_patience), stop_(stop), on_stop_(stop, [this] { context_.stop(); }) {
  if (!address.socket_path.empty()) {
    socket_.connect(asio::local::stream_protocol::endpoint(address.socket_path));
  } else {
    asio::ip::tcp::socket tcp(context_);
    const auto found =
        asio::ip::tcp::resolver(context_).resolve(address.host, std::to_string(address.port));
    asio::async_connect(tcp, found, [this](error_code error, const auto&) { error_ = error; });
    if (const error_code error = await()) throw boost::system::system_error(error);
    tcp.set_option(asio::ip::tcp::no_delay(true));
    socket_ = std::move(tcp);
  }
  if (address.has_tls) shake_hands(address);
}

error_code ByteStream::write(std::string_view bytes) {
  tls_ ? asio::async_write(*tls_, asio::buffer(bytes), Finish{this})
       : asio::async_write(socket_, asio::buffer(bytes), Finish{this});
  return await();
}

error_code ByteStream::append_some(std::string& input) {
  constexpr size_t kBlockBytes = size_t{64} << 10U;
  const size_t start = input.size();
  input.resize(start + kBlockBytes);
  const auto space = asio::buffer(&input[start], kBlockBytes);
  tls_ ? tls_->async_read_some(space, Finish{this}) : socket_.async_read_some(space, Finish{this});
  const error_code error = await();
  input.resize(start + moved_bytes_);
  return error == ssl::error::stream_truncated ? asio::error::eof : error;
}

error_code ByteStream::await() {
  Finish{this}(asio::error::timed_out);
  context_.restart();
  if (!stop_.stop_requested()) patience ? context_.run_for(*patience) : context_.run();
  return error_;
}

void ByteStream::shake_hands(const Address& address) {
  ssl::context& context = tls_context_.emplace(ssl::context::tls_client);
  address.ca_file.empty() ? context.set_default_verify_paths()
                          : context.load_verify_file(address.ca_file);
  if (!address.cert_file.empty()) context.use_certificate_chain_file(address.cert_file);
  if (!address.key_file.empty()) context.use_private_key_file(address.key_file, ssl::context::pem);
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
  const error_code error = await();
  const auto verdict = SSL_get_verify_result(session);
  if (error && verdict != X509_V_OK)
    throw std::runtime_error(
        fmt::format("its certificate is not trusted: {}", X509_verify_cert_error_string(verdict)));
  if (error) throw std::runtime_error("the TLS handshake failed: " + error.message());
}

}  // namespace winnow
