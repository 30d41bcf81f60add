#include "types/bloom/bloom_commands.h"

#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_set.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "keyspace/chunks.h"
#include "types/bloom/bloom_value.h"
#include "types/filter/filter_commands.h"
#include "types/imported/imported_value.h"
#include "types/window/window_value.h"

namespace winnow {
namespace {

constexpr std::array kTypes{&BloomValue::kType, &WindowValue::kType, &ImportedValue::kType};

Design read_design(const Call& call, ArgReader& args) {
  std::optional<WindowFilter::Millis> window;
  const Reservation reservation = read_reservation(call, args, [&] {
    if (!args.take("window")) return false;
    window = read_window(args);
    return true;
  });
  if (args.has_failed()) return {};
  return window ? WindowValue::design(WindowFilter::plan(reservation.params, *window),
                                      reservation.deadline, args)
                : BloomValue::design(reservation.params, reservation.deadline);
}

void reserve(Call& call) { reserve_filter(call, read_design, kTypes); }

template <bool kAsArrays>
void add(Call& call) {
  add_and_reply(call, kTypes, ItemBatch(call, 2, kAsArrays), [&] {
    return BloomValue::create(default_params(call), call.keys.now(), call.keys.budget());
  });
}

void insert(Call& call) {
  ArgReader args(call.args, 2);
  FilterParams params = default_params(call);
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
  const auto create = [&] {
    return BloomValue::create(params, call.keys.now(), call.keys.budget());
  };
  add_and_reply(call, kTypes, ItemBatch(call, call.args.size() - args.rest().size(), true),
                creates ? create : CreateFilter());
}

// As in RedisBloom, a key that holds no Bloom filter holds no item.
template <bool kAsArrays>
void exists(Call& call) {
  query_items(call, usable_filter(call, kTypes), kAsArrays);
}

constexpr auto kInfoOptions =
    std::to_array<std::string_view>({"capacity", "size", "filters", "items", "expansion"});
using Info = std::array<InfoField, kInfoOptions.size()>;

Info info_of(uint64_t capacity, uint64_t bytes, uint64_t layers, uint64_t items,
             uint64_t expansion) {
  return {{{"Capacity", capacity},
           {"Size", bytes},
           {"Number of filters", layers},
           {"Number of items inserted", items},
           {"Expansion rate", expansion == 0 ? std::nullopt : std::optional(expansion)}}};
}

Info info_of(const Entry* entry) {
  if (const auto* value = value_as<WindowValue>(entry)) {
    const WindowFilter& filter = value->filter();
    return info_of(filter.capacity_of_layers(), value->memory_bytes(), filter.layer_count(),
                   value->census().items, filter.params().expansion);
  }
  if (const auto* value = value_as<ImportedValue>(entry)) {
    const ClassicFilter& filter = value->filter();
    return info_of(filter.capacity(), value->memory_bytes(), filter.layers().size(), filter.items(),
                   value->params().expansion);
  }
  const BloomFilter& filter = value_as<BloomValue>(entry)->filter();
  uint64_t bytes = sizeof(BloomValue);
  for (size_t i = 0; i < filter.layer_count(); ++i) bytes += filter.layer(i).shape.bytes();
  return info_of(filter.capacity(), bytes, filter.layer_count(), filter.items(),
                 filter.params().expansion);
}

void card(Call& call) {
  if (call.keys.find(call.key) == nullptr) return call.reply.integer(0);
  const FilterValue* filter = usable_filter(call, kTypes);
  filter != nullptr ? call.reply.count(filter->figures().items) : call.reply.error(kWrongType);
}

void info(Call& call) {
  if (call.args.size() > 3) return call.reply.error(wrong_arity_error(call.command.name));
  if (find_filter(call, kTypes) == nullptr) return;
  const Info fields = info_of(call.keys.find(call.key));
  if (call.args.size() == 2) return write_info(call.reply, fields);
  const auto* option = std::ranges::find(kInfoOptions, to_lower(call.args[2]));
  if (option == kInfoOptions.end()) return call.reply.error("Invalid information value");
  const InfoField& field = fields[static_cast<size_t>(option - kInfoOptions.begin())];
  if (call.reply.is_resp3()) return write_info(call.reply, {&field, 1});
  call.reply.array(1);
  field.value ? call.reply.count(*field.value) : call.reply.null();
}

void scandump(Call& call) {
  const FilterValue* filter = find_filter(call, kTypes);
  if (filter == nullptr) return;
  const auto iterator = parse_integer(call.args[2]);
  if (!iterator) return call.reply.error("Second argument must be numeric");
  dump_chunk(call, *filter, *iterator, false);
}

void loadchunk(Call& call) {
  const auto iterator = parse_integer(call.args[2]);
  if (!iterator) return call.reply.error("ERR Second argument must be numeric");
  const std::string_view chunk = call.args[3];
  const Entry* entry = call.keys.find(call.key);
  auto* imported = value_as<ImportedValue>(entry);
  const bool starts_import = entry == nullptr && std::cmp_equal(*iterator, Value::kFirstPiece) &&
                             ImportedValue::is_foreign_header(chunk);
  if ((imported == nullptr && !starts_import) || chunks_are_intact(chunk))
    return load_chunk(call, *iterator, kTypes);
  if (starts_import) {
    auto value = ImportedValue::from_foreign_header(chunk, call.keys.now(), call.keys.budget());
    if (install_value(call, std::move(value))) call.reply.ok();
    return;
  }
  const Status loaded = imported->add_foreign_chunk(static_cast<uint64_t>(*iterator), chunk,
                                                    {call.keys, call.key, ImportedValue::kType});
  if (loaded) call.keys.note_write(call.key);
  loaded ? call.reply.ok() : call.reply.error(loaded.error());
}

// Why the entry cannot be merged; empty if it can.
std::string_view merge_obstacle(const Entry* entry) {
  // A source that has expired or was misspelt would leave its items out of the union.
  if (entry == nullptr) return kNotFound;
  if (value_as<WindowValue>(entry) != nullptr) return "ERR a filter with a WINDOW cannot be merged";
  if (value_as<ImportedValue>(entry) != nullptr)
    return "ERR a filter from RedisBloom must be rebuilt before a merge";
  if (value_as<BloomValue>(entry) == nullptr) return kWrongType;
  return entry->value()->is_loading() ? kStillLoading : "";
}

// The union is a new value, which the log gets whole.
void merge(Call& call) {
  const resp::Args sources = call.command.keys.counted(call.args);
  if (sources.size() != call.args.size() - 3) {
    return call.reply.error("ERR numkeys must be the number of source keys");
  }
  const Entry* target = call.keys.find(call.key);
  std::vector<const Entry*> entries(target != nullptr ? 1 : 0, target);
  for (const std::string_view name : sources)
    entries.push_back(call.keys.find(call.keys.key(name)));
  std::vector<const BloomValue*> values;
  boost::unordered_flat_set<const Entry*> seen;
  size_t bytes = 0;
  for (const Entry* entry : entries) {
    if (const std::string_view obstacle = merge_obstacle(entry); !obstacle.empty())
      return call.reply.error(obstacle);
    if (!seen.insert(entry).second) continue;
    values.push_back(value_as<BloomValue>(entry));
    bytes += entry->memory_bytes();
  }
  FilterValue* old = as_filter(target);
  if (old != nullptr && old->rebuild() != nullptr)
    return call.reply.error("ERR a merge cannot reach the next version: end the rebuild first");
  if (call.move_to_background_if(bytes > kMaxLoopBytes)) return;
  const auto origin = old != nullptr ? FilterValue::Origin{old->created_at(), old->state()}
                                     : FilterValue::Origin{call.keys.now()};
  auto merged = BloomValue::merge(values, origin, call.keys.budget());
  const Status stored = replace_value(call, std::move(merged), [&](Value& value) {
    if (old != nullptr) static_cast<FilterValue&>(value).succeed(*old);
  });
  stored ? call.reply.ok() : call.reply.error(stored.error());
}

constexpr auto kCommands = std::to_array<Command>({
    {"bf.reserve", -4, kWrite | kGrows | kReserves, kOneKey,
     "key error_rate capacity [EXPANSION expansion] [NONSCALING] [WINDOW seconds] [SEED seed] "
     "[SHARDS shards] [EX seconds]",
     "Creates an empty Bloom filter. With a WINDOW it forgets old items.", reserve},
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
    {"bf.merge", -4, kWrite | kGrows | kCopiesValue, kKeyAndCountedKeys,
     "key numkeys source [source ...]",
     "Adds all that the source filters hold, if the error rate allows. Creates a missing filter.",
     merge},
    {"bf.scandump", 3, kRead | kFast, kOneKey, "key iterator",
     "Gives the next iterator and chunk of a filter. 0 starts and ends.", scandump},
    {"bf.loadchunk", 4, kWrite | kGrows, kOneKey, "key iterator data",
     "Loads BF.SCANDUMP's chunks, or RedisBloom's, in their order.", loadchunk},
});

}  // namespace

CommandGroup bloom_commands() { return {"bloom", kCommands}; }

Planner bloom_planner() { return {"bloom", "BF.RESERVE key {error} {capacity}", read_design}; }

}  // namespace winnow
