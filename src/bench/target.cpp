// The load uses epoll itself: an Asio client tries each read too early, and at one command a round
// trip that would make it slower than the servers that it measures.
#include "bench/target.h"

#include <sys/epoll.h>

#include <array>
#include <boost/asio/connect.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <cerrno>
#include <cstring>
#include <deque>
#include <sstream>
#include <stdexcept>
#include <system_error>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/text.h"
#include "bench/replies.h"

namespace winnow::bench {
namespace {

namespace asio = boost::asio;

constexpr int kSilenceLimitMillis = 60'000;

int connect_to(const std::string& address) {
  static asio::io_context context;
  try {
    const size_t colon = address.rfind(':');
    if (colon == std::string::npos) {
      asio::local::stream_protocol::socket socket(context);
      socket.connect(address);
      return socket.release();
    }
    std::string host = address.substr(0, colon);
    std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
    asio::ip::tcp::socket socket(context);
    asio::connect(socket,
                  asio::ip::tcp::resolver(context).resolve(host, address.substr(colon + 1)));
    socket.set_option(asio::ip::tcp::no_delay(true));
    return socket.release();
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error(
        fmt::format("cannot connect to {}: {}", address, error.code().message()));
  }
}

}  // namespace

class Target::Link {
 public:
  explicit Link(const Target& target) : target_(target), socket_(connect_to(target.address_)) {
    Script greeting;
    target.password_.empty() ? greeting.command({"PING"})
                             : greeting.command({"AUTH", target.password_});
    exchange(greeting);
  }

  std::string exchange(const Script& script) {
    std::string reply;
    send(script.commands(0, 1), 1);
    while (!is_answered()) reply += receive();
    return reply;
  }

  // It blocks if the pipeline is larger than the socket's buffer, as stock clients do.
  void send(std::string_view bytes, size_t commands) {
    awaited_ += commands;
    sent_at_nanos_ = steady_nanos();
    while (!bytes.empty()) {
      bytes.remove_prefix(checked(::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL)));
    }
  }

  // Gives the bytes that arrived.
  std::string_view receive() {
    std::memmove(buffer_.data(), unfinished_.data(), unfinished_.size());
    const size_t kept = unfinished_.size();
    const size_t size =
        checked(recv(socket_.get(), buffer_.data() + kept, buffer_.size() - kept, 0));
    const std::string_view all(buffer_.data(), kept + size);
    unfinished_ = all.substr(counter_.feed(all));
    if (!counter_.first_error().empty()) fail("replied " + printable(counter_.first_error()));
    return all.substr(kept);
  }

  bool is_answered() const { return counter_.replies() == awaited_; }
  float micros_since_sending() const {
    return static_cast<float>(steady_nanos() - sent_at_nanos_) / 1000;
  }
  uint64_t ones() const { return counter_.ones(); }
  int descriptor() const { return socket_.get(); }

  [[noreturn]] void fail(std::string_view what) const {
    throw std::runtime_error(fmt::format("{} {}", target_.address_, what));
  }

 private:
  size_t checked(ssize_t size) const {
    if (size == 0) fail("closed the connection");
    if (size < 0) fail("failed: " + std::generic_category().message(errno));
    return static_cast<size_t>(size);
  }

  const Target& target_;
  Descriptor socket_;
  std::array<char, size_t{64} << 10U> buffer_;
  std::string_view unfinished_{buffer_.data(), 0};
  ReplyCounter counter_;
  uint64_t awaited_ = 0;
  int64_t sent_at_nanos_ = 0;
};

Timing Target::play(const Script& script, Traffic traffic, const std::atomic<bool>* stop) const {
  const Descriptor poller(epoll_create1(EPOLL_CLOEXEC));
  std::deque<Link> links;
  while (links.size() < traffic.connections) {
    Link& link = links.emplace_back(*this);
    epoll_event event{.events = EPOLLIN, .data = {.ptr = &link}};
    epoll_ctl(poller.get(), EPOLL_CTL_ADD, link.descriptor(), &event);
  }
  Timing timing;
  timing.latency_micros.reserve((script.size() / traffic.pipeline) + 1);
  size_t sent = 0;
  size_t pipelines = 0;
  const auto send_next = [&](Link& link) {
    const size_t count = std::min(traffic.pipeline, script.size() - sent);
    if (count == 0 || (stop != nullptr && *stop && sent != 0)) return;
    link.send(script.commands(sent, sent + count), count);
    ++pipelines;
    sent += count;
  };

  const int64_t start_nanos = steady_nanos();
  for (Link& link : links) send_next(link);
  std::array<epoll_event, 64> events;
  while (timing.latency_micros.size() < pipelines) {
    const int ready = epoll_wait(poller.get(), events.data(), events.size(), kSilenceLimitMillis);
    if (ready == 0) links.front().fail("sent nothing for a minute");
    for (int i = 0; i < ready; ++i) {
      Link& link = *static_cast<Link*>(events[static_cast<size_t>(i)].data.ptr);
      link.receive();
      if (!link.is_answered()) continue;
      timing.latency_micros.push_back(link.micros_since_sending());
      send_next(link);
    }
  }
  timing.seconds = static_cast<double>(steady_nanos() - start_nanos) / 1e9;
  for (const Link& link : links) timing.ones += link.ones();
  return timing;
}

std::string Target::call(std::initializer_list<std::string_view> words) const {
  Script script;
  script.command(words);
  return Link(*this).exchange(script);
}

std::vector<std::string> Target::values(const Script& one_command) const {
  std::vector<std::string> values;
  std::istringstream lines(Link(*this).exchange(one_command));
  for (std::string line; std::getline(lines, line);) {
    if (line[0] == '$') {
      std::getline(lines, values.emplace_back());
    } else if (line[0] != '*') {
      values.push_back(line.substr(1));
    }
  }
  for (std::string& value : values) value.pop_back();
  return values;
}

double Target::integer(std::initializer_list<std::string_view> words) const {
  return std::stod(call(words).substr(1));
}

double Target::info_field(std::string_view name) const {
  const std::string info = call({"INFO"});
  const size_t at = info.find(fmt::format("\n{}:", name));
  if (at == std::string::npos)
    throw std::runtime_error(fmt::format("{} has no {} in INFO", address_, name));
  return std::stod(info.substr(at + name.size() + 2));
}

double Target::cpu_seconds() const {
  return info_field("used_cpu_sys") + info_field("used_cpu_user");
}

bool Target::has_command(std::string_view name) const {
  return call({"COMMAND", "INFO", name}).starts_with("*1\r\n*1");
}

bool Target::syncs_before_reply() const {
  return call({"CONFIG", "GET", "appendonly"}).ends_with("yes\r\n") &&
         call({"CONFIG", "GET", "appendfsync"}).ends_with("always\r\n");
}

}  // namespace winnow::bench
