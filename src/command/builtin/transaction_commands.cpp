#include <array>

#include "command/builtin/builtin_commands.h"

namespace winnow {
namespace {

void multi(Call& call) {
  if (call.client.transaction.is_open())
    return call.reply.error("ERR MULTI calls can not be nested");
  call.client.transaction.begin();
  call.reply.ok();
}

void discard(Call& call) {
  if (!call.client.transaction.is_open()) return call.reply.error("ERR DISCARD without MULTI");
  call.client.transaction.discard();
  call.reply.ok();
}

void run_queued(Call& exec, const CommandRow& command, resp::Args args) {
  const resp::Request request{args, 0};
  const auto first_key = static_cast<size_t>(command.keys.first);
  const Key key = first_key == 0 ? Key{} : exec.keys.key(args[first_key]);
  Call call{command, {&request, 1}, key, exec.keys, exec.reply, exec.client, exec.server};
  invoke(call);
  // Its time is counted as EXEC's.
  exec.server.counters.add(command.id, 1, 0);
}

void exec(Call& call) {
  Transaction& transaction = call.client.transaction;
  if (!transaction.is_open()) return call.reply.error("ERR EXEC without MULTI");
  if (transaction.has_failed()) {
    transaction.discard();
    return call.reply.error("EXECABORT Transaction discarded because of previous errors.");
  }
  if (call.move_to_background_if(transaction.argument_count() > kMaxLoopItems) ||
      call.move_to_background_if(!transaction.lock(call.keys))) {
    return;
  }
  if (transaction.end_watches(call.keys)) {
    call.reply.array(transaction.size());
    transaction.for_each(
        [&](const CommandRow& command, resp::Args args) { run_queued(call, command, args); });
  } else {
    call.reply.null_array();
  }
  transaction.close();
}

void watch(Call& call) {
  Transaction& transaction = call.client.transaction;
  if (transaction.is_open()) return call.reply.error("ERR WATCH inside MULTI is not allowed");
  for (const std::string_view name : call.args.subspan(1)) {
    const Status watched = transaction.watch(call.keys.key(name), call.keys);
    if (!watched) return call.reply.error(watched.error());
  }
  call.reply.ok();
}

// Inside EXEC nothing is watched any more, so this takes no lock there.
void unwatch(Call& call) {
  call.client.transaction.unwatch_all();
  call.reply.ok();
}

constexpr auto kCommands = std::to_array<Command>({
    {"multi", 1, kFast | kNotQueued, kNoKeys, "", "Starts queueing commands.", multi},
    {"exec", 1, kNotQueued, kNoKeys, "", "Runs the queued commands with no other between them.",
     exec},
    {"discard", 1, kFast | kNotQueued, kNoKeys, "", "Drops the queued commands.", discard},
    {"watch", -2, kFast | kNotQueued, kAllKeys, "key [key ...]",
     "Makes the next EXEC do nothing if one of the keys changes first.", watch},
    {"unwatch", 1, kFast, kNoKeys, "", "Stops watching keys.", unwatch},
});

}  // namespace

CommandGroup transaction_commands() { return {"transactions", kCommands}; }

}  // namespace winnow
