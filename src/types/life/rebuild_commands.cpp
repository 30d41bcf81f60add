#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <shared_mutex>
#include <string>
#include <tuple>
#include <utility>

#include "types/filter/filter_commands.h"
#include "types/life/life_commands.h"
#include "types/life/next_version.h"

namespace winnow {
namespace {

// While a snapshot awaits a filter, a reshape logs all of it. A large one waits for the
// snapshot instead, as a transaction has done before it began.
bool is_too_large_to_log(const Call& call, size_t bytes) {
  return bytes > Value::kMaxPieceBytes && !call.client.transaction.is_open();
}

// Why no rebuild can begin; empty if one can.
std::string begin_obstacle(const Entry* entry) {
  const FilterValue* filter = as_filter(entry);
  if (filter == nullptr) return std::string(entry != nullptr ? kWrongType : "");
  if (filter->is_loading()) return std::string(kStillLoading);
  if (filter->rebuild() == nullptr) return {};
  return fmt::format("ERR version {} is being built: commit or abort it first",
                     filter->life()->newest_version);
}

// With its memory touched, which takes too long to hold the key. The key may change meanwhile.
Result<OwnedValue> create_warm(Call& call, const Design& design) {
  std::optional<Keyspace::Loan> loan(std::in_place, call.server.keyspace, design.bytes);
  if (!loan->is_granted()) return MemoryBudget::refusal();
  call.keys.unlock();
  MemoryBudget on_loan(MemoryBudget::kNoLimit);
  auto made = design.create(call.keys.now(), on_loan);
  if (made) static_cast<FilterValue&>(**made).warm_up();
  call.keys.lock(call.key, LockMode::kExclusive);
  call.keys.read_clock();
  if (!made) return made.error();
  call.keys.budget().charge((*made)->memory_bytes());
  return OwnedValue(made->release(), {&call.keys.budget()});
}

Result<uint64_t> begin_with(Call& call, const NextVersion& wanted, OwnedValue next) {
  MemoryBudget& budget = call.keys.budget();
  Entry* entry = call.keys.find(call.key);
  NewEntry created;
  if (entry == nullptr) {
    auto value = wanted.placeholder.create(call.keys.now(), budget);
    auto made = value ? call.keys.make_entry(call.key, std::move(*value)) : value.error();
    if (!made) return made.error();
    created = std::move(*made);
  }
  FilterValue& filter = *as_filter(created ? created.get() : entry);
  if (const Status made = filter.make_life(budget); !made) return made.error();
  const uint64_t version =
      call.server.keyspace.issued_numbers().issue(call.key.name, filter.life()->newest_version);
  const std::string recipe =
      filter.begin_rebuild(version, wanted.watermark, entry == nullptr, std::move(next));
  if (entry != nullptr) {
    call.keys.note_reshape(call.key, *entry, recipe);
  } else {
    call.keys.install_blank(call.key, std::move(created), std::nullopt);
  }
  return version;
}

void begin(Call& call) {
  const Entry* entry = call.keys.find(call.key);
  const FilterValue* old = as_filter(entry);
  ArgReader args(call.args, 2);
  const NextVersion wanted = read_next_version(call, args, old);
  if (const std::string obstacle = begin_obstacle(entry); !obstacle.empty()) args.fail(obstacle);
  if (args.refused(call.reply)) return;

  const bool is_cold = wanted.design.bytes >= kColdArrayBytes && !call.client.transaction.is_open();
  if (call.move_to_background_if(is_cold)) return;
  std::shared_lock<RwLock> hold;
  if (old != nullptr && is_too_large_to_log(call, old->memory_bytes() + wanted.design.bytes)) {
    hold = call.keys.hold_off_snapshots(*entry);
    if (call.try_again_soon_if(!hold)) return;
  }
  const auto identify = [&] {
    const Entry* now = call.keys.find(call.key);
    const FilterValue* filter = as_filter(now);
    return std::tuple(now, filter, filter != nullptr ? filter->created_at() : 0,
                      begin_obstacle(now));
  };
  const auto planned_for = identify();
  auto next = is_cold ? create_warm(call, wanted.design)
                      : wanted.design.create(call.keys.now(), call.keys.budget());
  if (call.try_again_soon_if(identify() != planned_for)) return;
  const auto version = next ? begin_with(call, wanted, std::move(*next)) : next.error();
  version ? call.reply.count(*version) : call.reply.error(version.error());
}

// Null unless that version of the filter is being built.
Rebuild* rebuild_of(const FilterValue* filter, uint64_t version) {
  Rebuild* rebuild = filter != nullptr ? filter->rebuild() : nullptr;
  return rebuild != nullptr && filter->life()->newest_version == version ? rebuild : nullptr;
}

// For a version that is not being built, or whose rebuild has failed.
void refuse_version(Call& call, uint64_t version) {
  const FilterValue* filter = as_filter(call.keys.find(call.key));
  if (refuse_other_type(call, filter)) return;
  if (filter == nullptr) return call.reply.error(kNotFound);
  if (rebuild_of(filter, version) != nullptr) {
    return call.reply.error(fmt::format(
        "ERR version {} has refused an add, for a lack of room or as no integer: abort it",
        version));
  }
  call.reply.error(fmt::format(
      "ERR stale version {}: version {} serves, and {} is being built", version, filter->version(),
      filter->rebuild() != nullptr ? fmt::to_string(filter->life()->newest_version) : "none"));
}

// False if the handler must return.
bool backfill_some(Call& call, uint64_t version, Items items, uint64_t watermark) {
  const FilterValue* filter = nullptr;
  const auto find_next = [&]() -> FilterValue* {
    filter = as_filter(call.keys.find(call.key));
    const Rebuild* rebuild = rebuild_of(filter, version);
    return rebuild != nullptr && !rebuild->has(Rebuild::kHasFailed) ? rebuild->next.get() : nullptr;
  };
  Outcomes outcomes(items.size());
  Status room;
  const Written written = write_filter(call, items.size(), find_next, [&](FilterValue& next) {
    room = add_to_version(next, {items, outcomes.span(), Repeats::kCountedAsNew},
                          {call.keys, call.key, filter->type(), true});
    return static_cast<bool>(room);
  });
  if (written == Written::kNoFilter) refuse_version(call, version);
  if (written != Written::kYes) return false;
  if (!room) {
    call.reply.error(room.error());
    return false;
  }
  filter->rebuild()->active_at.store(call.keys.now(), std::memory_order_relaxed);
  if (watermark != 0)
    filter->raise_backfill_watermark(watermark, {call.keys, call.key, filter->type()});
  return true;
}

void backfill(Call& call) {
  ArgReader args(call.args, 2);
  const uint64_t version = read_version(args);
  const uint64_t watermark = args.take("watermark") ? read_watermark(args) : 0;
  args.require(args.take("items"), "ERR ITEMS is missing");
  if (args.refused(call.reply)) return;
  // A long one lets others use the key between its parts.
  const bool lets_go = !call.is_on_event_loop && !call.client.transaction.is_open();
  constexpr size_t kItemsPerHold = kMaxLoopItems / 2;
  Items items = args.rest();
  for (; lets_go && items.size() > kItemsPerHold; items = items.subspan(kItemsPerHold)) {
    if (!backfill_some(call, version, items.first(kItemsPerHold), 0)) return;
    if (call.keys.is_exclusive()) call.keys.give_way();
    call.keys.unlock();
    call.keys.lock(call.key, LockMode::kShared);
  }
  if (backfill_some(call, version, items, watermark)) call.reply.ok();
}

void end_rebuild(Call& call, const std::string& recipe) {
  Entry& entry = *call.keys.find(call.key);
  if (is_too_large_to_log(call, entry.memory_bytes()) && call.keys.awaits_snapshot(entry) &&
      call.try_again_soon_if(!call.keys.hold_off_snapshots(entry)))
    return;
  const Status ended = call.keys.reshape(call.key, entry, recipe);
  ended ? call.reply.ok() : call.reply.error(ended.error());
}

void commit(Call& call) {
  ArgReader args(call.args, 2);
  const uint64_t version = read_version(args);
  if (args.refused(call.reply)) return;
  const Rebuild* rebuild = rebuild_of(as_filter(call.keys.find(call.key)), version);
  if (rebuild == nullptr || rebuild->has(Rebuild::kHasFailed)) return refuse_version(call, version);
  if (const uint64_t watermark = rebuild->watermark; watermark < rebuild->target_watermark) {
    return call.reply.error(fmt::format("ERR the backfill is at watermark {}, and must reach {}",
                                        watermark, rebuild->target_watermark));
  }
  const UnixMillis millis = std::max<UnixMillis>(call.keys.now() - rebuild->next->created_at(), 0);
  end_rebuild(call, FilterValue::commit_recipe(static_cast<uint64_t>(millis)));
}

void abort(Call& call) {
  ArgReader args(call.args, 2);
  const uint64_t version = read_version(args);
  if (args.refused(call.reply)) return;
  if (rebuild_of(as_filter(call.keys.find(call.key)), version) == nullptr)
    return refuse_version(call, version);
  end_rebuild(call, FilterValue::abort_recipe());
}

constexpr auto kCommands = std::to_array<Command>({
    {"filter.begin", -4, kWrite | kGrows | kUnforeseeable | kReshapes, kOneKey,
     "key WATERMARK watermark [TYPE type] [CAPACITY capacity] [ERROR error_rate] [SEED seed] "
     "[EXPANSION expansion] [NONSCALING] [SHARDS shards] [WINDOW seconds] "
     "[MAXRANGE width | PREFIXLEN bytes]",
     "Starts the next version of a filter, and gives its number. From now on adds reach both.",
     begin},
    {"filter.backfill", -4, kAdds, kOneKey,
     "key version [WATERMARK watermark] ITEMS [item [item ...]]",
     "Adds rows of the source to the next version. The watermark says how far all are in.",
     backfill},
    {"filter.commit", 3, kWrite | kReshapes, kOneKey, "key version",
     "Lets the next version serve, and frees the old one.", commit},
    {"filter.abort", 3, kWrite | kReshapes, kOneKey, "key version", "Drops the next version.",
     abort},
});

}  // namespace

CommandGroup rebuild_commands() { return {"filter", kCommands}; }

}  // namespace winnow
