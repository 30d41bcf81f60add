#include "types/counting/counting_commands.h"

#include <array>

#include "types/filter/filter_commands.h"

namespace winnow {
namespace {

constexpr std::array kTypes{&CountingValue::kType};

Design read_design(const Call& call, ArgReader& args) {
  const Reservation reservation = read_reservation(call, args, [] { return false; });
  return CountingValue::design(CountingFilter::plan(reservation.params), reservation.deadline,
                               args);
}

void reserve(Call& call) { reserve_filter(call, read_design, kTypes); }

template <bool kAsArrays>
void add(Call& call) {
  add_and_reply(call, kTypes, ItemBatch(call, 2, kAsArrays), [&] {
    return CountingValue::create(CountingFilter::plan(default_params(call)), call.keys.now(),
                                 call.keys.budget());
  });
}

template <bool kAsArrays>
void exists(Call& call) {
  const FilterValue* filter = usable_filter(call, kTypes);
  if (!refuse_other_type(call, filter)) query_items(call, filter, kAsArrays);
}

void del(Call& call) {
  const auto find = [&] { return usable_filter(call, kTypes); };
  if (remove_items(call, ItemBatch(call, 2, false), find) == Written::kNoFilter &&
      !refuse_other_type(call, nullptr)) {
    call.refuse_all(kNotFound);
  }
}

void count(Call& call) {
  const FilterValue* filter = usable_filter(call, kTypes);
  if (!refuse_other_type(call, filter)) count_items(call, filter);
}

void info(Call& call) {
  const auto* value = find_filter<CountingValue>(call);
  if (value == nullptr) return;
  const auto census = value->census();
  write_info(call.reply,
             std::to_array<InfoField>({{"Capacity", census.capacity},
                                       {"Size", value->memory_bytes()},
                                       {"Number of filters", value->filter().layer_count()},
                                       {"Number of items inserted", census.items},
                                       {"Number of saturated counters", census.saturated}}));
}

constexpr auto kCommands = std::to_array<Command>({
    {"cbf.reserve", -4, kWrite | kGrows | kReserves, kOneKey,
     "key error_rate capacity [EXPANSION expansion] [NONSCALING] [SEED seed] [SHARDS shards] [EX "
     "seconds]",
     "Creates an empty counting Bloom filter.", reserve},
    {"cbf.add", 3, kAdds | kItemBatch, kOneKey, "key item",
     "Adds one more copy of an item, and tells whether it was the first. Creates a missing filter.",
     add<false>},
    {"cbf.madd", -3, kAdds | kItemBatch, kOneKey, "key item [item ...]",
     "CBF.ADD for several items.", add<true>},
    {"cbf.exists", 3, kRead | kFast | kItemBatch, kOneKey, "key item",
     "Gives 0 if the item is certainly not there, else 1.", exists<false>},
    {"cbf.mexists", -3, kRead | kFast | kItemBatch, kOneKey, "key item [item ...]",
     "CBF.EXISTS for several items.", exists<true>},
    {"cbf.del", 3, kWrite | kFast | kStartsShared | kItemBatch, kOneKey, "key item",
     "Removes one copy of an item, which must have been added.", del},
    {"cbf.count", 3, kRead | kFast | kItemBatch, kOneKey, "key item",
     "Gives at least the item's count of copies, up to 15.", count},
    {"cbf.info", 2, kRead | kFast, kOneKey, "key",
     "Gives a filter's main figures. STATS gives more.", info},
});

}  // namespace

const ValueType CountingValue::kType{
    .name = "counting",
    .id = 4,
    .redis_name = "counting",
    .family = kFilterFamily,
    .format_version = 1,
    .load_header = load_header,
    .make_stand_in = [](MemoryBudget& budget) {
      return as_stand_in(create(CountingFilter::plan({}), unix_millis(), budget), budget);
    }};

Status CountingValue::add(const Additions& additions, const FilterWrite& write) {
  WritingHost host(write, filter());
  return filter().add_pending(additions.items, additions.outcomes, host);
}

void CountingValue::add_layout(const LayerShape& shape, Stats& stats) {
  stats.push_back({"counters_per_item", uint64_t{shape.step} * shape.bits});
}

void CountingValue::add_stats(Stats& stats) const {
  const auto counted = census();
  add_figures(figures_of(counted), stats);
  stats.insert(stats.end(),
               {{"counters", counted.counters}, {"saturated_counters", counted.saturated}});
}

CommandGroup counting_commands() { return {"counting", kCommands}; }

Planner counting_planner() {
  return {"counting", "CBF.RESERVE key {error} {capacity}", read_design};
}

}  // namespace winnow
