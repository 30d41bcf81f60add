#include "server/instances.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <set>
#include <string>
#include <vector>

#include "command/session.h"
#include "resp/inline_command.h"

namespace winnow {
namespace {

bool exists(Keyspace& keyspace, std::string_view name) {
  KeyAccess keys(keyspace, unix_millis());
  keys.lock(keys.key(name), LockMode::kShared);
  return keys.find(keys.key(name)) != nullptr;
}

Status create_instance(ServerState& server, const std::string& line, std::set<std::string>& names) {
  const auto words = resp::split_inline_command(line);
  const CommandRow* command =
      words && !words->empty() ? server.commands.find(words->front()) : nullptr;
  if (command == nullptr || !command->has(kReserves) || line.contains('\n')) {
    return Error{"it must be one RESERVE command, with its quotes closed"};
  }
  if (command->accepts(words->size())) {
    if (!names.insert((*words)[1]).second) return Error{"its key is declared twice"};
    const cluster::Routes& routes = server.cluster.routes();
    if (routes.are_enforced && routes.access[slot_of((*words)[1])] != cluster::Access::kOpen)
      return {};
    if (exists(server.keyspace, (*words)[1])) return {};
  }
  Session session(server, {});
  session.client().is_authenticated = session.client().is_internal = true;
  std::ignore = session.admit();
  session.run_long_request(line + '\n');
  const std::string_view reply = session.await_output();
  if (reply.empty()) return Error{"its slot has begun to move"};
  if (!reply.starts_with('+')) return Error{printable(reply.substr(1, reply.size() - 3))};
  spdlog::info("Created {}", printable((*words)[1]));
  return {};
}

}  // namespace

Status create_declared_instances(ServerState& server) {
  std::set<std::string> names;
  for (const std::string& line : server.settings.instances) {
    if (const Status created = create_instance(server, line, names); !created) {
      return Error{fmt::format("instance '{}': {}", printable(line), created.error().message)};
    }
  }
  return {};
}

}  // namespace winnow
