// What all clients share. Every member is safe to use from any thread.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/cluster.h"
#include "command/client.h"
#include "command/command_counters.h"
#include "command/command_table.h"
#include "command/slow_log.h"
#include "command/validator.h"
#include "keyspace/keyspace.h"
#include "persistence/storage.h"
#include "replication/replication.h"
#include "resp/error_counts.h"
#include "settings/settings.h"

namespace winnow {

// Clients pick features by the Redis version, so that is what HELLO and INFO report.
inline constexpr std::string_view kRedisVersion = "8.8.0";
inline constexpr int64_t kRedisBloomVersion = 80800;
std::string_view winnow_version();

// The types and commands that a server offers.
struct Catalog {
  void add(const ValueType& type, std::initializer_list<CommandGroup> groups) {
    types.push_back(&type);
    command_groups.append_range(groups);
  }

  std::vector<const ValueType*> types;
  std::vector<CommandGroup> command_groups;
};

struct ServerState {
  ServerState(Settings& server_settings, const Catalog& catalog,
              std::unique_ptr<Directory> directory);

  UnixMillis last_saved_at() const { return std::max(started_at, storage.figures().saved_at); }

  Keyspace keyspace;
  MemoryBudget client_memory;
  Settings& settings;
  const std::vector<const ValueType*> types;
  Storage storage;
  // Set from before clients are served until the stored and the declared keys exist.
  std::atomic<bool> is_loading = false;
  const CommandTable commands;
  CommandCounters counters;
  resp::ErrorCounts errors;
  ClientList clients;
  replication::Replication replication;
  cluster::Cluster cluster{replication};
  Waiters waiters;
  Channels channels{client_memory};
  SlowLog slow_log;
  Validator validator{keyspace};
  const UnixMillis started_at = unix_millis();
  // Set before clients are served.
  std::function<void()> request_shutdown = [] {};
  std::function<void()> declare_instances = [] {};
};

}  // namespace winnow
