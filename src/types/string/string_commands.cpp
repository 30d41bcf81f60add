#include "types/string/string_commands.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "command/expiry_argument.h"

namespace winnow {
namespace {

// Empty if the key is missing or of another type. A value's string lasts until this thread's next
// call.
std::optional<std::string_view> string_of(const Entry* entry) {
  if (entry == nullptr) return std::nullopt;
  if (entry->value() == nullptr) return entry->bytes();
  thread_local std::string written;
  return entry->value()->write_as_string(written) ? std::optional<std::string_view>(written)
                                                  : std::nullopt;
}

bool is_other_type(const Entry* entry) {
  return entry != nullptr && entry->value() != nullptr &&
         entry->value()->type().redis_name != kBytesTypeName;
}

// Whether the key can be read as a string. If not, this has replied, or moved to the background.
bool is_readable(Call& call, const Entry* entry) {
  if (!is_other_type(entry))
    return entry == nullptr || !call.move_to_background_if(entry->bytes().size() > kMaxLoopBytes);
  call.reply.error(kWrongType);
  return false;
}

void reply_with_string(Call& call, const Entry* entry) {
  const auto bytes = string_of(entry);
  bytes ? call.reply.bulk(*bytes) : call.reply.null();
}

Deadline deadline_of(const Call& call, const Entry* entry) {
  return entry != nullptr ? call.keys.deadline(call.key, *entry) : std::nullopt;
}

// Stores the string. If that is refused, the error replaces what was replied from `reply_start`.
void store(Call& call, std::string_view bytes, Deadline deadline, size_t reply_start) {
  const Status stored = call.keys.put_bytes(call.key, bytes, deadline);
  if (stored) return;
  call.reply.rewind(reply_start);
  call.reply.error(stored.error());
}

// SET's and GETEX's expiry options. One kind may be repeated; two kinds conflict.
class ExpiryOption {
 public:
  // `bare_word` is the option that takes no time: KEEPTTL or PERSIST.
  explicit ExpiryOption(std::string_view bare_word) : bare_word_(bare_word) {}

  void read(ArgReader& args) {
    static constexpr auto kForms = std::to_array<std::pair<std::string_view, ExpiryForm>>(
        {{"ex", kInSeconds}, {"px", kInMillis}, {"exat", kAtSeconds}, {"pxat", kAtMillis}});
    if (form_ == nullptr && args.take(bare_word_)) {
      is_bare_ = true;
      return;
    }
    for (const auto& [word, form] : kForms) {
      if (is_bare_ || (form_ != nullptr && form_ != &form) || !args.take(word, 1)) continue;
      form_ = &form;
      amount_ = args.text();
      return;
    }
    args.fail(kSyntaxError);
  }

  bool is_bare() const { return is_bare_; }

  // Sets `deadline` if a time was given. Replies, and gives false, if the time is bad.
  bool resolve(Call& call, Deadline& deadline) const {
    if (form_ == nullptr) return true;
    ArgReader amount({&amount_, 1}, 0);
    deadline = read_expiry(amount, *form_, call);
    return !amount.refused(call.reply);
  }

 private:
  std::string_view bare_word_;
  bool is_bare_ = false;
  const ExpiryForm* form_ = nullptr;
  std::string_view amount_;
};

void get(Call& call) {
  const Entry* entry = call.keys.find(call.key);
  if (is_readable(call, entry)) reply_with_string(call, entry);
}

struct SetOptions {
  bool only_if_missing = false;
  bool only_if_present = false;
  bool gives_old = false;
  ExpiryOption expiry{"keepttl"};
};

SetOptions read_set_options(ArgReader& args) {
  SetOptions options;
  while (args.more()) {
    if (!options.only_if_present && args.take("nx")) {
      options.only_if_missing = true;
    } else if (!options.only_if_missing && args.take("xx")) {
      options.only_if_present = true;
    } else if (args.take("get")) {
      options.gives_old = true;
    } else {
      options.expiry.read(args);
    }
  }
  return options;
}

void set(Call& call) {
  ArgReader args(call.args, 3);
  const SetOptions options = read_set_options(args);
  Deadline deadline;
  if (args.refused(call.reply) || !options.expiry.resolve(call, deadline)) return;

  const Entry* old = call.keys.find(call.key);
  const bool applies = old != nullptr ? !options.only_if_missing : !options.only_if_present;
  const size_t reply_start = call.reply.position();
  if (options.gives_old) {
    if (!is_readable(call, old)) return;
    reply_with_string(call, old);
  } else {
    applies ? call.reply.ok() : call.reply.null();
  }
  if (!applies) return;
  if (deadline && *deadline <= call.keys.now()) {
    call.keys.erase(call.key);
  } else {
    store(call, call.args[2], options.expiry.is_bare() ? deadline_of(call, old) : deadline,
          reply_start);
  }
}

void setnx(Call& call) {
  const size_t reply_start = call.reply.position();
  const bool is_missing = call.keys.find(call.key) == nullptr;
  call.reply.integer(is_missing ? 1 : 0);
  if (is_missing) store(call, call.args[2], std::nullopt, reply_start);
}

template <ExpiryForm kForm>
void setex(Call& call) {
  ArgReader args(call.args, 2);
  const UnixMillis deadline = read_expiry(args, kForm, call);
  if (args.refused(call.reply)) return;
  const size_t reply_start = call.reply.position();
  call.reply.ok();
  store(call, call.args[3], deadline, reply_start);
}

void getdel(Call& call) {
  const Entry* entry = call.keys.find(call.key);
  if (!is_readable(call, entry)) return;
  reply_with_string(call, entry);
  call.keys.erase(call.key);
}

void getex(Call& call) {
  ArgReader args(call.args, 2);
  ExpiryOption expiry("persist");
  while (args.more()) expiry.read(args);
  if (args.refused(call.reply)) return;
  Entry* entry = call.keys.find(call.key);
  if (entry == nullptr) return call.reply.null();
  Deadline deadline;
  if (!is_readable(call, entry) || !expiry.resolve(call, deadline)) return;
  reply_with_string(call, entry);
  if (deadline) {
    expire_at(call, *entry, *deadline);
  } else if (expiry.is_bare() && deadline_of(call, entry)) {
    call.keys.set_deadline(call.key, *entry, std::nullopt);
  }
}

void mget(Call& call) {
  const size_t reply_start = call.reply.position();
  call.reply.array(call.args.size() - 1);
  for (const std::string_view name : call.args.subspan(1)) {
    const Entry* entry = call.keys.find(call.keys.key(name));
    const size_t bytes =
        call.reply.position() - reply_start + (entry != nullptr ? entry->bytes().size() : 0);
    if (call.move_to_background_if(bytes > kMaxLoopBytes)) return call.reply.rewind(reply_start);
    reply_with_string(call, entry);
  }
}

void mset(Call& call) {
  if (call.args.size() % 2 == 0) return call.reply.error(wrong_arity_error(call.command.name));
  std::vector<std::pair<Key, NewEntry>> entries;
  entries.reserve(call.args.size() / 2);
  for (size_t i = 1; i < call.args.size(); i += 2) {
    const Key key = call.keys.key(call.args[i]);
    auto entry = call.keys.make_entry(key, call.args[i + 1]);
    if (!entry) return call.reply.error(entry.error());
    entries.emplace_back(key, std::move(*entry));
  }
  for (auto& [key, entry] : entries) call.keys.install(key, std::move(entry), std::nullopt);
  call.reply.ok();
}

void append(Call& call) {
  Entry* entry = call.keys.find(call.key);
  if (is_other_type(entry)) return call.reply.error(kWrongType);
  const std::string_view old = string_of(entry).value_or("");
  const size_t size = old.size() + call.args[2].size();
  if (size > call.server.settings.max_argument_bytes) {
    return call.reply.error("ERR string exceeds maximum allowed size (proto-max-bulk-len)");
  }
  if (call.move_to_background_if(size > kMaxLoopBytes && entry != nullptr && !entry->fits(size)))
    return;
  Status stored;
  if (entry == nullptr) {
    stored = call.keys.put_bytes(call.key, call.args[2], std::nullopt);
  } else if (entry->value() == nullptr) {
    stored = call.keys.append_bytes(call.key, *entry, call.args[2]);
  } else {
    stored = call.keys.put_bytes(call.key, std::string(old).append(call.args[2]),
                                 deadline_of(call, entry));
  }
  stored ? call.reply.count(size) : call.reply.error(stored.error());
}

void strlen(Call& call) {
  const Entry* entry = call.keys.find(call.key);
  if (is_other_type(entry)) return call.reply.error(kWrongType);
  call.reply.count(string_of(entry).value_or("").size());
}

void add_to_integer(Call& call, int64_t amount) {
  const Entry* entry = call.keys.find(call.key);
  if (!is_readable(call, entry)) return;
  const auto current = entry != nullptr ? parse_integer(entry->bytes()) : 0;
  if (!current) return call.reply.error(kNotAnInteger);
  int64_t sum = 0;
  if (__builtin_add_overflow(*current, amount, &sum)) {
    return call.reply.error("ERR increment or decrement would overflow");
  }
  const size_t reply_start = call.reply.position();
  call.reply.integer(sum);
  const fmt::format_int text(sum);
  store(call, {text.data(), text.size()}, deadline_of(call, entry), reply_start);
}

void incr(Call& call) { add_to_integer(call, 1); }

void decr(Call& call) { add_to_integer(call, -1); }

void incrby(Call& call) {
  const auto amount = parse_integer(call.args[2]);
  amount ? add_to_integer(call, *amount) : call.reply.error(kNotAnInteger);
}

void decrby(Call& call) {
  const auto amount = parse_integer(call.args[2]);
  if (amount == INT64_MIN) return call.reply.error("ERR decrement would overflow");
  amount ? add_to_integer(call, -*amount) : call.reply.error(kNotAnInteger);
}

void incrbyfloat(Call& call) {
  const Entry* entry = call.keys.find(call.key);
  if (!is_readable(call, entry)) return;
  const auto current = entry != nullptr ? parse_long_double(entry->bytes()) : 0.0L;
  const auto amount = parse_long_double(call.args[2]);
  if (!current || !amount) return call.reply.error("ERR value is not a valid float");
  const long double sum = *current + *amount;
  if (!std::isfinite(sum)) return call.reply.error("ERR increment would produce NaN or Infinity");
  const std::string text = format_long_double(sum);
  const size_t reply_start = call.reply.position();
  call.reply.bulk(text);
  store(call, text, deadline_of(call, entry), reply_start);
}

constexpr CommandFlags kStores = kWrite | kGrows;

constexpr auto kCommands = std::to_array<Command>({
    {"get", 2, kRead | kFast, kOneKey, "key", "Gives a string.", get},
    {"set", -3, kStores, kOneKey,
     "key value [NX | XX] [GET] [EX seconds | PX milliseconds | EXAT unix-seconds | "
     "PXAT unix-milliseconds | KEEPTTL]",
     "Stores a string, whatever the key held.", set},
    {"setnx", 3, kStores | kFast, kOneKey, "key value", "Stores a string unless the key exists.",
     setnx},
    {"setex", 4, kStores, kOneKey, "key seconds value",
     "Stores a string that expires after some seconds.", setex<kInSeconds>},
    {"psetex", 4, kStores, kOneKey, "key milliseconds value",
     "Stores a string that expires after some milliseconds.", setex<kInMillis>},
    {"getdel", 2, kWrite | kFast, kOneKey, "key", "Gives a string and removes it.", getdel},
    {"getex", -2, kWrite | kFast, kOneKey,
     "key [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | PERSIST]",
     "Gives a string and changes its expiry.", getex},
    {"mget", -2, kRead | kFast, kAllKeys, "key [key ...]", "Gives several strings.", mget},
    {"mset",
     -3,
     kStores,
     {1, -1, 2},
     "key value [key value ...]",
     "Stores all of several strings, or none.",
     mset},
    {"append", 3, kStores | kFast, kOneKey, "key value", "Adds to the end of a string.", append},
    {"strlen", 2, kRead | kFast, kOneKey, "key", "Gives a string's length in bytes.", strlen},
    {"incr", 2, kStores | kFast, kOneKey, "key", "Adds 1 to an integer.", incr},
    {"incrby", 3, kStores | kFast, kOneKey, "key increment", "Adds to an integer.", incrby},
    {"incrbyfloat", 3, kStores | kFast, kOneKey, "key increment", "Adds to a number.", incrbyfloat},
    {"decr", 2, kStores | kFast, kOneKey, "key", "Takes 1 from an integer.", decr},
    {"decrby", 3, kStores | kFast, kOneKey, "key decrement", "Takes from an integer.", decrby},
});

}  // namespace

CommandGroup string_commands() { return {"string", kCommands}; }

}  // namespace winnow
