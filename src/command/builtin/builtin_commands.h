// The commands that name no type. Each file of this folder holds one group.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "command/call.h"
#include "command/command.h"

namespace winnow {

CommandGroup connection_commands();
CommandGroup client_commands();
CommandGroup channel_commands();
CommandGroup transaction_commands();
CommandGroup server_commands();
CommandGroup persistence_commands();
CommandGroup info_commands();
CommandGroup config_commands();
CommandGroup introspection_commands();
CommandGroup key_commands();
CommandGroup expiry_commands();
CommandGroup transfer_commands();
CommandGroup replication_commands();
CommandGroup cluster_commands();

inline std::vector<CommandGroup> builtin_commands() {
  return {connection_commands(),  client_commands(),        transaction_commands(),
          server_commands(),      persistence_commands(),   info_commands(),
          config_commands(),      introspection_commands(), key_commands(),
          expiry_commands(),      transfer_commands(),      channel_commands(),
          replication_commands(), cluster_commands()};
}

// Runs `work`, which may wait for the disk or the network, off the event loop, and turns its
// failure into the reply.
template <class Work>
void run_slow_work(Call& call, Work work) {
  if (call.move_to_background_if(true)) return;
  try {
    work();
  } catch (const std::runtime_error& error) {
    call.reply.rewind(call.reply_start);
    call.reply.error(std::string("ERR ") + error.what());
  }
}

inline std::string_view mode_of(const ServerState& server) {
  return server.settings.is_in_cluster() ? "cluster" : "standalone";
}

// The handler of every HELP subcommand. It lists the rows beside it.
void reply_with_help(Call& call);
// MODULE LIST's reply, which HELLO's holds too.
void reply_with_modules(Call& call);
// Sets the client's name, or replies with the reason why not and gives false.
bool set_client_name(Call& call, std::string_view name);

}  // namespace winnow
