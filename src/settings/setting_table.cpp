#include "settings/setting_table.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <type_traits>
#include <vector>

#include "base/host_port.h"
#include "base/numbers.h"
#include "winnow/filter.h"

namespace winnow {
namespace {

using Change = Setting::Change;
using Parsed = Result<Change>;

constexpr int64_t kNoMax = INT64_MAX;
constexpr auto kKiB = static_cast<int64_t>(Settings::kKiB);
constexpr auto kGiB = static_cast<int64_t>(Settings::kGiB);

template <class Field, class T>
Change assign(Field Settings::* field, const T& value) {
  return [field, value](Settings& settings) { settings.*field = value; };
}

template <class Field>
Setting ranged(Setting setting, Field Settings::* field, int64_t min, int64_t max,
               Result<int64_t> (*read)(std::string_view)) {
  setting.changes_at_run_time = !std::is_arithmetic_v<Field>;
  setting.parse = [=](std::string_view text, const Settings&) -> Parsed {
    const auto value = read(text);
    if (!value) return value.error();
    if (*value < min || *value > max) {
      return Error{fmt::format("argument must be between {} and {} inclusive", min, max)};
    }
    return assign(field, static_cast<decltype(+std::declval<Field&>())>(*value));
  };
  setting.show = [field](const Settings& settings) { return fmt::to_string(+(settings.*field)); };
  return setting;
}

Setting named(std::string_view name, std::string_view value_name, std::string_view help,
              bool changes_at_run_time = false) {
  return {name, value_name, help, changes_at_run_time, {}, {}};
}

template <class Field>
Setting number(std::string_view name, Field Settings::* field, int64_t min, int64_t max,
               std::string_view help) {
  return ranged(named(name, "N", help), field, min, max, [](std::string_view text) {
    const auto value = parse_integer(text);
    return value ? Result<int64_t>(*value) : Error{"argument couldn't be parsed into an integer"};
  });
}

Setting size(std::string_view name, Settings::Number Settings::* field, int64_t min, int64_t max,
             std::string_view help) {
  return ranged(named(name, "SIZE", help), field, min, max, [](std::string_view text) {
    const auto value = parse_byte_size(text);
    return value ? Result<int64_t>(static_cast<int64_t>(*value))
                 : Error{"argument must be a memory value"};
  });
}

Setting text(std::string_view name, std::string_view value_name, std::string Settings::* field,
             std::string_view help) {
  Setting setting = named(name, value_name, help);
  setting.parse = [field](std::string_view value, const Settings&) -> Parsed {
    return assign(field, std::string(value));
  };
  setting.show = [field](const Settings& settings) { return settings.*field; };
  return setting;
}

Setting password(std::string_view name, Password Settings::* field, bool changes_at_run_time,
                 std::string_view help) {
  Setting setting = named(name, "SECRET", help, changes_at_run_time);
  setting.parse = [field](std::string_view value, const Settings& now) -> Parsed {
    if (value.empty() && now.is_exposed && field == &Settings::requirepass) {
      return Error{"a server that listens beyond loopback must keep a password"};
    }
    return Change([field, text = std::string(value)](Settings& s) { (s.*field).set(text); });
  };
  setting.show = [field](const Settings& settings) { return (settings.*field).get(); };
  return setting;
}

template <class Field>
Setting one_of_two(std::string_view name, std::string_view value_name, Field Settings::* field,
                   std::string_view help) {
  const std::string_view on = value_name.substr(0, value_name.find('|'));
  const std::string_view off = value_name.substr(on.size() + 1);
  Setting setting = named(name, value_name, help, !std::is_arithmetic_v<Field>);
  setting.parse = [=](std::string_view value, const Settings&) -> Parsed {
    const std::string word = to_lower(value);
    if (word != on && word != off)
      return Error{fmt::format("argument must be '{}' or '{}'", on, off)};
    return assign(field, word == on);
  };
  setting.show = [=](const Settings& settings) { return std::string(settings.*field ? on : off); };
  return setting;
}

Setting primary_address() {
  Setting setting = text("replicaof", "HOST:PORT", &Settings::replicaof,
                         "Primary to follow, until REPLICAOF names another or none");
  setting.parse = [](std::string_view value, const Settings&) -> Parsed {
    const auto address = HostPort::parse(value);
    if (!address && !value.empty()) return address.error();
    return assign(&Settings::replicaof, address ? address->text() : "");
  };
  return setting;
}

Setting announced_host() {
  Setting setting = text("replica-announce-ip", "HOST", &Settings::announced_host,
                         "Where others reach this server, if not where its connections come from");
  setting.parse = [](std::string_view value, const Settings&) -> Parsed {
    const auto address = HostPort::from(value, "1");
    if (!address && !value.empty()) return address.error();
    return assign(&Settings::announced_host, std::string(value));
  };
  return setting;
}

Setting socket_permissions() {
  Setting setting = named("unixsocketperm", "OCTAL", "Permissions of the Unix socket");
  setting.parse = [](std::string_view value, const Settings&) -> Parsed {
    uint64_t mode = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), mode, 8);
    if (error != std::errc{} || end != value.data() + value.size() || mode > 0777) {
      return Error{"argument must be an octal mode such as 770"};
    }
    return assign(&Settings::unixsocket_permissions, mode);
  };
  setting.show = [](const Settings& s) { return fmt::format("{:o}", s.unixsocket_permissions); };
  return setting;
}

Setting log_level() {
  struct Level {
    std::string_view name;
    spdlog::level::level_enum level;
  };
  static constexpr std::array<Level, 5> kLevels = {{{"debug", spdlog::level::trace},
                                                    {"verbose", spdlog::level::debug},
                                                    {"notice", spdlog::level::info},
                                                    {"warning", spdlog::level::warn},
                                                    {"nothing", spdlog::level::off}}};
  Setting setting = named("loglevel", "LEVEL", "debug, verbose, notice, warning or nothing", true);
  setting.parse = [](std::string_view value, const Settings&) -> Parsed {
    const auto* found = std::ranges::find(kLevels, to_lower(value), &Level::name);
    if (found == kLevels.end()) {
      return Error{
          "argument(s) must be one of the following: debug, verbose, notice, warning, nothing"};
    }
    return Change([found](Settings&) { spdlog::set_level(found->level); });
  };
  setting.show = [](const Settings&) {
    return std::string(
        std::ranges::lower_bound(kLevels, spdlog::get_level(), {}, &Level::level)->name);
  };
  return setting;
}

Setting durability() {
  static constexpr std::array<std::string_view, 3> kNames = {"always", "everysec", "none"};
  Setting setting = named("durability", "MODE",
                          "always: reply after fsync. everysec: fsync each second. none: no log");
  setting.parse = [](std::string_view value, const Settings&) -> Parsed {
    const auto* found = std::ranges::find(kNames, to_lower(value));
    if (found == kNames.end()) return Error{"argument must be always, everysec or none"};
    return assign(&Settings::durability, static_cast<Durability>(found - kNames.begin()));
  };
  setting.show = [](const Settings& s) {
    return std::string(kNames.at(static_cast<size_t>(s.durability)));
  };
  return setting;
}

Setting error_rate(std::string_view name, std::atomic<double> Settings::* field, double min,
                   std::string_view help) {
  Setting setting = named(name, "P", help, true);
  setting.parse = [=](std::string_view value, const Settings&) -> Parsed {
    const auto error = parse_double(value);
    if (!error || *error < min || *error >= 1) {
      return Error{fmt::format("argument must be an error rate from {} to below 1", min)};
    }
    return assign(field, std::min(*error, FilterParams::kMaxError));
  };
  setting.show = [=](const Settings& s) { return fmt::to_string((s.*field).load()); };
  return setting;
}

std::vector<Setting> make_table() {
  using S = Settings;
  return {
      text("bind", "ADDRESSES", &S::bind,
           "Addresses to listen on, apart by spaces. Beyond loopback it needs a password"),
      number("port", &S::port, 0, 65535, "TCP port; 0 turns TCP off"),
      text("unixsocket", "PATH", &S::unixsocket, "Also listen on this Unix socket"),
      socket_permissions(),
      number("tls-port", &S::tls_port, 0, 65535, "Port for clients with TLS; 0 turns it off"),
      text("tls-cert-file", "FILE", &S::tls_cert_file,
           "The server's certificate and its chain, as PEM"),
      text("tls-key-file", "FILE", &S::tls_key_file, "Its private key, as PEM"),
      text("tls-ca-cert-file", "FILE", &S::tls_ca_cert_file,
           "If set, each TLS client needs a certificate from one of these authorities"),
      text("metrics-bind", "ADDRESSES", &S::metrics_bind,
           "Addresses of the metrics port. Beyond loopback it needs a token"),
      number("metrics-port", &S::metrics_port, 0, 65535,
             "Port of /metrics, the probes and the status page; 0 turns it off"),
      number("metrics-max-instances", &S::metrics_max_instances, 0, 100'000,
             "Keys that get series and rows of their own; the rest are summed by type"),
      number("threads", &S::threads, 1, 1024, "Threads that serve clients"),
      log_level(),
      text("dir", "PATH", &S::dir, "Directory of the log and the snapshot"),
      durability(),
      size("snapshot-log-size", &S::snapshot_log_bytes, kKiB, kNoMax,
           "Size that the log must reach before a snapshot replaces it"),
      number("snapshot-log-percent", &S::snapshot_log_percent, 0, 100'000,
             "The same, as a share of the memory in use; both must be reached"),
      primary_address(),
      one_of_two("repl-mode", "sync|async", &S::replicates_synchronously,
                 "sync: a write waits for the replicas that are in sync. async: it does not"),
      number("min-replicas-to-write", &S::min_replicas, 0, 1000,
             "Replicas in sync that a primary needs, once it has had one"),
      number("repl-lease-ms", &S::lease_millis, 100, 600'000,
             "Milliseconds that writers wait for a silent replica"),
      size("repl-backlog-size", &S::backlog_bytes, 0, kNoMax,
           "Log that is kept on disk for replicas to resume from, though a snapshot has replaced "
           "it"),
      number("replica-priority", &S::replica_priority, 0, INT32_MAX,
             "Sentinel promotes the replica with the lowest; 0 is never"),
      one_of_two("replica-serve-stale-data", "yes|no", &S::serves_stale_data,
                 "Answer reads without a lease, though they may miss acknowledged writes"),
      announced_host(),
      number("replica-announce-port", &S::announced_port, 0, 65535,
             "The same for its port; 0 is the one that it listens on"),
      one_of_two("tls-replication", "yes|no", &S::replicates_over_tls,
                 "Reach the other servers by TLS, and tell them tls-port"),
      password("masterauth", &S::masterauth, true,
               "Password of the other servers, if it is not requirepass"),
      text("cluster-etcd", "URLS", &S::etcd_urls,
           "The etcd that holds the slot map, apart by commas. It makes this a node of a cluster"),
      text("cluster-name", "NAME", &S::cluster_name, "Tells apart the clusters that share an etcd"),
      text("etcd-ca-cert-file", "FILE", &S::etcd_ca_cert_file,
           "Authorities to trust for an https etcd, in place of the system's"),
      text("etcd-cert-file", "FILE", &S::etcd_cert_file, "The certificate to show it, as PEM"),
      text("etcd-key-file", "FILE", &S::etcd_key_file, "Its private key, as PEM"),
      text("etcd-user", "NAME", &S::etcd_user, "The user, for an etcd with authentication"),
      password("etcd-password", &S::etcd_password, false, "That user's password"),
      password("requirepass", &S::requirepass, true, "Password that clients must give"),
      text("requirepass-file", "FILE", &S::requirepass_file, "File that holds that password"),
      password("metrics-token", &S::metrics_token, false,
               "Token that /metrics and the status page ask for"),
      text("metrics-token-file", "FILE", &S::metrics_token_file, "File that holds that token"),
      size("maxmemory", &S::max_memory_bytes, 0, kNoMax,
           "Memory for keys and values; 0 is no limit"),
      size("maxmemory-clients", &S::max_client_memory_bytes, 0, kNoMax,
           "Memory for all clients' buffers together; 0 is no limit"),
      number("maxclients", &S::max_clients, 1, kNoMax, "Connections at a time"),
      number("max-arguments", &S::max_arguments, 16, INT32_MAX, "Arguments of one command"),
      size("proto-max-bulk-len", &S::max_argument_bytes, kKiB, 2 * kGiB,
           "Size of one argument, and of a string"),
      number("unauthenticated-max-arguments", &S::unauthenticated_max_arguments, 7, INT32_MAX,
             "Arguments of one command before AUTH"),
      size("unauthenticated-max-bulk-len", &S::unauthenticated_max_argument_bytes, kKiB, 2 * kGiB,
           "Size of one argument before AUTH"),
      size("client-query-buffer-limit", &S::max_query_buffer_bytes, 1024 * kKiB, kNoMax,
           "One client's input that has not run yet, and its open transaction"),
      size("client-reply-buffer-limit", &S::max_reply_buffer_bytes, 1024 * kKiB, kNoMax,
           "One client's unsent replies; a reply that would pass it becomes an error"),
      size("client-reply-pause", &S::reply_pause_bytes, kKiB, kNoMax,
           "Unsent replies at which a client's commands wait until it reads"),
      number(
          "client-stall-timeout", &S::stall_timeout_seconds, 1, INT32_MAX,
          "Seconds until a client whose buffers are both full, and that reads nothing, is closed"),
      number("slowlog-log-slower-than", &S::slowlog_threshold_micros, -1, kNoMax,
             "Microseconds from which a command enters the slow log; -1 turns it off"),
      number("slowlog-max-len", &S::slowlog_max_entries, 0, kNoMax, "Entries of the slow log"),
      number("validate-interval", &S::validate_interval_seconds, 0, INT32_MAX,
             "Seconds between rounds of VALIDATE over all keys; 0 is never"),
      error_rate("bf-error-rate", &S::bloom_error, FilterParams::kMinError,
                 "Error rate of a filter that an add creates"),
      number("bf-initial-size", &S::bloom_capacity, 1, S::kMaxFilterCapacity,
             "Capacity of a filter that an add creates"),
      number("bf-expansion-factor", &S::bloom_expansion, 0, FilterParams::kMaxExpansion,
             "Growth of a filter that names none; 0 is NONSCALING"),
      error_rate("cf-error-rate", &S::cuckoo_error, FilterParams::kMinFingerprintError,
                 "Error rate of a cuckoo filter that names none"),
      number("cf-initial-size", &S::cuckoo_capacity, 4, S::kMaxFilterCapacity,
             "Capacity of a cuckoo filter that an add creates"),
      number("cf-expansion-factor", &S::cuckoo_expansion, 0, FilterParams::kMaxExpansion,
             "Growth of a cuckoo filter that names none; 0 for no growth"),
  };
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it loses track of std::function's storage.

}  // namespace

std::span<const Setting> setting_table() {
  static const std::vector<Setting> kTable = make_table();
  return kTable;
}

const Setting* find_setting(std::string_view name) {
  for (const Setting& setting : setting_table()) {
    if (equals_ignoring_case(setting.name, name)) return &setting;
  }
  return nullptr;
}

Status apply_setting(const Setting& setting, std::string_view text, Settings& settings) {
  const auto change = setting.parse(text, settings);
  if (!change) return change.error();
  (*change)(settings);
  return {};
}

}  // namespace winnow
