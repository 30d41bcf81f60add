#include "command/server_state.h"

#include <fmt/format.h>

#include <utility>

#include "base/random.h"

namespace winnow {
namespace {

std::string random_run_id() {
  return fmt::format("{:016x}{:016x}{:08x}", random_word(), random_word(), random_word() >> 32U);
}

}  // namespace

std::string_view winnow_version() { return WINNOW_VERSION; }

ServerState::ServerState(Settings& server_settings, const Catalog& catalog,
                         std::unique_ptr<Directory> directory)
    : keyspace(server_settings.max_memory_bytes),
      client_memory(server_settings.max_client_memory_bytes),
      settings(server_settings),
      types(catalog.types),
      storage(keyspace, types, settings, std::move(directory)),
      commands(catalog.command_groups),
      counters(commands.rows().size()),
      run_id(random_run_id()) {}

}  // namespace winnow
