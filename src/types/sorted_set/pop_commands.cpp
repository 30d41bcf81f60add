// The commands that take members from either end, and those that wait for some.
#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <memory>
#include <vector>

#include "types/sorted_set/set_access.h"
#include "types/sorted_set/sorted_set_commands.h"

namespace winnow {
namespace {

struct Pop {
  bool from_top = false;
  size_t count = 1;
  Scores scores = Scores::kFlat;

  // What it takes, after so many have gone.
  Ranks ranks_in(const SortedSetValue& set, size_t gone = 0) const {
    const size_t left = set.shards().size() - gone;
    const size_t taken = std::min(count, left);
    return from_top ? Ranks{left - taken, left} : Ranks{gone, gone + taken};
  }

  // The reply comes first: if it is refused, nothing is lost.
  void take(KeyAccess& keys, Key key, SortedSetValue& set, resp::ReplyWriter& reply) const {
    const Ranks ranks = ranks_in(set);
    reply.array(scores == Scores::kFlat ? 3 : 2);
    reply.bulk(key.name);
    if (scores == Scores::kFlat) {
      write_members(reply, std::array{set.shards().at(ranks.first)}, scores);
    } else {
      write_range(reply, set.shards(), ranks, from_top, scores);
    }
    erase_ranks(keys, key, set, ranks);
  }

  void take_on_call(Call& call, Key key, SortedSetValue& set) const {
    if (!call.move_to_background_if(is_long(set, ranks_in(set).size())))
      take(call.keys, key, set, call.reply);
  }
};

Pop read_pop(ArgReader& args, bool from_top) {
  constexpr std::string_view kBadCount = "ERR value is out of range, must be positive";
  args.require(args.rest().size() <= 1, kSyntaxError);
  const Scores scores = args.more() ? Scores::kByProtocol : Scores::kFlat;
  const int64_t count = args.more() ? args.integer(kBadCount) : 1;
  args.require(count >= 0, kBadCount);
  return {from_top, static_cast<size_t>(count), scores};
}

// A run is answered from consecutive ranks, which then go at once.
template <bool kFromTop>
void pop(Call& call) {
  const auto found = open_set(call);
  if (call.deferral != Deferral::kNone) return;
  call.reply.rewind(call.reply_start);
  SortedSetValue* set = found.value_or(nullptr);
  if (set != nullptr && call.run.size() > 1) {
    limit_run(call, set->shards());
    // This only loads the members, with their cache misses overlapped.
    set->shards().for_each(Pop{kFromTop, call.run.size()}.ranks_in(*set), kFromTop,
                           [](Members) { return true; });
  }
  Pop all{kFromTop, 0};
  for (const resp::Request& request : call.run) {
    ArgReader args(request.args, 2);
    const Pop one = read_pop(args, kFromTop);
    args.require(found.has_value(), kWrongType);
    if (args.refused(call.reply)) continue;
    if (set == nullptr) {
      call.reply.array(0);
      continue;
    }
    const Ranks ranks = one.ranks_in(*set, all.count);
    if (!call.has_turn_for(request, is_long(*set, all.count + ranks.size()))) break;
    write_or_refuse(call.reply, 1, [&] {
      write_range(call.reply, set->shards(), ranks, kFromTop, one.scores);
      all.count += ranks.size();
    });
  }
  if (all.count != 0) erase_ranks(call.keys, call.key, *set, all.ranks_in(*set));
}

// Gives true if all of the keys are missing or empty. Otherwise the handler must return.
bool pop_from_first(Call& call, resp::Args names, const Pop& pop) {
  boost::container::small_vector<Key, 8> keys;
  for (const std::string_view name : names) keys.push_back(call.keys.key(name));
  if (!remove_expired_members(call, {keys.data(), keys.size()})) return false;
  for (const Key key : keys) {
    const Entry* entry = call.keys.find(key);
    auto* set = value_as<SortedSetValue>(entry);
    if (entry == nullptr || (set != nullptr && set->shards().size() == 0)) continue;
    set != nullptr ? pop.take_on_call(call, key, *set) : call.reply.error(kWrongType);
    return false;
  }
  return true;
}

Waiter::Time read_timeout(const Call& call, std::string_view text, ArgReader& args) {
  constexpr std::chrono::years kForever{100};
  const auto seconds = parse_long_double(text);
  args.require(seconds.has_value(), "ERR timeout is not a float or out of range");
  const long double millis = std::ceil(seconds.value_or(0) * 1000);
  args.require(millis >= 0, "ERR timeout is negative");
  args.require(millis <= static_cast<long double>(INT64_MAX - call.keys.now()),
               "ERR timeout is out of range");
  const std::chrono::milliseconds wait(args.has_failed() ? 0 : static_cast<int64_t>(millis));
  return std::chrono::steady_clock::now() +
         (wait.count() == 0 || wait > kForever ? kForever : wait);
}

bool has_members(KeyAccess& keys, Key key) {
  Entry* entry = keys.find(key);
  const auto* set = value_as<SortedSetValue>(entry);
  if (set == nullptr) return false;
  if (keys.due_at(key, *entry) < keys.now())
    keys.remove_expired_parts(key, *entry, keys.now(), SIZE_MAX);
  return set->shards().size() != 0;
}

void pop_or_wait(Call& call, resp::Args names, const Pop& pop, Waiter::Time times_out_at) {
  if (!pop_from_first(call, names, pop)) return;
  if (call.client.transaction.is_open()) return call.reply.null_array();
  const auto take = [pop](KeyAccess& keys, Key key, resp::ReplyWriter& reply) {
    pop.take(keys, key, *value_as<SortedSetValue>(keys.find(key)), reply);
  };
  auto waiter =
      std::make_shared<Waiter>(call.server, call.client, WaitPlan{has_members, take}, times_out_at);
  if (const Status added = call.server.waiters.add(waiter, names, call.keys); !added)
    return call.reply.error(added.error());
  call.client.waiter = std::move(waiter);
  call.client.activity.is_waiting = true;
}

template <bool kFromTop>
void blocking_pop(Call& call) {
  ArgReader args(call.args, 1);
  const Waiter::Time times_out_at = read_timeout(call, call.args.back(), args);
  if (args.refused(call.reply)) return;
  pop_or_wait(call, call.args.subspan(1, call.args.size() - 2), {kFromTop}, times_out_at);
}

template <bool kWaits>
void multi_pop(Call& call) {
  constexpr std::string_view kBadKeys = "ERR numkeys should be greater than 0";
  constexpr std::string_view kBadCount = "ERR count should be greater than 0";
  ArgReader args(call.args, kWaits ? 2 : 1);
  args.require(args.integer(kBadKeys) >= 1, kBadKeys);
  const resp::Args names = call.command.keys.counted(call.args);
  args.require(!names.empty(), kSyntaxError);
  for (size_t i = 0; i < names.size(); ++i) args.text();
  Pop pop{args.take("max"), 1, Scores::kPairs};
  args.require(pop.from_top || args.take("min"), kSyntaxError);
  if (args.take("count", 1)) {
    const int64_t count = args.integer(kBadCount);
    args.require(count >= 1, kBadCount);
    pop.count = static_cast<size_t>(count);
  }
  args.require(!args.more(), kSyntaxError);
  const Waiter::Time times_out_at =
      kWaits ? read_timeout(call, call.args[1], args) : Waiter::Time();
  if (args.refused(call.reply)) return;
  if (kWaits) return pop_or_wait(call, names, pop, times_out_at);
  if (pop_from_first(call, names, pop)) call.reply.null_array();
}

constexpr KeyPositions kKeysAndTimeout{1, -2, 1};

constexpr auto kCommands = std::to_array<Command>({
    {"zpopmin", -2, kWrite | kFast | kItemBatch | kCopiesValue, kOneKey, "key [count]",
     "Removes the lowest members, and gives them.", pop<false>},
    {"zpopmax", -2, kWrite | kFast | kItemBatch | kCopiesValue, kOneKey, "key [count]",
     "Removes the highest members, and gives them.", pop<true>},
    {"zmpop",
     -4,
     kWrite | kCopiesValue,
     {.count_at = 1},
     "numkeys key [key ...] <MIN | MAX> [COUNT count]",
     "Pops from the first key that has members.",
     multi_pop<false>},
    {"bzpopmin", -3, kWrite | kFast | kBlocks, kKeysAndTimeout, "key [key ...] timeout",
     "Pops the lowest member of the first key that has one, or waits so many seconds for one; 0 is "
     "for ever.",
     blocking_pop<false>},
    {"bzpopmax", -3, kWrite | kFast | kBlocks, kKeysAndTimeout, "key [key ...] timeout",
     "BZPOPMIN for the highest member.", blocking_pop<true>},
    {"bzmpop",
     -5,
     kWrite | kBlocks | kCopiesValue,
     {.count_at = 2},
     "timeout numkeys key [key ...] <MIN | MAX> [COUNT count]",
     "A ZMPOP that waits.",
     multi_pop<true>},
});

}  // namespace

CommandGroup sorted_set_pop_commands() { return {kSortedSetGroup, kCommands}; }

}  // namespace winnow
