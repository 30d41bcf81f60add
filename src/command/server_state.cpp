#include "command/server_state.h"

#include <fmt/format.h>

#include <random>

namespace winnow {
namespace {

std::string random_run_id() {
  constexpr size_t kDigits = 40;
  std::random_device device;
  std::string id;
  while (id.size() < kDigits) id += fmt::format("{:08x}", device());
  return id;
}

}  // namespace

std::string_view winnow_version() { return WINNOW_VERSION; }

ServerState::ServerState(Settings& server_settings, const Catalog& catalog)
    : keyspace(server_settings.max_memory_bytes),
      client_memory(server_settings.max_client_memory_bytes),
      settings(server_settings),
      types(catalog.types),
      commands(catalog.command_groups),
      counters(commands.rows().size()),
      run_id(random_run_id()) {}

}  // namespace winnow
