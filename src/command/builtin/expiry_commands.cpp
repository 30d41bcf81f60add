#include <fmt/format.h>

#include <array>

#include "command/builtin/builtin_commands.h"
#include "command/expiry_argument.h"

namespace winnow {
namespace {

struct Conditions {
  bool only_if_none = false;
  bool only_if_set = false;
  bool only_if_later = false;
  bool only_if_sooner = false;

  // No deadline counts as an infinitely late one.
  bool allow(Deadline current, UnixMillis wanted) const {
    if (!current) return !only_if_set && !only_if_later;
    return !only_if_none && (!only_if_later || wanted > *current) &&
           (!only_if_sooner || wanted < *current);
  }
};

Conditions read_conditions(ArgReader& args) {
  Conditions wanted;
  while (args.more()) {
    if (args.take("nx")) {
      wanted.only_if_none = true;
    } else if (args.take("xx")) {
      wanted.only_if_set = true;
    } else if (args.take("gt")) {
      wanted.only_if_later = true;
    } else if (args.take("lt")) {
      wanted.only_if_sooner = true;
    } else {
      args.fail(fmt::format("ERR Unsupported option {}", args.text()));
    }
  }
  args.require(!wanted.only_if_none ||
                   !(wanted.only_if_set || wanted.only_if_later || wanted.only_if_sooner),
               "ERR NX and XX, GT or LT options at the same time are not compatible");
  args.require(!wanted.only_if_later || !wanted.only_if_sooner,
               "ERR GT and LT options at the same time are not compatible");
  return wanted;
}

template <ExpiryForm kForm>
void expire(Call& call) {
  ArgReader options(call.args, 3);
  const Conditions conditions = read_conditions(options);
  ArgReader time(call.args, 2);
  const UnixMillis deadline = read_expiry(time, kForm, call, INT64_MIN);
  if (options.refused(call.reply) || time.refused(call.reply)) return;
  Entry* entry = call.keys.find(call.key);
  const bool applies =
      entry != nullptr && conditions.allow(call.keys.deadline(call.key, *entry), deadline);
  if (applies) expire_at(call, *entry, deadline);
  call.reply.integer(applies ? 1 : 0);
}

template <ExpiryForm kForm>
void time_left(Call& call) {
  const Entry* entry = call.keys.find(call.key);
  if (entry == nullptr) return call.reply.integer(-2);
  const Deadline deadline = call.keys.deadline(call.key, *entry);
  if (!deadline) return call.reply.integer(-1);
  const auto millis = static_cast<uint64_t>(*deadline - (kForm.is_absolute ? 0 : call.keys.now()));
  constexpr auto kUnit = static_cast<uint64_t>(kForm.unit_millis);
  call.reply.count((millis + (kUnit / 2)) / kUnit);
}

void persist(Call& call) {
  Entry* entry = call.keys.find(call.key);
  const bool expires = entry != nullptr && call.keys.deadline(call.key, *entry);
  if (expires) call.keys.set_deadline(call.key, *entry, std::nullopt);
  call.reply.integer(expires ? 1 : 0);
}

constexpr auto kCommands = std::to_array<Command>({
    {"expire", -3, kWrite | kFast, kOneKey, "key seconds [NX | XX | GT | LT]",
     "Makes a key expire after some seconds.", expire<kInSeconds>},
    {"pexpire", -3, kWrite | kFast, kOneKey, "key milliseconds [NX | XX | GT | LT]",
     "Makes a key expire after some milliseconds.", expire<kInMillis>},
    {"expireat", -3, kWrite | kFast, kOneKey, "key unix-seconds [NX | XX | GT | LT]",
     "Makes a key expire at a time in seconds.", expire<kAtSeconds>},
    {"pexpireat", -3, kWrite | kFast, kOneKey, "key unix-milliseconds [NX | XX | GT | LT]",
     "Makes a key expire at a time in milliseconds.", expire<kAtMillis>},
    {"ttl", 2, kRead | kFast, kOneKey, "key", "Gives the seconds until a key expires.",
     time_left<kInSeconds>},
    {"pttl", 2, kRead | kFast, kOneKey, "key", "Gives the milliseconds until a key expires.",
     time_left<kInMillis>},
    {"expiretime", 2, kRead | kFast, kOneKey, "key", "Gives a key's expiry time in seconds.",
     time_left<kAtSeconds>},
    {"pexpiretime", 2, kRead | kFast, kOneKey, "key", "Gives a key's expiry time in milliseconds.",
     time_left<kAtMillis>},
    {"persist", 2, kWrite | kFast, kOneKey, "key", "Stops a key from expiring.", persist},
});

}  // namespace

CommandGroup expiry_commands() { return {"generic", kCommands}; }

}  // namespace winnow
