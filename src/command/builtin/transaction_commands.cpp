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
  invoke(call, command.handler);
  // Its time is counted as EXEC's.
  exec.server.counters.add_untimed(command.id);
}

void serve_waiters(Call& exec) {
  if (exec.server.waiters.size() == 0) return;
  Waiters::Service service(exec.server.waiters, exec.keys);
  exec.client.transaction.for_each([&](const CommandRow& command, resp::Args args) {
    if (command.has(kWrite)) service.serve_keys_of(command, args);
  });
}

// A queued command cannot leave the event loop by itself, so the whole transaction does.
bool is_long(const Call& exec) {
  size_t items = 0;
  size_t bytes = 0;
  bool may_be_slow = false;
  exec.client.transaction.for_each([&](const CommandRow& command, resp::Args args) {
    items += args.size() + (command.has(kWalksKeys) ? exec.server.keyspace.size() : 0);
    for (const std::string_view argument : args) bytes += argument.size();
    may_be_slow |= command.has(kReserves | kUnforeseeable);
    command.keys.for_each(args, [&](std::string_view name) {
      const Key key = exec.keys.key(name);
      const Entry* entry = exec.keys.find(key);
      if (entry == nullptr) return;
      if (entry->value() != nullptr) items += args.size() * (entry->value()->item_cost() - 1);
      const bool may_have_expired_parts = exec.keys.due_at(key, *entry) < exec.keys.now();
      bytes += command.has(kCopiesValue) || may_have_expired_parts ? entry->copy_cost()
                                                                   : entry->bytes().size();
      may_be_slow |= command.has(kGrows) && entry->value() != nullptr &&
                     entry->value()->is_slow_to_write(items);
    });
  });
  return items > kMaxLoopItems || bytes > kMaxLoopBytes || may_be_slow;
}

// Nor can it wait by itself.
bool must_wait_for_snapshot(const Call& exec) {
  bool must_wait = false;
  exec.client.transaction.for_each([&](const CommandRow& command, resp::Args args) {
    const Entry* entry = command.has(kReshapes) ? exec.keys.find(exec.keys.key(args[1])) : nullptr;
    must_wait |= entry != nullptr && exec.keys.awaits_snapshot(*entry) &&
                 !exec.keys.hold_off_snapshots(*entry);
  });
  return must_wait;
}

void exec(Call& call) {
  Transaction& transaction = call.client.transaction;
  if (!transaction.is_open()) return call.reply.error("ERR EXEC without MULTI");
  if (transaction.has_failed()) {
    transaction.discard();
    return call.reply.error("EXECABORT Transaction discarded because of previous errors.");
  }
  if (call.move_to_background_if(!transaction.lock(call.keys))) return;
  if (call.try_again_soon_if(must_wait_for_snapshot(call))) return;
  if (call.is_on_event_loop && call.move_to_background_if(is_long(call))) return;
  call.keys.read_clock();
  if (transaction.watches_hold(call.keys.now(), call.server.cluster.routes())) {
    call.reply.array(transaction.size());
    transaction.for_each(
        [&](const CommandRow& command, resp::Args args) { run_queued(call, command, args); });
    serve_waiters(call);
  } else {
    call.reply.null_array();
  }
  transaction.discard();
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

void unwatch(Call& call) {
  call.client.transaction.unwatch_all();
  call.reply.ok();
}

constexpr auto kCommands = std::to_array<Command>({
    {"multi", 1, kFast | kNotQueued, kNoKeys, "", "Starts queueing commands.", multi},
    {"exec", 1, kNotQueued | kRunsQueue, kNoKeys, "",
     "Runs the queued commands with no other between them.", exec},
    {"discard", 1, kFast | kNotQueued, kNoKeys, "", "Drops the queued commands.", discard},
    {"watch", -2, kFast | kNotQueued | kNeedsData | kNeedsLease, kAllKeys, "key [key ...]",
     "Makes the next EXEC do nothing if one of the keys changes first.", watch},
    {"unwatch", 1, kFast, kNoKeys, "", "Stops watching keys.", unwatch},
});

}  // namespace

CommandGroup transaction_commands() { return {"transactions", kCommands}; }

}  // namespace winnow
