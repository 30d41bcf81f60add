// Commands that move a value through the chunked serialisation, whatever its type.
#include <array>
#include <optional>
#include <shared_mutex>
#include <string>
#include <utility>

#include "command/builtin/builtin_commands.h"
#include "command/expiry_argument.h"
#include "keyspace/live_chunks.h"

namespace winnow {
namespace {

// Runs `attempt(is_live)` until it gives true. A large value is saved live, outside a transaction.
// One that is replaced again and again under its reader is locked for the last attempt.
template <class Attempt>
void transfer(Call& call, Attempt attempt) {
  constexpr int kMaxLiveAttempts = 3;
  for (int attempts = 0;; ++attempts) {
    const Entry* source = call.keys.find(call.key);
    const bool is_large = source != nullptr && source->copy_cost() > kMaxLoopBytes;
    if (call.move_to_background_if(is_large)) return;
    const bool is_live =
        is_large && attempts < kMaxLiveAttempts && !call.client.transaction.is_open();
    if (is_large && !call.keys.is_exclusive()) {
      call.keys.relock_exclusive();
    } else if (attempt(source, is_live)) {
      return;
    }
  }
}

void dump(Call& call) {
  transfer(call, [&](const Entry* source, bool is_live) {
    if (source == nullptr) {
      call.reply.null();
      return true;
    }
    // The payload is built beside the reply, so both must fit.
    call.reply.require_room(2 * source->memory_bytes());
    std::string chunks;
    chunks.reserve(source->memory_bytes() + (source->memory_bytes() / 64) + 256);
    const auto take = [&](std::string_view chunk) {
      chunks += chunk;
      return Status{};
    };
    if (!is_live) {
      std::ignore = save_chunks(*source, take);
    } else if (*save_live_chunks(call.keys, {&call.key, 1}, take)) {
      call.keys.unlock();
    } else {
      return false;
    }
    call.reply.bulk(chunks);
    return true;
  });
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
  if (args.refused(call.reply) ||
      call.move_to_background_if(call.args[3].size() * Value::kMaxByteCost > kMaxLoopBytes))
    return;

  const std::string_view ttl = call.args[2];
  const std::string_view payload = call.args[3];
  ArgReader time(call.args, 2);
  time.require(parse_integer(ttl).value_or(0) >= 0, "ERR Invalid TTL value, must be >= 0");
  Deadline deadline;
  if (ttl != "0") deadline = read_expiry(time, options.is_absolute ? kAtMillis : kInMillis, call);
  if (time.refused(call.reply)) return;

  ChunkLoader loader(call.key.name, call.server.types, call.keys.budget(), payload.size());
  const Status loaded = loader.take(payload);
  auto entry = loaded ? loader.finish(call.keys) : loaded.error();
  if (!entry && !chunks_are_intact(payload))
    return call.reply.error("ERR DUMP payload version or checksum are wrong");
  if (!entry) return call.reply.error(entry.error());
  if (Value* value = (*entry)->value()) value->disclaim(call.keys.budget());
  Entry& restored = call.keys.install(call.key, std::move(*entry), std::nullopt);
  if (deadline) expire_at(call, restored, *deadline);
  call.reply.ok();
}

// Empty if the source was replaced meanwhile.
std::optional<Result<NewEntry>> copy_live(Call& call, size_t source_bytes, Key target) {
  std::optional<Keyspace::Loan> loan(std::in_place, call.server.keyspace, source_bytes);
  if (!loan->is_granted()) return MemoryBudget::refusal();
  MemoryBudget on_loan(MemoryBudget::kNoLimit);
  ChunkLoader loader(target.name, call.server.types, on_loan, source_bytes);
  const auto saved = save_live_chunks(call.keys, std::array{call.key, target},
                                      [&](std::string_view chunk) { return loader.take(chunk); });
  if (!saved) return saved.error();
  if (!*saved) return std::nullopt;
  loan.reset();
  return loader.finish(call.keys);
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

  const auto is_taken = [&] { return !replaces && call.keys.find(target) != nullptr; };
  transfer(call, [&](const Entry* source, bool is_live) {
    if (source == nullptr || is_taken()) {
      call.reply.integer(0);
      return true;
    }
    const auto hold = is_live ? call.keys.hold_off_snapshots(*source) : std::shared_lock<RwLock>();
    if (call.try_again_soon_if(is_live && !hold)) return true;
    auto entry = is_live ? copy_live(call, source->memory_bytes(), target)
                         : copy_entry(*source, target, call.keys);
    if (!entry || is_taken()) return false;
    if (*entry) call.keys.install_copy(target, std::move(**entry), call.key);
    *entry ? call.reply.integer(1) : call.reply.error(entry->error());
    return true;
  });
}

constexpr auto kCommands = std::to_array<Command>({
    {"dump", 2, kRead | kCopiesValue, kOneKey, "key",
     "Gives a key's value as bytes that RESTORE takes.", dump},
    {"restore", -4, kWrite | kGrows | kUnforeseeable, kOneKey,
     "key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
     "Creates a key from DUMP's bytes.", restore},
    {"copy", -3, kWrite | kGrows | kCopiesValue, kTwoKeys, "key newkey [DB index] [REPLACE]",
     "Copies a key, with its expiry.", copy},
});

}  // namespace

CommandGroup transfer_commands() { return {"generic", kCommands}; }

}  // namespace winnow
