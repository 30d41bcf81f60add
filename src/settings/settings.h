// The server's settings. setting_table.cpp gives each its name, its help and its range.
// Atomic ones may change while the server runs; the others are fixed before it starts.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/resources.h"
#include "base/text.h"

namespace winnow {

class Password {
 public:
  bool is_set() const { return is_set_.load(std::memory_order_relaxed); }
  std::string get() const {
    const std::scoped_lock lock(mutex_);
    return text_;
  }
  void set(std::string_view text) {
    const std::scoped_lock lock(mutex_);
    text_ = text;
    is_set_ = !text.empty();
  }
  bool matches(std::string_view attempt) const { return equals_secret(attempt, get()); }

 private:
  mutable std::mutex mutex_;
  std::string text_;
  std::atomic<bool> is_set_ = false;
};

enum class Durability : uint8_t { kAlways, kEverySecond, kNone };

struct Settings {
  using Number = std::atomic<uint64_t>;
  static constexpr uint64_t kKiB = uint64_t{1} << 10U;
  static constexpr uint64_t kMiB = uint64_t{1} << 20U;
  static constexpr uint64_t kGiB = uint64_t{1} << 30U;
  // The bounds that Redis clients know from BF.RESERVE.
  static constexpr uint64_t kMaxFilterCapacity = uint64_t{1} << 30U;

  bool is_in_cluster() const { return !etcd_urls.empty(); }

  std::string config_file;
  // Commands from the config file that each create a key.
  std::vector<std::string> instances;

  std::string bind = "127.0.0.1";
  uint64_t port = 6379;
  std::string unixsocket;
  uint64_t unixsocket_permissions = 0700;
  uint64_t tls_port = 0;
  std::string tls_cert_file;
  std::string tls_key_file;
  std::string tls_ca_cert_file;
  std::string metrics_bind = "127.0.0.1";
  uint64_t metrics_port = 9379;
  Number metrics_max_instances = 500;
  uint64_t threads = available_cpus();

  std::string dir = "./data";
  Durability durability = Durability::kAlways;
  Number snapshot_log_bytes = 64 * kMiB;
  Number snapshot_log_percent = 200;

  // Empty, or as HostPort::text() gives it.
  std::string replicaof;
  std::atomic<bool> replicates_synchronously = true;
  Number min_replicas = 1;
  uint64_t lease_millis = 2000;
  Number backlog_bytes = 64 * kMiB;
  Number replica_priority = 100;
  std::atomic<bool> serves_stale_data = false;
  std::string announced_host;
  uint64_t announced_port = 0;
  bool replicates_over_tls = false;
  Password masterauth;

  // Empty outside a cluster.
  std::string etcd_urls;
  std::string cluster_name = "winnow";
  std::string etcd_ca_cert_file;
  std::string etcd_cert_file;
  std::string etcd_key_file;
  std::string etcd_user;
  Password etcd_password;

  Password requirepass;
  std::string requirepass_file;
  Password metrics_token;
  std::string metrics_token_file;
  // Whether `bind` reaches beyond loopback, so that the password must stay.
  bool is_exposed = false;

  Number max_memory_bytes = available_memory_bytes() / 100 * 80;
  Number max_client_memory_bytes = available_memory_bytes() / 100 * 15;
  Number max_clients = 10000;
  Number max_arguments = uint64_t{8} << 20U;
  Number max_argument_bytes = 512 * kMiB;
  Number unauthenticated_max_arguments = 10;
  Number unauthenticated_max_argument_bytes = 16 * kKiB;
  Number max_query_buffer_bytes = kGiB;
  Number max_reply_buffer_bytes = kGiB;
  Number reply_pause_bytes = 256 * kKiB;
  Number stall_timeout_seconds = 60;

  std::atomic<int64_t> slowlog_threshold_micros = 10000;
  Number slowlog_max_entries = 128;
  Number validate_interval_seconds = 0;

  std::atomic<double> bloom_error = 0.01;
  Number bloom_capacity = 100;
  Number bloom_expansion = 2;
  std::atomic<double> cuckoo_error = 0.01;
  Number cuckoo_capacity = 1024;
  Number cuckoo_expansion = 1;

  // Held by CONFIG SET and CONFIG REWRITE, and guards `changed`.
  std::mutex change_mutex;
  // What CONFIG SET has changed. Only these are rewritten, so a flag never ends up in the file.
  std::set<std::string_view> changed;
};

}  // namespace winnow
