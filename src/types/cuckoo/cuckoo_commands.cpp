#include "types/cuckoo/cuckoo_commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "types/filter/filter_commands.h"

namespace winnow {
namespace {

using Blueprint = LayeredFilter::Blueprint;

constexpr uint64_t kDefaultBucketSize = CuckooValue::kDefaultBucketSize;
constexpr std::array kTypes{&CuckooValue::kType};

// One of RedisBloom's numbered options. It checks them in an order of its own, and takes the first
// of a repeated one.
struct NumberOption {
  std::string_view name;
  uint64_t min;
  uint64_t max;
  uint64_t value;
  std::optional<std::string_view> text = std::nullopt;

  bool take(ArgReader& args) {
    if (!args.take(to_lower(name))) return false;
    text = text.value_or(args.text());
    return true;
  }
  void check(ArgReader& args) {
    if (!text) return;
    const auto number = parse_integer(*text);
    args.require(number.has_value(), fmt::format("Couldn't parse {}", name));
    value = static_cast<uint64_t>(number.value_or(0));
    args.require(value >= min && value <= max,
                 fmt::format("{}: value must be in the range [{}, {}]", name, min, max));
  }
};

Design read_design(const Call& call, ArgReader& args) {
  Reservation reservation{CuckooValue::default_params(call)};
  FilterParams& params = reservation.params;
  params.capacity = static_cast<uint64_t>(args.integer("Bad capacity"));
  NumberOption iterations{"MAXITERATIONS", 1, 65535, CuckooValue::kDefaultOptions[1]};
  NumberOption bucket_size{"BUCKETSIZE", 1, 255, kDefaultBucketSize};
  NumberOption expansion{"EXPANSION", 0, FilterParams::kMaxExpansion, params.expansion};
  while (args.more()) {
    if (args.take("error")) {
      params.error = read_error_rate(args, kBadErrorRate);
    } else if (!iterations.take(args) && !bucket_size.take(args) && !expansion.take(args)) {
      read_common_option(call, args, reservation);
    }
  }
  for (NumberOption* option : {&iterations, &bucket_size, &expansion}) option->check(args);
  args.require(
      params.capacity >= 2 * bucket_size.value && params.capacity <= Settings::kMaxFilterCapacity,
      "Capacity must be in the range [2 * BUCKETSIZE, 1073741824]");
  if (args.has_failed()) return {};
  params.expansion = static_cast<uint32_t>(expansion.value);
  return CuckooValue::design(CuckooValue::plan(params, {bucket_size.value, iterations.value}),
                             reservation.deadline, args);
}

void reserve(Call& call) {
  if (call.args.size() % 2 == 0) return call.reply.error(wrong_arity_error(call.command.name));
  reserve_filter(call, read_design, kTypes);
}

// A missing filter is created with `params`, if there are any.
std::optional<Status> add_copies(Call& call, const Additions& additions,
                                 const std::optional<FilterParams>& params) {
  const auto create = [&] {
    return CuckooValue::create(CuckooValue::plan(*params), call.keys.now(), call.keys.budget());
  };
  auto room = add_items(call, kTypes, additions, params ? create : CreateFilter());
  // After a rebuild, the filter may be of a type that tells of repeats.
  if (additions.repeats == Repeats::kCountedAsNew)
    std::ranges::replace(additions.outcomes, AddOutcome::kPresent, AddOutcome::kAdded);
  return room;
}

// RedisBloom has its own words for a filter that may not grow. Any other limit names itself.
bool is_only_full(const Call& call, const Status& room) {
  return !room && room.error().kind != Error::Kind::kOverMemoryLimit &&
         usable_filter(call, kTypes)->params().expansion == 0;
}

template <Repeats kRepeats>
void add(Call& call) {
  const ItemBatch batch(call, 2, false);
  Outcomes outcomes(batch.items().size());
  const auto room = add_copies(call, {batch.items(), outcomes.span(), kRepeats},
                               CuckooValue::default_params(call));
  if (!room) return;
  if (*room) return call.reply.booleans<AddOutcome>(outcomes.span());
  const std::string refusal =
      is_only_full(call, *room) ? "Filter is full" : resp::error_text(room->error());
  for (const AddOutcome outcome : outcomes.span()) {
    outcome == AddOutcome::kNoRoom ? call.reply.error(refusal)
                                   : call.reply.boolean(outcome == AddOutcome::kAdded);
  }
}

std::optional<FilterParams> read_insert_options(const Call& call, ArgReader& args) {
  FilterParams params = CuckooValue::default_params(call);
  bool creates = true;
  while (args.more() && !args.take("items")) {
    if (args.take("capacity")) {
      if (!args.more()) args.fail(wrong_arity_error(call.command.name));
      params.capacity = static_cast<uint64_t>(args.integer("Bad capacity"));
      args.require(params.capacity >= 2 * kDefaultBucketSize &&
                       params.capacity <= Settings::kMaxFilterCapacity,
                   "Capacity must be in the range [cf-bucket-size * 2, 1073741824]");
    } else {
      creates = false;
      args.require(args.take("nocreate"), "Unknown argument received");
    }
  }
  if (!args.more()) args.fail(wrong_arity_error(call.command.name));
  return creates ? std::optional(params) : std::nullopt;
}

template <Repeats kRepeats>
void insert(Call& call) {
  ArgReader args(call.args, 2);
  const auto params = read_insert_options(call, args);
  if (args.refused(call.reply)) return;
  Outcomes outcomes(args.rest().size());
  const auto room = add_copies(call, {args.rest(), outcomes.span(), kRepeats}, params);
  if (!room) return;
  call.reply.array(args.rest().size());
  const bool as_booleans = kRepeats == Repeats::kCountedAsNew && call.reply.is_resp3();
  if (*room && (as_booleans || !call.reply.is_resp3()))
    return call.reply.booleans<AddOutcome>(outcomes.span());
  const bool is_full = is_only_full(call, *room);
  for (const AddOutcome outcome : outcomes.span()) {
    if (outcome == AddOutcome::kNoRoom && !is_full) {
      call.reply.error(room->error());
    } else if (as_booleans) {
      call.reply.boolean(outcome == AddOutcome::kAdded);
    } else {
      call.reply.integer(outcome == AddOutcome::kNoRoom ? -1 : static_cast<int64_t>(outcome));
    }
  }
}

// As in RedisBloom, a key that holds no cuckoo filter holds no item.
template <bool kAsArrays>
void exists(Call& call) {
  query_items(call, usable_filter(call, kTypes), kAsArrays);
}

void count(Call& call) { count_items(call, usable_filter(call, kTypes)); }

void del(Call& call) {
  const auto find = [&] { return usable_filter(call, kTypes); };
  if (remove_items(call, ItemBatch(call, 2, false), find) == Written::kNoFilter)
    call.refuse_all(std::string_view("Not found"));
}

// Outside a transaction it lets the key go between its steps.
void compact(Call& call) {
  auto* value = value_as<CuckooValue>(call.keys.find(call.key));
  if (value == nullptr) return call.reply.error("Cuckoo filter was not found");
  constexpr size_t kMaxLoopFilterBytes = size_t{64} << 10U;
  const bool is_long =
      value->filter().layer_count() > 1 && value->memory_bytes() > kMaxLoopFilterBytes;
  if (!prepare_to_write(call, *value, false) || call.move_to_background_if(is_long)) return;
  for (uint64_t progress = 0; value != nullptr && !value->is_loading();) {
    call.keys.note_write(call.key);
    if (WritingHost host({call.keys, call.key, CuckooValue::kType}, value->filter());
        !value->filter().compact_some(progress, host))
      break;
    if (!is_long || call.client.transaction.is_open()) continue;
    call.keys.unlock();
    do {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    } while (call.server.keyspace.journal().is_congested());
    call.keys.lock(call.key, LockMode::kExclusive);
    value = value_as<CuckooValue>(call.keys.find(call.key));
  }
  call.reply.ok();
}

void info(Call& call) {
  const auto* value = find_filter<CuckooValue>(call);
  if (value == nullptr) return;
  const CuckooFilter& filter = value->filter();
  const Blueprint& blueprint = filter.blueprint();
  write_info(call.reply,
             std::to_array<InfoField>(
                 {{"Size", value->memory_bytes()},
                  {"Number of buckets", blueprint.first.segments * blueprint.first.cells},
                  {"Number of filters", filter.layer_count()},
                  {"Number of items inserted", value->census().items},
                  {"Number of items deleted", filter.counter()},
                  {"Bucket size", blueprint.options[0]},
                  {"Expansion rate", blueprint.params.expansion},
                  {"Max iterations", blueprint.options[1]}}));
}

void scandump(Call& call) {
  const int64_t iterator = parse_integer(call.args[2]).value_or(-1);
  if (iterator < 0) return call.reply.error("Invalid position");
  if (const FilterValue* filter = find_filter(call, kTypes))
    dump_chunk(call, *filter, iterator, true);
}

void loadchunk(Call& call) {
  const int64_t iterator = parse_integer(call.args[2]).value_or(0);
  if (iterator == 0) return call.reply.error("Invalid position");
  if (std::cmp_equal(iterator, Value::kFirstPiece) &&
      value_as<CuckooValue>(call.keys.find(call.key)) != nullptr) {
    return call.reply.error(kItemExists);
  }
  load_chunk(call, iterator, kTypes);
}

constexpr std::string_view kInsertSyntax =
    "key [CAPACITY capacity] [NOCREATE] ITEMS item [item ...]";

constexpr auto kCommands = std::to_array<Command>({
    {"cf.reserve", -3, kWrite | kGrows | kReserves, kOneKey,
     "key capacity [ERROR error_rate] [EXPANSION expansion] [BUCKETSIZE size] [MAXITERATIONS "
     "count] "
     "[SEED seed] [SHARDS shards] [EX seconds]",
     "Creates an empty cuckoo filter.", reserve},
    {"cf.add", 3, kAdds | kItemBatch, kOneKey, "key item",
     "Adds one more copy of an item. Creates a missing filter.", add<Repeats::kCountedAsNew>},
    {"cf.addnx", 3, kAdds | kItemBatch, kOneKey, "key item",
     "Adds an item unless it seems present. Not safe with CF.DEL.", add<Repeats::kSkipped>},
    {"cf.insert", -4, kAdds, kOneKey, kInsertSyntax, "CF.ADD for several items.",
     insert<Repeats::kCountedAsNew>},
    {"cf.insertnx", -4, kAdds, kOneKey, kInsertSyntax, "CF.ADDNX for several items.",
     insert<Repeats::kSkipped>},
    {"cf.exists", 3, kRead | kFast | kItemBatch, kOneKey, "key item",
     "Gives 0 if the item is certainly not there, else 1.", exists<false>},
    {"cf.mexists", -3, kRead | kFast | kItemBatch, kOneKey, "key item [item ...]",
     "CF.EXISTS for several items.", exists<true>},
    {"cf.del", 3, kWrite | kFast | kStartsShared | kItemBatch, kOneKey, "key item",
     "Removes one copy of an item, which must have been added.", del},
    {"cf.count", 3, kRead | kFast | kItemBatch, kOneKey, "key item",
     "Gives at least the item's count of copies.", count},
    {"cf.compact", 2, kWrite | kCopiesValue, kOneKey, "key",
     "Frees the layers that deletes have made needless.", compact},
    {"cf.info", 2, kRead | kFast, kOneKey, "key",
     "Gives a filter's classic figures. STATS gives more.", info},
    {"cf.scandump", 3, kRead | kFast, kOneKey, "key iterator",
     "Gives the next iterator and chunk of a filter. 0 starts and ends.", scandump},
    {"cf.loadchunk", 4, kWrite | kGrows, kOneKey, "key iterator data",
     "Loads CF.SCANDUMP's chunks, in their order.", loadchunk},
});

}  // namespace

const ValueType CuckooValue::kType{.name = "cuckoo",
                                   .id = 3,
                                   .redis_name = "MBbloomCF",
                                   .family = kFilterFamily,
                                   .format_version = 1,
                                   .load_header = load_header,
                                   .make_stand_in = [](MemoryBudget& budget) {
                                     return as_stand_in(create(plan({}), unix_millis(), budget),
                                                        budget);
                                   }};

Result<Blueprint> CuckooValue::plan(FilterParams params, std::array<uint64_t, 2> options) {
  if (params.expansion != 0) params.expansion = std::bit_ceil(params.expansion);
  auto blueprint = CuckooFilter::plan(params);
  if (blueprint) blueprint->options = options;
  return blueprint;
}

FilterParams CuckooValue::default_params(const Call& call) {
  const Settings& settings = call.server.settings;
  return {.capacity = settings.cuckoo_capacity,
          .error = settings.cuckoo_error,
          .expansion = static_cast<uint32_t>(settings.cuckoo_expansion)};
}

Status CuckooValue::add(const Additions& additions, const FilterWrite& write) {
  using Copies = CuckooFilter::Copies;
  const auto& [items, outcomes, repeats, integers] = additions;
  WritingHost host(write, filter());
  if (repeats == Repeats::kCountedAsNew) return filter().add_pending(items, outcomes, host);
  if (repeats == Repeats::kSkipped)
    return filter().add_pending(items, outcomes, host, Copies::kOnlyFirst);

  // Two passes: the first tells the new items, and the second counts the others once more.
  std::vector<AddOutcome> copies(outcomes.begin(), outcomes.end());
  const Status room = filter().add_pending(items, outcomes, host, Copies::kOnlyFirst);
  for (size_t i = 0; i < copies.size(); ++i) {
    if (outcomes[i] != AddOutcome::kPresent) copies[i] = AddOutcome::kAdded;
  }
  const Status more_room = filter().add_pending(items, copies, host);
  for (size_t i = 0; i < copies.size(); ++i) {
    if (copies[i] == AddOutcome::kNoRoom) outcomes[i] = AddOutcome::kNoRoom;
  }
  return room ? more_room : room;
}

void CuckooValue::add_layout(const LayerShape& shape, Stats& stats) {
  stats.push_back({"slot_bits", uint64_t{shape.bits}});
}

CommandGroup cuckoo_commands() { return {"cuckoo", kCommands}; }

Planner cuckoo_planner() {
  return {"cuckoo", "CF.RESERVE key {capacity} ERROR {error}", read_design};
}

}  // namespace winnow
