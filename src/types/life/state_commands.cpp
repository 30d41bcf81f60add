#include <array>

#include "types/filter/filter_items.h"
#include "types/life/life_commands.h"

namespace winnow {
namespace {

FilterValue* any_filter(const Call& call) { return as_filter(call.keys.find(call.key)); }

// Null, with the reply written, unless the key holds one.
FilterValue* require_filter(Call& call) {
  FilterValue* filter = any_filter(call);
  if (filter == nullptr && !refuse_other_type(call, filter)) call.reply.error(kNotFound);
  return filter;
}

void check(Call& call) {
  const FilterValue* filter = call.client.has_lease ? any_filter(call) : nullptr;
  if (call.client.has_lease && refuse_other_type(call, filter)) return;
  if (filter != nullptr && filter->state() == FilterState::kComplete)
    return query_items(call, filter, true);
  reply_with_answers(call, ItemBatch(call, 2, true), [&](Items, std::span<bool> found) {
    filter != nullptr ? filter->answer_maybe(found)
                      : static_cast<void>(std::ranges::fill(found, true));
  });
}

// The counts are not stored, so this is no write and waits for no disk.
void report(Call& call) {
  const auto count = parse_integer<uint32_t>(call.args[2]);
  if (!count) return call.reply.error("ERR count must be in the range [0, 4294967295]");
  const FilterValue* seen = any_filter(call);
  const bool needs_life = seen != nullptr && seen->life() == nullptr && !call.keys.is_exclusive();
  if (call.move_to_background_if(needs_life && !call.keys.relock_exclusive())) return;
  FilterValue* filter = require_filter(call);
  if (filter == nullptr) return;
  if (const Status made = filter->make_life(call.keys.budget()); !made)
    return call.reply.error(made.error());
  filter->life()->false_positives.fetch_add(*count, std::memory_order_relaxed);
  call.reply.ok();
}

void set_state(Call& call, FilterValue& filter, FilterState state) {
  filter.set_state(state, {call.keys, call.key, filter.type()});
  call.keys.note_write(call.key);
  call.reply.ok();
}

void complete(Call& call) {
  FilterValue* filter = require_filter(call);
  if (filter == nullptr) return;
  if (filter->is_loading()) return call.reply.error(kStillLoading);
  if (const Rebuild* rebuild = filter->rebuild();
      rebuild != nullptr && rebuild->has(Rebuild::kIsFirst))
    return call.reply.error("ERR the filter lacks the backfill until FILTER.COMMIT");
  if (filter->is_stand_in())
    return call.reply.error("ERR a repair has lost the filter and its parameters: rebuild it");
  set_state(call, *filter, FilterState::kComplete);
}

void degrade(Call& call) {
  if (FilterValue* filter = require_filter(call)) set_state(call, *filter, FilterState::kDegraded);
}

void del(Call& call) {
  ArgReader args(call.args, 2);
  const uint64_t version = read_version(args);
  if (args.refused(call.reply)) return;
  // A filter that may lack the item could give up another in its place.
  const auto find = [&] {
    FilterValue* filter = any_filter(call);
    return filter != nullptr && filter->version() == version && !filter->is_degraded() ? filter
                                                                                       : nullptr;
  };
  const ItemBatch batch(call, 3, true);
  if (remove_items(call, batch, find) != Written::kNoFilter ||
      refuse_other_type(call, any_filter(call)))
    return;
  reply_with_answers(call, batch, [](Items, auto removed) { std::ranges::fill(removed, false); });
}

constexpr auto kCommands = std::to_array<Command>({
    {"filter.check", -3, kRead | kFast | kItemBatch | kWithoutLease, kOneKey, "key item [item ...]",
     "Gives 0 for each item that the source certainly lacks, else 1. Only a complete filter gives "
     "0.",
     check},
    {"filter.report", 3, kRead | kFast, kOneKey, "key count",
     "Tells that the source lacked so many of the items that got a 1.", report},
    {"filter.complete", 2, kWrite | kFast, kOneKey, "key",
     "Declares that the filter holds every item of its source.", complete},
    {"filter.degrade", 2, kWrite | kFast, kOneKey, "key",
     "Declares that the filter has missed an add, so that every query gives 1.", degrade},
    {"filter.del", -4, kWrite | kFast | kStartsShared, kOneKey, "key version item [item ...]",
     "Removes one copy of each item, if that version still serves. Tells of each whether it did.",
     del},
});

}  // namespace

CommandGroup state_commands() { return {"filter", kCommands}; }

}  // namespace winnow
