// A connection reads, runs what it has read, and sends the replies at the end of its loop's round.
//
// Replies that wait for the log are sent when it calls back, and the connection runs on meanwhile.
//
// When a client does not read, its commands are paused but its input is still taken, up to a limit.
// So a client that writes a whole pipeline before it reads any reply does not deadlock.
//
// The input buffer must not move while a read is pending or a long request runs, and the output
// belongs to the background thread during such a request.
#include "net/connection.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <exception>
#include <functional>
#include <optional>
#include <utility>

#include "command/session.h"

namespace winnow::net {
namespace {

using boost::system::error_code;
using Next = Session::Next;

// Reads start small, for the many idle clients, and double while they come back full.
constexpr size_t kMinReadBytes = size_t{2} << 10U;
constexpr size_t kMaxReadBytes = size_t{64} << 10U;
constexpr size_t kKeptBufferBytes = 2 * kMaxReadBytes;
// Closing with input unread resets the connection, which can destroy the last reply on its way.
constexpr std::chrono::seconds kLingerTime{1};
constexpr std::chrono::milliseconds kStallCheckInterval{100};

class Connection final : public EventLoop::Participant,
                         public std::enable_shared_from_this<Connection> {
 public:
  // It has one of the first two.
  Connection(std::optional<Socket> plain, std::shared_ptr<TlsStream> tls, ServerState& server,
             Background& background, EventLoop::Membership membership)
      : plain_(std::move(plain)),
        tls_(std::move(tls)),
        socket_(tls_ ? tls_->socket() : *plain_),
        timer_(socket_.get_executor()),
        wait_timer_(socket_.get_executor()),
        settings_(server.settings),
        replication_(server.replication),
        background_(background),
        membership_(std::move(membership)),
        input_(server.client_memory),
        session_(server, make_transport()) {}

  void start() {
    socket_.non_blocking(true);
    session_.client().transport.close = from_any_thread(&Connection::close);
    session_.client().transport.wake = from_any_thread(&Connection::advance);
    if (!session_.admit()) next_ = Next::kClose;
    advance();
  }

  void send_replies() override { write_output(); }

  void resume() override {
    is_in_round_ = false;
    advance();
  }

 private:
  std::function<void()> from_any_thread(void (Connection::*act)()) {
    return [executor = socket_.get_executor(), weak = weak_from_this(), act] {
      asio::post(executor, [weak, act] {
        if (const auto self = weak.lock()) std::invoke(act, *self);
      });
    };
  }

  Transport make_transport() {
    error_code error;
    const Protocol::endpoint local = socket_.local_endpoint();
    const Protocol::endpoint remote = socket_.remote_endpoint(error);
    const bool has_remote = !error && local.protocol().family() != AF_UNIX;
    return {describe(has_remote ? remote : local), describe(local), socket_.native_handle(), {}};
  }

  bool is_idle() const { return socket_.is_open() && !is_in_background_ && !is_in_round_; }

  // Every event ends here: it does what can be done now, or waits for whatever is needed next.
  void advance() {
    if (!is_idle()) return;
    try {
      send();
      if (!socket_.is_open()) return;
      if (next_ == Next::kWait && session_.is_wait_over()) next_ = Next::kRun;
      const bool is_listening = next_ == Next::kReadInput || next_ == Next::kWait;
      if (is_listening && session_.has_pushes()) next_ = Next::kRun;
      if (next_ != Next::kRun || session_.is_paused()) return wait_for_next();
      take(session_.run(input_.view()));
      join_round();
    } catch (const std::exception& error) {
      spdlog::error("Dropped a connection: {}", error.what());
      close();
    }
  }

  void join_round() {
    is_in_round_ = true;
    membership_->finish_with_round(shared_from_this());
  }

  void take(Session::Progress progress) {
    input_.consume(progress.consumed);
    next_ = progress.next;
    if (next_ == Next::kWait) watch_wait();
  }

  void watch_wait() {
    wait_timer_.expires_at(session_.end_of_wait());
    wait_timer_.async_wait([weak = weak_from_this()](error_code cancelled) {
      if (const auto self = weak.lock(); self && !cancelled) self->advance();
    });
  }

  void wait_for_next() {
    // Replies that are held go out first, because a long request takes the output with it.
    if (next_ == Next::kRunLongRequest) return is_waiting_for_log_ ? void() : run_in_background();
    if (next_ == Next::kRunSoon) return run_soon();
    if ((next_ == Next::kReadInput || next_ == Next::kWait) && is_input_over_) next_ = Next::kClose;
    if (next_ == Next::kClose) return finish();
    // A client that has sent all it had is waiting for its replies, so a read would find nothing.
    if (!is_waiting_for_log_ || has_more_input_ || next_ == Next::kWait) read();
  }

  void run_soon() {
    if (std::exchange(is_resting_, true)) return;
    const auto timer =
        std::make_shared<asio::steady_timer>(socket_.get_executor(), Session::kRetryDelay);
    timer->async_wait([self = shared_from_this(), timer](error_code) {
      self->is_resting_ = false;
      self->next_ = Next::kRun;
      self->advance();
    });
  }

  void run_in_background() {
    is_in_background_ = true;
    background_.post([self = shared_from_this(), input = input_.view()]() mutable {
      std::optional<Session::Progress> progress;
      try {
        progress = self->session_.run_long_request(input);
      } catch (const std::exception& error) {
        spdlog::error("Dropped a connection: {}", error.what());
      }
      const auto executor = self->socket_.get_executor();
      asio::post(executor, [self = std::move(self), progress] {
        self->is_in_background_ = false;
        progress ? self->take(*progress) : self->close();
        self->advance();
      });
    });
  }

  // Gives whether sendable output is left.
  bool write_output() {
    const std::string_view output = session_.sendable_output();
    if (output.empty() || is_waiting_to_send_) return !output.empty();
    error_code error;
    const size_t sent_bytes =
        tls_ ? tls_->write_some(output, error) : socket_.write_some(asio::buffer(output), error);
    if (error && error != asio::error::would_block) {
      close();
      return false;
    }
    session_.consume_output(sent_bytes, kKeptBufferBytes);
    if (sent_bytes != 0) stall_.reset();
    return sent_bytes < output.size();
  }

  void await_log() {
    const auto position = session_.awaited_position();
    if (!position || std::exchange(is_waiting_for_log_, true)) return;
    replication_.await(*position, [self = shared_from_this()]() mutable {
      const auto executor = self->socket_.get_executor();
      asio::post(executor, [self = std::move(self)] {
        self->is_waiting_for_log_ = false;
        if (self->is_idle()) self->join_round();
      });
    });
  }

  void send() {
    const bool is_blocked = write_output();
    await_log();
    if (!is_blocked || is_waiting_to_send_) return;
    is_waiting_to_send_ = true;
    auto go_on = [self = shared_from_this()](error_code failed, size_t /*bytes*/ = 0) {
      self->is_waiting_to_send_ = false;
      !failed || failed == asio::error::operation_aborted ? self->advance() : self->close();
    };
    tls_ ? tls_->await_writable(std::move(go_on))
         : socket_.async_wait(Socket::wait_write, std::move(go_on));
  }

  // The setting that forbids more input just now, or null.
  const char* input_limit_reached() const {
    if (input_.size() < kMaxReadBytes) return nullptr;
    if (input_.size() >= session_.max_input_bytes()) return "client-query-buffer-limit";
    return input_.can_reserve(read_bytes_) ? nullptr : "maxmemory-clients";
  }

  void read() {
    // A read that began behind a backlog pins the backlog's buffer, for as long as the client
    // idles.
    if (is_reading_ && input_.empty() && input_.capacity() > kKeptBufferBytes)
      tls_ ? tls_->cancel_read() : socket_.cancel();
    if (is_reading_ || is_input_over_) return;
    if (const char* limit = input_limit_reached()) {
      // A paused client may yet read and make room. An unfinished request never will.
      if (next_ == Next::kRun) return watch_stall(limit, stall_timeout());
      spdlog::warn("Closing {}: its request is over {}", address(), limit);
      session_.reply().error(fmt::format("ERR request is larger than '{}' allows", limit));
      next_ = Next::kClose;
      return join_round();
    }
    if (next_ != Next::kClose) stall_.reset();
    is_reading_ = true;
    input_.trim(kKeptBufferBytes);
    char* space = input_.reserve(read_bytes_);
    const size_t size = std::min(input_.spare(), kKeptBufferBytes);
    auto take_input = [self = shared_from_this(), size](error_code error, size_t received) {
      // TLS gives a record at a time, and more may have come.
      self->on_read(error, received, received == size || (self->tls_ && received >= kMinReadBytes));
    };
    tls_ ? tls_->read_some({space, size}, std::move(take_input))
         : socket_.async_read_some(asio::buffer(space, size), std::move(take_input));
  }

  void on_read(error_code error, size_t received, bool filled_buffer) {
    is_reading_ = false;
    is_input_over_ = error == asio::error::eof;
    if (error && !is_input_over_ && error != asio::error::operation_aborted) return close();
    input_.commit(received);
    has_more_input_ = filled_buffer;
    if (filled_buffer) read_bytes_ = std::min(2 * read_bytes_, kMaxReadBytes);
    if (next_ == Next::kReadInput && received != 0) next_ = Next::kRun;
    advance();
  }

  // Sends what is left while it throws input away, then closes.
  void finish() {
    session_.stop_listening();
    input_.consume(input_.size());
    if (!session_.has_output()) {
      if (is_input_over_) return close();
      if (!std::exchange(is_lingering_, true)) {
        error_code ignored;
        tls_ ? tls_->end_output()
             : static_cast<void>(socket_.shutdown(Socket::shutdown_send, ignored));
        watch_stall(nullptr, kLingerTime);
      }
    } else {
      watch_stall("the end of its connection", stall_timeout());
    }
    read();
  }

  std::chrono::seconds stall_timeout() const {
    return std::chrono::seconds(settings_.stall_timeout_seconds);
  }

  // Closes after `patience`, unless the connection moves first. It also tries again meanwhile,
  // because no event says that other clients have freed their share of the buffer budget.
  void watch_stall(const char* reached, std::chrono::seconds patience) {
    if (!stall_) stall_ = Stall{std::chrono::steady_clock::now() + patience, reached};
    if (!std::exchange(is_timer_set_, true)) check_stall_soon();
  }

  void check_stall_soon() {
    timer_.expires_after(kStallCheckInterval);
    timer_.async_wait([self = shared_from_this()](error_code cancelled) {
      if (!cancelled) self->check_stall();
    });
  }

  void check_stall() {
    advance();
    is_timer_set_ = stall_ && socket_.is_open();
    if (!is_timer_set_) return;
    if (std::chrono::steady_clock::now() < stall_->deadline) return check_stall_soon();
    if (stall_->reached != nullptr) {
      spdlog::warn("Closing {}: it reads no replies and has reached {}", address(),
                   stall_->reached);
    }
    close();
  }

  void close() {
    error_code ignored;
    std::ignore = socket_.close(ignored);
    timer_.cancel(ignored);
    if (!is_in_background_) session_.stop_listening();
  }

  const std::string& address() { return session_.client().transport.address; }

  struct Stall {
    std::chrono::steady_clock::time_point deadline;
    // For the log. Null where closing is the normal end.
    const char* reached;
  };

  std::optional<Socket> plain_;
  std::shared_ptr<TlsStream> tls_;
  Socket& socket_;
  asio::steady_timer timer_;
  asio::steady_timer wait_timer_;
  const Settings& settings_;
  replication::Replication& replication_;
  Background& background_;
  EventLoop::Membership membership_;
  ByteBuffer input_;
  Session session_;
  size_t read_bytes_ = kMinReadBytes;
  std::optional<Stall> stall_;
  Next next_ = Next::kReadInput;
  bool is_reading_ = false;
  bool has_more_input_ = false;
  bool is_waiting_to_send_ = false;
  bool is_waiting_for_log_ = false;
  bool is_resting_ = false;
  bool is_in_round_ = false;
  bool is_in_background_ = false;
  bool is_timer_set_ = false;
  bool is_lingering_ = false;
  bool is_input_over_ = false;
};

}  // namespace

void serve_resp(Socket socket, ServerState& server, Background& background,
                EventLoop::Membership membership) {
  std::make_shared<Connection>(std::move(socket), nullptr, server, background,
                               std::move(membership))
      ->start();
}

void serve_resp(std::shared_ptr<TlsStream> stream, ServerState& server, Background& background,
                EventLoop::Membership membership) {
  std::make_shared<Connection>(std::nullopt, std::move(stream), server, background,
                               std::move(membership))
      ->start();
}

}  // namespace winnow::net
