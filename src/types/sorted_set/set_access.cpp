#include "types/sorted_set/set_access.h"

#include <utility>

namespace winnow {
namespace {

bool has_pairs(const resp::ReplyWriter& reply, Scores scores) {
  return scores == Scores::kPairs || (scores == Scores::kByProtocol && reply.is_resp3());
}

}  // namespace

bool lock_exclusively(Call& call) {
  if (call.keys.is_exclusive()) return true;
  if (call.move_to_background_if(!call.keys.relock_exclusive())) return false;
  if (!call.is_on_event_loop) call.keys.read_clock();
  return true;
}

bool remove_expired_members(Call& call, std::span<const Key> keys) {
  constexpr size_t kStep = OrderedValue::kMaxLoopEdits;
  for (size_t i = 0; i < keys.size();) {
    const UnixMillis now = call.keys.now();
    Entry* entry = call.keys.any_due(keys[i]) ? call.keys.find(keys[i]) : nullptr;
    if (entry == nullptr || call.keys.due_at(keys[i], *entry) >= now) {
      ++i;
    } else if (!call.keys.is_exclusive()) {
      if (!lock_exclusively(call)) return false;
      i = 0;
    } else if (call.keys.remove_expired_parts(keys[i], *entry, now, kStep) == kStep) {
      if (call.move_to_background_if(true)) return false;
      if (!call.client.transaction.is_open()) call.keys.give_way();
      i = 0;
    }
  }
  return true;
}

bool is_long(const SortedSetValue& set, size_t members, size_t most) {
  // Merging many shards takes longer for each member.
  if (members * (1 + (set.shards().count() / 8)) > most) return true;
  return members != 0 && set.memory_bytes() > kMaxLoopBytes &&
         members * (set.memory_bytes() / set.shards().size()) > kMaxLoopBytes;
}

std::optional<SortedSetValue*> open_set(Call& call) {
  return remove_expired_members(call, {&call.key, 1}) ? find_ordered<SortedSetValue>(call)
                                                      : std::nullopt;
}

std::optional<SortedSetValue*> open_set_for_long_read(Call& call) {
  const auto set = open_set(call);
  if (!set || *set == nullptr || call.is_on_event_loop || !(*set)->is_reserved()) return set;
  return lock_exclusively(call) ? open_set(call) : std::nullopt;
}

void finish_write(KeyAccess& keys, Key key, SortedSetValue& set) {
  if (set.shards().size() != 0) return;
  if (set.is_reserved()) return set.set_compact(true);
  keys.erase(key);
}

void erase_ranks(KeyAccess& keys, Key key, SortedSetValue& set, Ranks ranks) {
  if (removes_key(set, ranks)) {
    keys.erase(key);
    return;
  }
  SortedSetValue::Writer(set, keys, key).erase(ranks);
  finish_write(keys, key, set);
}

void store_members(Call& call, bool may_be_compact,
                   const std::function<Status(const std::function<Status(Members)>& add)>& fill) {
  const auto* old = value_as<SortedSetValue>(call.keys.find(call.key));
  MemoryBudget& budget = call.keys.budget();
  auto value = SortedSetValue::create(budget, old != nullptr ? old->reserved_shards() : 0);
  if (!value) return call.reply.error(value.error());
  auto& set = static_cast<SortedSetValue&>(**value);
  set.set_compact(may_be_compact);
  const Status filled = fill([&](Members members) -> Status {
    size_t name_bytes = 0;
    for (const Member& member : members) name_bytes += member.name.size();
    const Allowance allowance = set.allow(budget, members.size(), name_bytes);
    if (!allowance) return MemoryBudget::refusal();
    SortedSetValue::Writer writer(set, budget);
    Status room = writer.check_room(members.size());
    if (room) writer.add(members);
    return room;
  });
  if (!filled) return call.reply.error(filled.error());
  const size_t count = set.shards().size();
  if (count == 0 && !set.is_reserved()) {
    call.keys.erase(call.key);
    return call.reply.count(0);
  }
  auto entry = call.keys.make_entry(call.key, std::move(*value));
  if (!entry) return call.reply.error(entry.error());
  call.keys.install(call.key, std::move(*entry), std::nullopt);
  call.reply.count(count);
}

void write_header(resp::ReplyWriter& reply, size_t members, Scores scores) {
  reply.array(scores == Scores::kNone || has_pairs(reply, scores) ? members : 2 * members);
}

void write_members(resp::ReplyWriter& reply, Members members, Scores scores) {
  if (scores != Scores::kNone) return reply.names_and_scores(members, has_pairs(reply, scores));
  for (const Member& member : members) reply.bulk(member.name);
}

void write_range(resp::ReplyWriter& reply, const Shards& shards, Ranks ranks, bool is_reversed,
                 Scores scores) {
  write_header(reply, ranks.size(), scores);
  shards.for_each(ranks, is_reversed, [&](Members members) {
    write_members(reply, members, scores);
    return true;
  });
}

}  // namespace winnow
