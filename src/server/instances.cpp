#include "server/instances.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <string>
#include <vector>

#include "command/session.h"
#include "resp/inline_command.h"

namespace winnow {
namespace {

Status create_instance(ServerState& server, const std::string& line) {
  const auto words = resp::split_inline_command(line);
  const CommandRow* command =
      words && !words->empty() ? server.commands.find(words->front()) : nullptr;
  if (command == nullptr || !command->has(kReserves) || line.find('\n') != std::string::npos) {
    return Error{"it must be one RESERVE command, with its quotes closed"};
  }
  Session session(server, {});
  session.client().is_authenticated = true;
  session.run_long_request(line + '\n');
  const std::string_view reply = session.output().view();
  if (!reply.starts_with('+')) return Error{printable(reply.substr(1, reply.size() - 3))};
  spdlog::info("Created {}", printable((*words)[1]));
  return {};
}

}  // namespace

Status create_declared_instances(ServerState& server) {
  for (const std::string& line : server.settings.instances) {
    if (const Status created = create_instance(server, line); !created) {
      return Error{fmt::format("instance '{}': {}", printable(line), created.error().message)};
    }
  }
  return {};
}

}  // namespace winnow
