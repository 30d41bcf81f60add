#include "command/server_state.h"

#include <utility>

namespace winnow {

std::string_view winnow_version() { return WINNOW_VERSION; }

ServerState::ServerState(Settings& server_settings, const Catalog& catalog,
                         std::unique_ptr<Directory> directory)
    : keyspace(server_settings.max_memory_bytes, server_settings.is_in_cluster()),
      client_memory(server_settings.max_client_memory_bytes),
      settings(server_settings),
      types(catalog.types),
      storage(keyspace, types, settings, std::move(directory)),
      commands(catalog.command_groups),
      counters(commands.rows().size()),
      replication(keyspace, types, storage, settings) {
  replication.node().await_commands = [this] { clients.await_commands(); };
  cluster.member().await_writes = [this](const SlotSet& slots, std::chrono::milliseconds patience) {
    return clients.await_commands(&slots, std::chrono::steady_clock::now() + patience);
  };
  cluster.member().wake_waiters = [this] {
    if (waiters.size() == 0) return;
    clients.for_each([](const Client& client) {
      if (client.activity.is_waiting) client.transport.wake();
    });
  };
}

}  // namespace winnow
