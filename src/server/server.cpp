#include "server/server.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <chrono>
#include <csignal>
#include <deque>
#include <future>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "base/host_port.h"
#include "net/connection.h"
#include "net/event_loop.h"
#include "net/http.h"
#include "net/listener.h"
#include "server/dialer.h"
#include "server/etcd_store.h"
#include "server/instances.h"
#include "server/memory_keeper.h"
#include "types/upkeep.h"

namespace winnow {
namespace {

namespace asio = net::asio;
using boost::system::error_code;
using net::EventLoop;
using net::Listener;
using net::Socket;
using Addresses = std::vector<asio::ip::address>;
using Listeners = std::vector<std::unique_ptr<Listener>>;

constexpr std::chrono::milliseconds kSweepInterval{100};
// Early clients wait this long in the backlog, so that a quick start answers nobody with LOADING.
constexpr std::chrono::milliseconds kQuietLoadTime{250};
constexpr size_t kMaxStepsPerSweep = 4096;
// The service keeps a quarter of these. The rest are for a burst that its loop has yet to see.
constexpr size_t kMaxHttpConnections = 1024;
// Some of these may only be waiting for a key that a long request holds.
constexpr size_t kBackgroundThreads = 4;

bool reaches_beyond_loopback(const Addresses& addresses) {
  return !std::ranges::all_of(addresses, &asio::ip::address::is_loopback);
}

class Server {
 public:
  explicit Server(ServerState& state) : state_(state), settings_(state.settings) {
    for (uint64_t i = 0; i < settings_.threads; ++i) loops_.emplace_back("winnow-loop");
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  ~Server() { std::ignore = stop(); }

  Status listen() {
    if (settings_.port == 0 && settings_.tls_port == 0 && settings_.unixsocket.empty()) {
      return Error{"port is 0 and there is no unixsocket or tls-port, so no client could connect"};
    }
    if (settings_.replicates_over_tls && settings_.tls_port == 0)
      return Error{"tls-replication needs tls-port"};
    if (const Status prepared = prepare_cluster(); !prepared) return prepared.error();
    if (settings_.tls_port != 0) {
      auto tls = net::TlsAcceptor::create(settings_);
      if (!tls) return tls.error();
      tls_ = std::move(*tls);
    }
    for (const auto& [port, listeners] :
         {std::pair(settings_.port, &resp_listeners_), {settings_.tls_port, &tls_listeners_}}) {
      const auto exposed =
          listen_on_tcp(settings_.bind, port, settings_.requirepass, "requirepass", *listeners);
      if (!exposed) return exposed.error();
      settings_.is_exposed |= *exposed;
    }
    if (!settings_.unixsocket.empty()) {
      auto listener = Listener::on_unix(control_, settings_.unixsocket,
                                        static_cast<uint32_t>(settings_.unixsocket_permissions));
      if (!listener) return listener.error();
      resp_listeners_.push_back(std::move(*listener));
    }
    const auto metrics = listen_on_tcp(settings_.metrics_bind, settings_.metrics_port,
                                       settings_.metrics_token, "metrics-token", http_listeners_);
    return metrics ? Status{} : Error{"metrics: " + metrics.error().message};
  }

  Status run() {
    state_.request_shutdown = [this] { control_.stop(); };
    // A handler calls it, and a thread parses for one session at a time.
    state_.declare_instances = [this] {
      std::async(std::launch::async, [this] { declare_late(); }).get();
    };
    signals_.async_wait([this](error_code, int signal) {
      spdlog::info("Received {}", signal == SIGINT ? "SIGINT" : "SIGTERM");
      control_.stop();
    });
    // Sentinel asks for the role while the data loads.
    if (const Status opened = state_.storage.open(); !opened) return opened.error();
    if (const Status read = state_.replication.read_role(); !read) return read.error();
    state_.replication.node().dial = make_dialer(settings_);
    state_.is_loading = true;
    memory_keeper_ = keep_memory(state_);
    loader_ = std::async(std::launch::async, [this] { load(); });
    loader_.wait_for(kQuietLoadTime);
    for (const auto& listener : http_listeners_) {
      listener->start([this](Socket socket) { accept_scraper(std::move(socket)); });
      spdlog::info("Status at http://{0}/, metrics at http://{0}/metrics", listener->name());
    }
    for (const auto& listener : resp_listeners_) {
      listener->start([this](Socket socket) { accept_client(std::move(socket)); });
      spdlog::info("Listening on {}", listener->name());
    }
    for (const auto& listener : tls_listeners_) {
      listener->start([this](Socket socket) { accept_tls_client(std::move(socket)); });
      spdlog::info("Listening with TLS on {}", listener->name());
    }
    control_.run();
    const Status stopped = stop();
    return load_outcome_ ? stopped : load_outcome_;
  }

 private:
  // Clients, the other shards and its own primary must all know a server by one address.
  Status prepare_cluster() {
    if (!settings_.is_in_cluster()) return {};
    if (settings_.announced_host.empty()) {
      const auto addresses = net::resolve_hosts(settings_.bind);
      if (!addresses) return addresses.error();
      if (addresses->front().is_unspecified())
        return Error{"in a cluster, a server that binds every address needs replica-announce-ip"};
      settings_.announced_host = addresses->front().to_string();
    }
    const uint64_t port = state_.replication.node().standing().port;
    if (port == 0) return Error{"a cluster needs a TCP port, or with tls-replication a TLS port"};
    address_ = HostPort{settings_.announced_host, static_cast<uint16_t>(port)}.text();
    auto store = make_etcd_store(settings_);
    if (!store) return store.error();
    map_store_ = std::move(*store);
    return {};
  }

  // On a thread of its own.
  void load() {
    Status loaded = state_.storage.load();
    if (loaded) loaded = state_.replication.start();
    if (loaded && map_store_) loaded = state_.cluster.start(std::move(map_store_), address_);
    has_declared_ = state_.replication.may_write();
    if (loaded && has_declared_) loaded = create_declared_instances(state_);
    state_.is_loading = !loaded;
    asio::post(control_, [this, loaded] {
      load_outcome_ = loaded;
      if (!loaded) return control_.stop();
      spdlog::info("Ready to accept connections");
      sweep();
    });
  }

  // A long request and a wait for the log hold their connection and report back to its loop, so the
  // loops must be still but alive while the last ones end.
  Status stop() {
    if (std::exchange(is_stopped_, true)) return {};
    for (EventLoop& loop : loops_) loop.stop();
    metrics_loop_.stop();
    memory_keeper_ = {};
    state_.storage.cancel();
    if (loader_.valid()) loader_.wait();
    state_.cluster.stop();
    state_.replication.stop();
    background_.finish();
    http_.finish();
    state_.request_shutdown = state_.declare_instances = [] {};
    const Status closed = state_.storage.close();
    return closed ? closed : Error{"the log was not sealed: " + closed.error().message};
  }

  // Gives whether it listens beyond loopback.
  Result<bool> listen_on_tcp(const std::string& hosts, uint64_t port, const Password& secret,
                             std::string_view secret_name, Listeners& listeners) {
    if (port == 0) return false;
    const auto addresses = net::resolve_hosts(hosts);
    if (!addresses) return addresses.error();
    const bool is_exposed = reaches_beyond_loopback(*addresses);
    if (is_exposed && !secret.is_set()) {
      return Error{fmt::format("'{0}' is not loopback, so set --{1} or --{1}-file",
                               printable(hosts), secret_name)};
    }
    for (const auto& address : *addresses) {
      auto listener = Listener::on_tcp(control_, address, static_cast<uint16_t>(port));
      if (!listener) return listener.error();
      listeners.push_back(std::move(*listener));
    }
    return is_exposed;
  }

  EventLoop& least_busy_loop() {
    return *std::ranges::min_element(loops_, {}, &EventLoop::connection_count);
  }

  void accept_client(Socket accepted) {
    least_busy_loop().adopt(
        std::move(accepted), [this](Socket socket, EventLoop::Membership membership) {
          net::serve_resp(std::move(socket), state_, background_, std::move(membership));
        });
  }

  void accept_tls_client(Socket accepted) {
    least_busy_loop().adopt(std::move(accepted), [this](Socket socket,
                                                        const EventLoop::Membership& membership) {
      tls_->accept(std::move(socket), [this, membership](std::shared_ptr<net::TlsStream> stream) {
        net::serve_resp(std::move(stream), state_, background_, membership);
      });
    });
  }

  void accept_scraper(Socket accepted) {
    if (metrics_loop_.connection_count() >= kMaxHttpConnections) return;
    metrics_loop_.adopt(std::move(accepted),
                        [this](Socket socket, EventLoop::Membership membership) {
                          http_.serve(std::move(socket), std::move(membership));
                        });
  }

  // For a server that could not write when it started, or had no slots.
  void declare_late() {
    if (const Status created = create_declared_instances(state_); !created)
      spdlog::error("{}", created.error().message);
  }

  void sweep() {
    const bool may_write = state_.replication.may_write();
    if (may_write && !std::exchange(has_declared_, true))
      background_.post(state_.declare_instances);
    upkeep_(may_write);
    const bool is_behind =
        may_write && state_.keyspace.remove_expired(unix_millis(), kMaxStepsPerSweep);
    state_.storage.tick();
    if (state_.replication.gate().has_whole_data)
      state_.validator.tick(std::chrono::seconds(settings_.validate_interval_seconds));
    sweep_timer_.expires_after(is_behind ? std::chrono::milliseconds(1) : kSweepInterval);
    sweep_timer_.async_wait([this](error_code cancelled) {
      if (!cancelled) sweep();
    });
  }

  ServerState& state_;
  Settings& settings_;
  asio::io_context control_;
  asio::signal_set signals_{control_, SIGINT, SIGTERM};
  asio::steady_timer sweep_timer_{control_};
  Listeners resp_listeners_;
  Listeners tls_listeners_;
  std::optional<net::TlsAcceptor> tls_;
  Listeners http_listeners_;
  std::deque<EventLoop> loops_;
  EventLoop metrics_loop_{"winnow-metrics"};
  net::HttpService http_{state_};
  Background background_{kBackgroundThreads};
  std::string address_;
  std::unique_ptr<cluster::MapStore> map_store_;
  std::future<void> loader_;
  std::jthread memory_keeper_;
  Upkeep upkeep_ = make_upkeep(state_.keyspace, background_);
  Status load_outcome_;
  bool has_declared_ = false;
  bool is_stopped_ = false;
};

}  // namespace

Status run_server(ServerState& state) {
  Server server(state);
  if (const Status listening = server.listen(); !listening) return listening.error();
  return server.run();
}

}  // namespace winnow
