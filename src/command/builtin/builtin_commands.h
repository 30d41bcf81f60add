// The commands that name no type. Each file of this folder holds one group.
#pragma once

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

inline std::vector<CommandGroup> builtin_commands() {
  return {connection_commands(), client_commands(),        transaction_commands(),
          server_commands(),     persistence_commands(),   info_commands(),
          config_commands(),     introspection_commands(), key_commands(),
          expiry_commands(),     transfer_commands(),      channel_commands(),
          replication_commands()};
}

// The handler of every HELP subcommand. It lists the rows beside it.
void reply_with_help(Call& call);
// MODULE LIST's reply, which HELLO's holds too.
void reply_with_modules(Call& call);
// Sets the client's name, or replies with the reason why not and gives false.
bool set_client_name(Call& call, std::string_view name);

}  // namespace winnow
