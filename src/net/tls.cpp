// Asio's TLS operations cannot be cancelled or tried without waiting. So each runs to its end on a
// buffer of the stream's own, and callers wait on a timer that stands for an event.
#include "net/tls.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <boost/asio/ssl.hpp>
#include <boost/asio/write.hpp>
#include <chrono>
#include <string>
#include <utility>

#include "base/files.h"

namespace winnow::net {
namespace {

namespace ssl = asio::ssl;
using boost::system::error_code;
using Clock = asio::steady_timer::clock_type;

constexpr std::chrono::seconds kHandshakeTimeout{10};
// The most that one record holds.
constexpr size_t kRecordBytes = size_t{16} << 10U;

class Stream final : public TlsStream, public std::enable_shared_from_this<Stream> {
 public:
  Stream(Socket socket, ssl::context& context)
      : stream_(std::move(socket), context),
        readable_(stream_.get_executor()),
        writable_(stream_.get_executor()) {}

  void shake_hands(std::function<void(std::shared_ptr<TlsStream>)> serve) {
    readable_.expires_after(kHandshakeTimeout);
    readable_.async_wait([self = shared_from_this()](error_code cancelled) {
      if (error_code ignored; !cancelled) std::ignore = self->socket().close(ignored);
    });
    stream_.async_handshake(ssl::stream_base::server, [self = shared_from_this(),
                                                       serve = std::move(serve)](error_code error) {
      self->readable_.cancel();
      if (error) return spdlog::debug("A TLS handshake failed: {}", error.message());
      serve(self);
    });
  }

  Socket& socket() override { return stream_.next_layer(); }

  size_t write_some(std::string_view bytes, error_code& error) override {
    error = write_error_;
    if (is_writing_ || error || sent_bytes_ != 0) return std::exchange(sent_bytes_, 0);
    output_ = bytes.substr(0, 4 * kRecordBytes);
    is_writing_ = true;
    asio::async_write(stream_, asio::buffer(output_),
                      [self = shared_from_this()](error_code failed, size_t sent) {
                        self->is_writing_ = false;
                        self->write_error_ = failed;
                        self->sent_bytes_ = sent;
                        self->writable_.cancel();
                      });
    return 0;
  }

  void await_writable(Done done) override {
    writable_.expires_at(is_writing_ ? Clock::time_point::max() : Clock::time_point::min());
    writable_.async_wait([done = std::move(done)](error_code) { done({}, 0); });
  }

  void read_some(std::span<char> space, Done done) override {
    const bool is_ready = !unread_.empty() || read_error_;
    readable_.expires_at(is_ready ? Clock::time_point::min() : Clock::time_point::max());
    readable_.async_wait([self = shared_from_this(), space, done = std::move(done)](error_code) {
      const size_t size = self->unread_.copy(space.data(), space.size());
      self->unread_.remove_prefix(size);
      if (size != 0) return done({}, size);
      done(self->read_error_ ? self->read_error_ : asio::error::operation_aborted, 0);
    });
    if (is_ready || std::exchange(is_reading_, true)) return;
    stream_.async_read_some(
        asio::buffer(input_), [self = shared_from_this()](error_code error, size_t size) {
          self->is_reading_ = false;
          // Each request says where it ends, so one that is cut short never runs.
          self->read_error_ = error == ssl::error::stream_truncated ? asio::error::eof : error;
          self->unread_ = {self->input_.data(), size};
          self->readable_.cancel();
        });
  }

  void cancel_read() override { readable_.cancel(); }

  void end_output() override {
    stream_.async_shutdown([self = shared_from_this()](error_code) {});
  }

 private:
  ssl::stream<Socket> stream_;
  asio::steady_timer readable_;
  asio::steady_timer writable_;
  std::array<char, kRecordBytes> input_;
  std::string_view unread_;
  std::string output_;
  size_t sent_bytes_ = 0;
  error_code read_error_;
  error_code write_error_;
  bool is_reading_ = false;
  bool is_writing_ = false;
};

// use(buffer, error) gives the file's content to OpenSSL.
template <class Use>
Status load_pem(std::string_view setting, const std::string& path, Use use) {
  if (path.empty()) return Error{fmt::format("tls-port needs {}", setting)};
  const auto text = read_text_file(path);
  error_code error;
  if (text) use(asio::buffer(*text), error);
  if (text && !error) return {};
  return Error{fmt::format("{}: {}", setting,
                           text ? "OpenSSL refuses it: " + error.message() : text.error().message)};
}

}  // namespace

struct TlsAcceptor::Context {
  ssl::context ssl{ssl::context::tls_server};
};

Result<TlsAcceptor> TlsAcceptor::create(const Settings& settings) {
  auto context = std::make_shared<Context>();
  ssl::context& ssl = context->ssl;
  SSL_CTX_set_min_proto_version(ssl.native_handle(), TLS1_2_VERSION);
  SSL_CTX_set_options(ssl.native_handle(), SSL_OP_NO_RENEGOTIATION);
  // A client's certificate is then checked for each connection.
  SSL_CTX_set_session_cache_mode(ssl.native_handle(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_options(ssl.native_handle(), SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(ssl.native_handle(), 0);
  // An encrypted key is refused, where OpenSSL would ask on the terminal.
  ssl.set_password_callback([](size_t, ssl::context::password_purpose) { return std::string(); });
  Status loaded = load_pem(
      "tls-cert-file", settings.tls_cert_file,
      [&](auto pem, error_code& error) { std::ignore = ssl.use_certificate_chain(pem, error); });
  if (loaded) {
    loaded = load_pem("tls-key-file", settings.tls_key_file, [&](auto pem, error_code& error) {
      std::ignore = ssl.use_private_key(pem, ssl::context::pem, error);
    });
  }
  if (loaded && SSL_CTX_check_private_key(ssl.native_handle()) != 1)
    loaded = Error{"tls-key-file is not the key of tls-cert-file"};
  if (loaded && !settings.tls_ca_cert_file.empty()) {
    ssl.set_verify_mode(ssl::verify_peer | ssl::verify_fail_if_no_peer_cert);
    loaded =
        load_pem("tls-ca-cert-file", settings.tls_ca_cert_file, [&](auto pem, error_code& error) {
          std::ignore = ssl.add_certificate_authority(pem, error);
        });
  }
  if (!loaded) return loaded.error();
  return TlsAcceptor(std::move(context));
}

void TlsAcceptor::accept(Socket socket,
                         std::function<void(std::shared_ptr<TlsStream>)> serve) const {
  std::make_shared<Stream>(std::move(socket), context_->ssl)->shake_hands(std::move(serve));
}

}  // namespace winnow::net
