#include <fmt/format.h>

#include <array>

#include "command/arg_reader.h"
#include "command/builtin/builtin_commands.h"

namespace winnow {
namespace {

void dbsize(Call& call) { call.reply.count(call.server.keyspace.shown_size()); }

void flush(Call& call) {
  ArgReader args(call.args, 1);
  if (!args.take("async")) args.take("sync");
  if (args.more()) return call.reply.error(kSyntaxError);
  if (call.server.keyspace.slots().ledger().phase != Ledger::Phase::kIdle)
    return call.reply.error("TRYAGAIN Slots are moving to or from this shard");
  call.keys.erase_everything();
  call.reply.ok();
}

void time(Call& call) {
  const int64_t micros = unix_nanos() / 1000;
  call.reply.array(2);
  call.reply.bulk(fmt::to_string(micros / 1'000'000));
  call.reply.bulk(fmt::to_string(micros % 1'000'000));
}

void slowlog_get(Call& call) {
  constexpr std::string_view kBadCount = "ERR count should be greater than or equal to -1";
  ArgReader args(call.args, 2);
  if (args.rest().size() > 1) {
    args.fail(fmt::format(
        "ERR unknown subcommand or wrong number of arguments for '{}'. Try SLOWLOG HELP.",
        call.args[1]));
  }
  const int64_t count = args.more() ? args.integer(kBadCount) : 10;
  args.require(count >= -1, kBadCount);
  if (args.refused(call.reply)) return;
  const auto records = call.server.slow_log.latest(static_cast<size_t>(count));
  call.reply.array(records.size());
  for (const SlowLog::Record& record : records) {
    call.reply.array(6);
    call.reply.integer(record.id);
    call.reply.integer(record.unix_seconds);
    call.reply.integer(record.micros);
    call.reply.array(record.arguments.size());
    for (const std::string& argument : record.arguments) call.reply.bulk(argument);
    call.reply.bulk(record.client_address);
    call.reply.bulk(record.client_name);
  }
}

void slowlog_len(Call& call) { call.reply.count(call.server.slow_log.size()); }

void slowlog_reset(Call& call) {
  call.server.slow_log.clear();
  call.reply.ok();
}

void memory_usage(Call& call) {
  ArgReader args(call.args, 3);
  while (args.take("samples", 1)) args.require(args.integer() >= 0, kSyntaxError);
  args.require(!args.more(), kSyntaxError);
  if (args.refused(call.reply)) return;
  const Entry* entry = call.keys.find(call.key);
  entry == nullptr ? call.reply.null() : call.reply.count(entry->memory_bytes());
}

constexpr auto kCommands = std::to_array<Command>({
    {"dbsize", 1, kRead | kFast | kWalksKeys, kNoKeys, "", "Counts the keys.", dbsize},
    {"flushdb", -1, kWrite | kLocksEverything, kNoKeys, "[ASYNC | SYNC]", "Removes every key.",
     flush},
    {"flushall", -1, kWrite | kLocksEverything, kNoKeys, "[ASYNC | SYNC]", "Removes every key.",
     flush},
    {"time", 1, kFast, kNoKeys, "", "Gives the server's clock, as seconds and microseconds.", time},
    {"slowlog", -2, 0, kNoKeys, "", "Shows the commands that took long.", nullptr},
    {"slowlog|get", -2, kAdmin, kNoKeys, "[count]", "Gives the latest entries; -1 gives all.",
     slowlog_get},
    {"slowlog|len", 2, kAdmin, kNoKeys, "", "Counts the entries.", slowlog_len},
    {"slowlog|reset", 2, kAdmin, kNoKeys, "", "Removes the entries.", slowlog_reset},
    {"slowlog|help", 2, 0, kNoKeys, "", "Lists the subcommands.", reply_with_help},
    {"memory", -2, 0, kNoKeys, "", "Reports on memory.", nullptr},
    {"memory|usage",
     -3,
     kRead,
     {2, 2, 1},
     "key [SAMPLES count]",
     "Gives the bytes that a key and its value take.",
     memory_usage},
    {"memory|help", 2, 0, kNoKeys, "", "Lists the subcommands.", reply_with_help},
    {"module", -2, 0, kNoKeys, "", "Reports on modules.", nullptr},
    {"module|list", 2, kAdmin, kNoKeys, "", "Lists 'bf', for clients that look for RedisBloom.",
     reply_with_modules},
    {"module|help", 2, 0, kNoKeys, "", "Lists the subcommands.", reply_with_help},
});

}  // namespace

void reply_with_modules(Call& call) {
  resp::ReplyWriter& reply = call.reply;
  reply.array(1);
  reply.map(4);
  reply.bulk("name");
  reply.bulk("bf");
  reply.bulk("ver");
  reply.integer(kRedisBloomVersion);
  reply.bulk("path");
  reply.bulk("");
  reply.bulk("args");
  reply.array(0);
}

CommandGroup server_commands() { return {"server", kCommands}; }

}  // namespace winnow
