#include <spdlog/spdlog.h>

#include <array>

#include "command/arg_reader.h"
#include "command/builtin/builtin_commands.h"

namespace winnow {
namespace {

constexpr std::string_view kAlreadySaving = "ERR Background save already in progress";

void save(Call& call) {
  if (call.move_to_background_if(true)) return;
  auto outcome = call.server.storage.request_snapshot();
  if (!outcome) return call.reply.error(kAlreadySaving);
  const Status saved = outcome->get();
  saved ? call.reply.ok() : call.reply.error(saved.error());
}

void bgsave(Call& call) {
  ArgReader args(call.args, 1);
  args.take("schedule");
  if (args.more()) return call.reply.error(kSyntaxError);
  if (!call.server.storage.request_snapshot()) return call.reply.error(kAlreadySaving);
  call.reply.status(call.client.transaction.is_open() ? "Background saving scheduled"
                                                      : "Background saving started");
}

void lastsave(Call& call) { call.reply.integer(call.server.last_saved_at() / 1000); }

void shutdown(Call& call) {
  ArgReader args(call.args, 1);
  bool saves = false;
  bool must_not_save = false;
  bool is_forced = false;
  while (args.more()) {
    if (args.take("save")) {
      saves = true;
    } else if (args.take("nosave")) {
      must_not_save = true;
    } else if (args.take("force")) {
      is_forced = true;
    } else if (!args.take("now")) {
      args.fail(args.take("abort") ? "ERR No shutdown in progress." : kSyntaxError);
    }
  }
  args.require(!saves || !must_not_save, kSyntaxError);
  if (args.refused(call.reply)) return;
  if (saves && !call.server.is_loading) {
    if (call.move_to_background_if(true)) return;
    auto outcome = call.server.storage.request_snapshot();
    if (call.try_again_soon_if(!outcome)) return;
    const Status saved = outcome->get();
    if (!saved && !is_forced) return call.reply.error(saved.error());
  }
  spdlog::info("SHUTDOWN from {}", call.client.transport.address);
  // As in Redis, the closed connection is the reply.
  call.client.closes_after_reply = true;
  call.server.request_shutdown();
}

constexpr auto kCommands = std::to_array<Command>({
    {"save", 1, kAdmin | kRefusedInMulti | kNeedsData, kNoKeys, "",
     "Writes a snapshot, while other clients are served.", save},
    {"bgsave", -1, kAdmin | kNeedsData, kNoKeys, "[SCHEDULE]", "Starts a snapshot.", bgsave},
    {"lastsave", 1, kFast, kNoKeys, "",
     "Gives the time of the last snapshot, or of the start if that is later.", lastsave},
    {"shutdown", -1, kAdmin | kRefusedInMulti, kNoKeys, "[NOSAVE | SAVE] [NOW] [FORCE]",
     "Stops the server, with SAVE after a snapshot.", shutdown},
});

}  // namespace

CommandGroup persistence_commands() { return {"server", kCommands}; }

}  // namespace winnow
