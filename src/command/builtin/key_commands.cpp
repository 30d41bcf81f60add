#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "command/arg_reader.h"
#include "command/builtin/builtin_commands.h"

namespace winnow {
namespace {

std::string_view redis_type_name(const Entry& entry) {
  return entry.value() != nullptr ? entry.value()->type().redis_name : kBytesTypeName;
}

void del(Call& call) {
  uint64_t erased = 0;
  for (const auto name : call.args.subspan(1))
    erased += call.keys.erase(call.keys.key(name)) ? 1U : 0U;
  call.reply.count(erased);
}

void exists(Call& call) {
  uint64_t found = 0;
  for (const auto name : call.args.subspan(1)) {
    found += call.keys.find(call.keys.key(name)) != nullptr ? 1U : 0U;
  }
  call.reply.count(found);
}

void type(Call& call) {
  const Entry* entry = call.keys.find(call.key);
  call.reply.status(entry != nullptr ? redis_type_name(*entry) : "none");
}

// Whether the key moved; empty if the handler must return with no further reply.
std::optional<bool> move_key(Call& call, bool replaces) {
  Entry* entry = call.keys.find(call.key);
  if (entry == nullptr) {
    call.reply.error("ERR no such key");
    return std::nullopt;
  }
  const Key target = call.keys.key(call.args[2]);
  if (target.name == call.key.name || (!replaces && call.keys.find(target) != nullptr))
    return false;
  // A waiter may take all of it.
  const size_t cost =
      call.server.waiters.is_awaited(target) ? entry->copy_cost() : entry->bytes().size();
  if (call.move_to_background_if(cost > kMaxLoopBytes)) return std::nullopt;
  const Status moved = call.keys.rename(call.key, *entry, target);
  if (moved) return true;
  call.reply.error(moved.error());
  return std::nullopt;
}

void rename(Call& call) {
  if (move_key(call, true).has_value()) call.reply.ok();
}

void renamenx(Call& call) {
  if (const auto moved = move_key(call, false)) call.reply.integer(*moved ? 1 : 0);
}

struct KeyFilter {
  std::string_view pattern = "*";
  std::optional<std::string_view> type;
};

// Writes the array of matching names, after the next cursor if `with_cursor`.
void reply_with_keys(Call& call, const KeyFilter& filter, uint64_t cursor, uint64_t count,
                     bool with_cursor) {
  const uint64_t visits = std::min(count, call.server.keyspace.size());
  if (call.move_to_background_if(visits > kMaxLoopItems / 4)) return;
  // Copies, because each stripe's lock is let go before the next is taken.
  std::vector<std::string> names;
  size_t bytes = 0;
  const std::string_view prefix = filter.pattern.substr(0, filter.pattern.find_first_of("*?[\\"));
  const auto next = call.keys.scan(cursor, count, [&](const Entry& entry) {
    if (!same_bytes(entry.key().substr(0, prefix.size()), prefix)) return;
    if (!call.server.keyspace.slots().shows(entry.key())) return;
    if (filter.type && !equals_ignoring_case(*filter.type, redis_type_name(entry))) return;
    if (!glob_match(filter.pattern, entry.key())) return;
    call.reply.require_room(bytes += sizeof(std::string) + entry.key().size());
    names.emplace_back(entry.key());
  });
  if (call.move_to_background_if(!next)) return;
  if (with_cursor) {
    call.reply.array(2);
    call.reply.bulk(std::to_string(*next));
  }
  call.reply.array(names.size());
  for (const std::string& name : names) call.reply.bulk(name);
}

void keys(Call& call) { reply_with_keys(call, {call.args[1], {}}, 0, UINT64_MAX, false); }

void scan(Call& call) {
  ArgReader args(call.args, 1);
  const uint64_t cursor = args.unsigned_integer("ERR invalid cursor");
  int64_t count = 10;
  KeyFilter filter;
  while (args.more()) {
    if (args.take("count", 1)) {
      count = args.integer();
      args.require(count >= 1, kSyntaxError);
    } else if (args.take("match", 1)) {
      filter.pattern = args.text();
    } else {
      args.require(args.take("type", 1), kSyntaxError);
      filter.type = args.text();
    }
  }
  if (args.refused(call.reply)) return;
  reply_with_keys(call, filter, cursor, static_cast<uint64_t>(count), true);
}

void stats(Call& call) {
  const Entry* entry = call.keys.find(call.key);
  if (entry == nullptr) return call.reply.error("ERR no such key");
  Stats figures;
  read_stats(*entry, figures);
  write_stats(call.reply, figures);
}

void validate(Call& call) {
  const Entry* entry = call.keys.find(call.key);
  if (entry == nullptr) return call.reply.error("ERR no such key");
  if (call.move_to_background_if(entry->copy_cost() > kMaxLoopBytes)) return;
  const bool lets_go = !call.is_on_event_loop && !call.client.transaction.is_open();
  const Status valid = call.server.validator.check(call.keys, call.key, lets_go);
  valid ? call.reply.ok() : call.reply.error(valid.error());
}

constexpr auto kCommands = std::to_array<Command>({
    {"del", -2, kWrite, kAllKeys, "key [key ...]",
     "Removes keys. Large values are freed in the background.", del},
    {"unlink", -2, kWrite | kFast, kAllKeys, "key [key ...]", "The same as DEL.", del},
    {"exists", -2, kRead | kFast, kAllKeys, "key [key ...]", "Counts the keys that exist.", exists},
    {"type", 2, kRead | kFast, kOneKey, "key", "Gives the key's type, by Redis's name for it.",
     type},
    {"rename", 3, kWrite | kCopiesValue, kTwoKeys, "key newkey",
     "Renames a key, and replaces the target.", rename},
    {"renamenx", 3, kWrite | kFast | kCopiesValue, kTwoKeys, "key newkey",
     "Renames a key unless the target exists.", renamenx},
    {"keys", 2, kRead | kWalksKeys, kNoKeys, "pattern", "Lists the keys that match.", keys},
    {"scan", -2, kRead | kWalksKeys, kNoKeys, "cursor [MATCH pattern] [COUNT count] [TYPE type]",
     "Lists keys a few at a time.", scan},
    {"stats", 2, kRead, kOneKey, "key", "Gives a map of the value's parameters and health.", stats},
    {"validate", 2, kRead | kCopiesValue, kOneKey, "key",
     "Checks the value's invariants, and names one that is broken.", validate},
});

}  // namespace

CommandGroup key_commands() { return {"generic", kCommands}; }

}  // namespace winnow
