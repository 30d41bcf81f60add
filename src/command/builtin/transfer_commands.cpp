// Commands that move a value through the chunked serialisation, whatever its type.
#include <array>
#include <utility>

#include "command/builtin/builtin_commands.h"
#include "command/expiry_argument.h"
#include "keyspace/chunks.h"

namespace winnow {
namespace {

void dump(Call& call) {
  const Entry* entry = call.keys.find(call.key);
  if (entry == nullptr) return call.reply.null();
  // The payload is built beside the reply, so both must fit.
  call.reply.require_room(2 * entry->memory_bytes());
  if (call.move_to_background_if(entry->memory_bytes() > kMaxLoopBytes)) return;
  const auto chunks = save_chunks(*entry);
  chunks ? call.reply.bulk(*chunks) : call.reply.error(chunks.error());
}

struct RestoreOptions {
  bool replaces = false;
  bool is_absolute = false;
};

// IDLETIME and FREQ steer eviction in Redis. Winnow evicts nothing, and only checks them.
RestoreOptions read_restore_options(ArgReader& args) {
  RestoreOptions options;
  bool has_idle_time = false;
  bool has_frequency = false;
  while (args.more()) {
    if (args.take("replace")) {
      options.replaces = true;
    } else if (args.take("absttl")) {
      options.is_absolute = true;
    } else if (!has_frequency && args.take("idletime", 1)) {
      has_idle_time = true;
      args.require(args.integer() >= 0, "ERR Invalid IDLETIME value, must be >= 0");
    } else {
      has_frequency = true;
      args.require(!has_idle_time && args.take("freq", 1), kSyntaxError);
      const int64_t frequency = args.integer();
      args.require(frequency >= 0 && frequency <= 255,
                   "ERR Invalid FREQ value, must be >= 0 and <= 255");
    }
  }
  return options;
}

void restore(Call& call) {
  ArgReader args(call.args, 4);
  const RestoreOptions options = read_restore_options(args);
  args.require(options.replaces || call.keys.find(call.key) == nullptr,
               "BUSYKEY Target key name already exists.");
  if (args.refused(call.reply)) return;

  const std::string_view ttl = call.args[2];
  const std::string_view payload = call.args[3];
  ArgReader time(call.args, 2);
  time.require(parse_integer(ttl).value_or(0) >= 0, "ERR Invalid TTL value, must be >= 0");
  Deadline deadline;
  if (ttl != "0") deadline = read_expiry(time, options.is_absolute ? kAtMillis : kInMillis, call);
  time.require(chunks_are_intact(payload), "ERR DUMP payload version or checksum are wrong");
  if (time.refused(call.reply)) return;

  auto entry = load_chunks(payload, call.server.types, call.key, call.keys);
  if (!entry) return call.reply.error(entry.error());
  Entry& restored = call.keys.install(call.key, std::move(*entry), std::nullopt);
  if (deadline) expire_at(call, restored, *deadline);
  call.reply.ok();
}

void copy(Call& call) {
  ArgReader args(call.args, 3);
  bool replaces = false;
  while (args.more()) {
    if (args.take("db", 1)) {
      args.read_database();
    } else {
      replaces = true;
      args.require(args.take("replace"), kSyntaxError);
    }
  }
  const Key target = call.keys.key(call.args[2]);
  args.require(target.name != call.key.name, "ERR source and destination objects are the same");
  if (args.refused(call.reply)) return;

  const Entry* source = call.keys.find(call.key);
  if (source == nullptr || (!replaces && call.keys.find(target) != nullptr)) {
    return call.reply.integer(0);
  }
  if (call.move_to_background_if(source->memory_bytes() > kMaxLoopBytes)) return;
  if (!call.client.transaction.is_open()) call.keys.share(call.key, target);
  auto entry = copy_entry(*source, target, call.keys);
  if (!entry) return call.reply.error(entry.error());
  call.keys.install(target, std::move(*entry), call.keys.deadline(call.key, *source));
  call.reply.integer(1);
}

constexpr auto kCommands = std::to_array<Command>({
    {"dump", 2, kRead | kCopiesValue, kOneKey, "key",
     "Gives a key's value as bytes that RESTORE takes.", dump},
    {"restore", -4, kWrite | kGrows, kOneKey,
     "key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
     "Creates a key from DUMP's bytes.", restore},
    {"copy", -3, kWrite | kGrows | kCopiesValue, kTwoKeys, "key newkey [DB index] [REPLACE]",
     "Copies a key, with its expiry.", copy},
});

}  // namespace

CommandGroup transfer_commands() { return {"generic", kCommands}; }

}  // namespace winnow
