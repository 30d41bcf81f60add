#include "types/bloom/bloom_commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "command/expiry_argument.h"
#include "keyspace/chunks.h"
#include "types/bloom/bloom_value.h"
#include "types/filter/item_batch.h"

namespace winnow {
namespace {

constexpr std::string_view kNotFound = "ERR not found";
constexpr std::string_view kStillLoading =
    "ERR filter is still loading: send its last chunks first";

// Null, with the reply written, unless the key holds a Bloom filter.
BloomValue* find_filter(Call& call) {
  const Entry* entry = call.keys.find(call.key);
  auto* filter = value_as<BloomValue>(entry);
  if (filter == nullptr) call.refuse_all(entry == nullptr ? kNotFound : kWrongType);
  return filter;
}

BloomParams default_params(const Call& call) {
  const Settings& settings = call.server.settings;
  return {.capacity = settings.bloom_capacity,
          .error = settings.bloom_error,
          .expansion = static_cast<uint32_t>(settings.bloom_expansion)};
}

// Null, with the reply written, if it does not fit.
BloomValue* install(Call& call, Result<OwnedValue> value, Deadline deadline = std::nullopt) {
  auto entry = value ? call.keys.make_entry(call.key, std::move(*value)) : value.error();
  if (entry)
    return value_as<BloomValue>(&call.keys.install_blank(call.key, std::move(*entry), deadline));
  call.refuse_all(entry.error());
  return nullptr;
}

BloomValue* create(Call& call, const BloomParams& params, Deadline deadline = std::nullopt) {
  return install(call, BloomValue::create(params, call.keys.now(), call.keys.budget()), deadline);
}

// BF.RESERVE and BF.INSERT word the same mistakes differently.
struct Complaints {
  std::string_view not_a_number;
  std::string_view out_of_range;
};

double read_error_rate(ArgReader& args, Complaints complaints) {
  const double error = args.real(complaints.not_a_number);
  args.require(error > 0 && error < 1, complaints.out_of_range);
  args.require(error >= BloomParams::kMinError, "ERR error rate must be at least 1e-20");
  return std::min(error, BloomParams::kMaxError);
}

uint64_t read_capacity(ArgReader& args, Complaints complaints) {
  const auto capacity = static_cast<uint64_t>(args.integer(complaints.not_a_number));
  args.require(capacity >= 1 && capacity <= Settings::kMaxBloomCapacity, complaints.out_of_range);
  return capacity;
}

uint32_t checked_expansion(ArgReader& args, int64_t expansion, std::string_view complaint) {
  args.require(expansion >= 0 && expansion <= BloomParams::kMaxExpansion, complaint);
  return static_cast<uint32_t>(expansion);
}

Deadline read_reserve_options(const Call& call, ArgReader& args, BloomParams& params) {
  Deadline deadline;
  bool is_nonscaling = false;
  std::optional<int64_t> expansion;
  while (args.more()) {
    if (args.take("nonscaling")) {
      is_nonscaling = true;
    } else if (args.take("expansion")) {
      args.require(args.more(), "ERR no expansion");
      expansion = args.integer("ERR bad expansion");
    } else if (args.take("seed")) {
      params.seed = args.unsigned_integer("ERR seed must be an unsigned 64-bit integer");
    } else if (args.take("shards")) {
      constexpr std::string_view kBadShards = "ERR shards must be in the range [1, 256]";
      const uint64_t shards = args.unsigned_integer(kBadShards);
      args.require(shards >= 1 && shards <= BloomParams::kMaxShards, kBadShards);
      params.shards = static_cast<uint32_t>(shards);
    } else if (args.take("ex")) {
      deadline = read_expiry(args, kInSeconds, call);
    } else {
      args.fail(fmt::format("ERR unknown option '{}'", args.text().substr(0, 128)));
    }
  }
  args.require(!is_nonscaling || expansion.value_or(0) == 0, "Nonscaling filters cannot expand");
  params.expansion =
      checked_expansion(args, expansion.value_or(is_nonscaling ? 0 : params.expansion),
                        "ERR expansion must be in the range [0, 32768]");
  return deadline;
}

void reserve(Call& call) {
  ArgReader args(call.args, 2);
  BloomParams params = default_params(call);
  params.error = read_error_rate(
      args, {"ERR bad error rate", "ERR error rate must be in the range (0.000000, 1.000000)"});
  params.capacity = read_capacity(
      args, {"ERR bad capacity", "ERR capacity must be in the range [1, 1073741824]"});
  const Deadline deadline = read_reserve_options(call, args, params);
  if (const Entry* entry = call.keys.find(call.key)) {
    args.fail(value_as<BloomValue>(entry) != nullptr ? "ERR item exists" : kWrongType);
  }
  if (!args.refused(call.reply) && create(call, params, deadline) != nullptr) call.reply.ok();
}

void reply_with_outcomes(Call& call, const ItemBatch& batch, std::span<const AddOutcome> outcomes,
                         const Status& room) {
  batch.reply(call.reply, outcomes, [&](std::span<const AddOutcome> some) {
    if (room) return call.reply.booleans(some);
    for (const AddOutcome outcome : some) {
      outcome == AddOutcome::kNoRoom ? call.reply.error(room.error())
                                     : call.reply.boolean(outcome == AddOutcome::kAdded);
    }
  });
}

// False if the handler must return: it has replied, or moves to the background.
bool prepare_to_add(Call& call, const BloomValue& filter, size_t items) {
  if (filter.is_loading()) {
    call.refuse_all(kStillLoading);
    return false;
  }
  if (!filter.is_slow_to_write(items)) return true;
  if (call.move_to_background_if(true)) return false;
  filter.filter().warm_up();
  return true;
}

// A missing filter is created with `params`, if there are any.
void add_items(Call& call, const ItemBatch& batch, const std::optional<BloomParams>& params) {
  const resp::Args items = batch.items();
  Answers<AddOutcome> answers(items.size());
  const std::span<AddOutcome> outcomes = answers.span();
  if (!call.keys.is_exclusive()) {
    // A lone event loop has nobody to share the filter with, and saves the shard locks.
    const bool shares = call.server.settings.threads > 1 || !call.is_on_event_loop;
    if (auto* filter = shares ? value_as<BloomValue>(call.keys.find(call.key)) : nullptr) {
      if (!prepare_to_add(call, *filter, items.size())) return;
      if (filter->try_add_in_parallel(items, outcomes, call.keys, call.key)) {
        call.keys.note_write(call.key);
        return reply_with_outcomes(call, batch, outcomes, {});
      }
    }
    if (call.move_to_background_if(!call.keys.relock_exclusive())) return;
  }
  const bool creates = params && call.keys.find(call.key) == nullptr;
  BloomValue* filter = creates ? create(call, *params) : find_filter(call);
  // If this moves the call, it runs again and finds the filter that it made.
  if (filter == nullptr || !prepare_to_add(call, *filter, items.size())) return;
  const uint64_t items_before = filter->filter().items();
  const Status room = filter->add(items, outcomes, call.keys, call.key);
  if (room || filter->filter().items() != items_before) call.keys.note_write(call.key);
  reply_with_outcomes(call, batch, outcomes, room);
}

template <bool kAsArrays>
void add(Call& call) {
  add_items(call, ItemBatch(call, 2, kAsArrays), default_params(call));
}

void insert(Call& call) {
  ArgReader args(call.args, 2);
  BloomParams params = default_params(call);
  bool creates = true;
  bool is_nonscaling = false;
  const auto takes_value = [&](std::string_view word) {
    if (!args.take(word)) return false;
    if (!args.more()) args.fail(wrong_arity_error(call.command.name));
    return true;
  };
  while (args.more() && !args.take("items")) {
    if (takes_value("error")) {
      params.error = read_error_rate(args, {"Bad error rate", "Bad error rate"});
    } else if (takes_value("capacity")) {
      params.capacity = read_capacity(args, {"Bad capacity", "Bad capacity"});
    } else if (takes_value("expansion")) {
      params.expansion = checked_expansion(args, args.integer("Bad expansion"), "Bad expansion");
    } else if (args.take("nocreate")) {
      creates = false;
    } else {
      is_nonscaling = true;
      args.require(args.take("nonscaling"), "Unknown argument received");
    }
  }
  if (!args.more()) args.fail(wrong_arity_error(call.command.name));
  if (args.refused(call.reply)) return;
  if (is_nonscaling) params.expansion = 0;
  add_items(call, ItemBatch(call, call.args.size() - args.rest().size(), true),
            creates ? std::optional(params) : std::nullopt);
}

// As in RedisBloom, a key that holds no Bloom filter holds no item.
template <bool kAsArrays>
void exists(Call& call) {
  const ItemBatch batch(call, 2, kAsArrays);
  Answers<bool> found(batch.items().size());
  if (const auto* filter = value_as<BloomValue>(call.keys.find(call.key))) {
    filter->query(batch.items(), found.span());
  } else {
    std::ranges::fill(found.span(), false);
  }
  batch.reply<bool>(call.reply, found.span(), [&](auto some) { call.reply.booleans(some); });
}

void card(Call& call) {
  if (call.keys.find(call.key) == nullptr) return call.reply.integer(0);
  if (const BloomValue* value = find_filter(call)) call.reply.count(value->filter().items());
}

struct InfoField {
  std::string_view option;
  std::string_view label;
  std::optional<uint64_t> value;
};

std::array<InfoField, 5> info_fields(const BloomFilter& filter) {
  uint64_t bytes = sizeof(BloomValue);
  for (size_t i = 0; i < filter.layer_count(); ++i) bytes += filter.layer(i).shape.bytes();
  const uint64_t expansion = filter.params().expansion;
  return {
      {{"capacity", "Capacity", filter.capacity()},
       {"size", "Size", bytes},
       {"filters", "Number of filters", filter.layer_count()},
       {"items", "Number of items inserted", filter.items()},
       {"expansion", "Expansion rate", expansion == 0 ? std::nullopt : std::optional(expansion)}}};
}

void info(Call& call) {
  if (call.args.size() > 3) return call.reply.error(wrong_arity_error(call.command.name));
  const BloomValue* value = find_filter(call);
  if (value == nullptr) return;
  const auto all = info_fields(value->filter());
  std::span<const InfoField> fields = all;
  if (call.args.size() == 3) {
    const auto* field = std::ranges::find(all, to_lower(call.args[2]), &InfoField::option);
    if (field == all.end()) return call.reply.error("Invalid information value");
    fields = {field, 1};
  }
  const bool is_labelled = fields.size() > 1 || call.reply.is_resp3();
  is_labelled ? call.reply.map(fields.size()) : call.reply.array(1);
  for (const InfoField& field : fields) {
    if (is_labelled) call.reply.status(field.label);
    field.value ? call.reply.count(*field.value) : call.reply.null();
  }
}

// Clients stop at iterator 0 and drop its data, so the last piece needs an iterator of its own.
// This one is above the cursors of any filter below 4 TiB, and exact as a JavaScript number.
constexpr int64_t kAfterLastPiece = int64_t{1} << 52U;

void scandump(Call& call) {
  const BloomValue* value = find_filter(call);
  if (value == nullptr) return;
  // Its early pieces could be empty, and the last one say that it is whole.
  if (value->is_loading()) return call.reply.error(kStillLoading);
  const auto iterator = parse_integer(call.args[2]);
  if (!iterator) return call.reply.error("Second argument must be numeric");
  const Entry& entry = *call.keys.find(call.key);
  std::string chunk;
  int64_t next = 0;
  if (*iterator == 0) {
    save_header_chunk(entry, chunk);
    next = Value::kFirstPiece;
  } else if (*iterator != kAfterLastPiece) {
    const auto cursor = save_piece_chunk(entry, static_cast<Value::Cursor>(*iterator), chunk);
    if (!cursor) return call.reply.error(cursor.error());
    next = *cursor == Value::kNoMorePieces ? kAfterLastPiece : static_cast<int64_t>(*cursor);
  }
  call.reply.array(2);
  call.reply.integer(next);
  call.reply.bulk(chunk);
}

void loadchunk(Call& call) {
  const auto iterator = parse_integer(call.args[2]);
  if (!iterator) return call.reply.error("ERR Second argument must be numeric");
  const std::string_view chunk = call.args[3];
  if (*iterator == Value::kFirstPiece && call.keys.find(call.key) == nullptr) {
    auto value = load_header_chunk(chunk, BloomValue::kType, call.keys.budget());
    if (install(call, std::move(value)) != nullptr) call.reply.ok();
  } else if (BloomValue* value = find_filter(call)) {
    const auto piece = piece_of_chunk(chunk);
    const Status loaded = piece ? value->add_piece(*piece, call.keys, call.key) : piece.error();
    if (!loaded) return call.reply.error(loaded.error());
    call.keys.note_write(call.key);
    call.reply.ok();
  }
}

constexpr CommandFlags kAdds = kWrite | kGrows | kStartsShared;

constexpr auto kCommands = std::to_array<Command>({
    {"bf.reserve", -4, kWrite | kGrows | kReserves, kOneKey,
     "key error_rate capacity [EXPANSION expansion] [NONSCALING] [SEED seed] [SHARDS shards] "
     "[EX seconds]",
     "Creates an empty Bloom filter.", reserve},
    {"bf.add", 3, kAdds | kItemBatch, kOneKey, "key item",
     "Adds an item, and tells whether it was new. Creates a missing filter.", add<false>},
    {"bf.madd", -3, kAdds | kItemBatch, kOneKey, "key item [item ...]",
     "Adds items, and tells of each whether it was new. Creates a missing filter.", add<true>},
    {"bf.insert", -4, kAdds, kOneKey,
     "key [CAPACITY capacity] [ERROR error_rate] [EXPANSION expansion] [NOCREATE] [NONSCALING] "
     "ITEMS item [item ...]",
     "Adds items, with the parameters for a filter that it has to create.", insert},
    {"bf.exists", 3, kRead | kFast | kItemBatch, kOneKey, "key item",
     "Gives 0 if the item was certainly never added, else 1.", exists<false>},
    {"bf.mexists", -3, kRead | kFast | kItemBatch, kOneKey, "key item [item ...]",
     "BF.EXISTS for several items.", exists<true>},
    {"bf.card", 2, kRead | kFast, kOneKey, "key", "Counts the adds that were new.", card},
    {"bf.info", -2, kRead | kFast, kOneKey, "key [CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]",
     "Gives a filter's classic figures. STATS gives more.", info},
    {"bf.scandump", 3, kRead | kFast, kOneKey, "key iterator",
     "Gives the next iterator and chunk of a filter. 0 starts and ends.", scandump},
    {"bf.loadchunk", 4, kWrite | kGrows, kOneKey, "key iterator data",
     "Loads BF.SCANDUMP's chunks, in their order.", loadchunk},
});

}  // namespace

CommandGroup bloom_commands() { return {"bloom", kCommands}; }

}  // namespace winnow
