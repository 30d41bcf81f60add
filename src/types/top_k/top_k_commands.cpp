#include "types/top_k/top_k_commands.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "types/item_batch.h"
#include "types/sketch/sketch_commands.h"
#include "types/top_k/top_k_value.h"

namespace winnow {
namespace {

Design read_design(const Call& /*call*/, ArgReader& args) {
  const auto read = [&](std::string_view complaint) {
    const int64_t number = args.integer(complaint);
    args.require(number >= 1 && std::in_range<uint32_t>(number), complaint);
    return static_cast<uint32_t>(number);
  };
  TopK::Params params{.k = read("TopK: invalid k")};
  if (args.more()) {
    constexpr std::string_view kBadDecay = "TopK: invalid decay value. must be '<= 1' & '> 0'";
    params.width = read("TopK: invalid width");
    params.depth = read("TopK: invalid depth");
    params.decay = args.real(kBadDecay);
    args.require(params.decay > 0 && params.decay <= 1, kBadDecay);
  }
  const auto bytes = TopK::empty_bytes(params);
  if (!bytes) args.fail("TopK: " + bytes.error().message);
  if (args.has_failed()) return {};
  return {.bytes = heap_size(sizeof(TopKValue)) + *bytes,
          .create = [params](UnixMillis, MemoryBudget& budget) {
            return TopKValue::create(params, budget);
          }};
}

void reserve(Call& call) {
  if (has_arity(call, call.args.size() == 3 || call.args.size() == 6))
    reserve_sketch(call, read_design, "TopK: key already exists");
}

// Whether the handler must return, to go on in the background.
bool defers(Call& call, const TopKValue& value, size_t items) {
  if (call.move_to_background_if(value.is_slow_to_write(items) || is_long(value, items)))
    return true;
  value.warm_up();
  return false;
}

// The adds of one call, and the reply for each: null, or the name that it expelled.
class Adds {
 public:
  // If it gives false, it has changed nothing and has replied.
  [[nodiscard]] bool run(Call& call, TopKValue& value, Items items,
                         std::span<const uint64_t> increments, size_t other_reply_bytes = 0) {
    size_t bytes = other_reply_bytes;
    size_t longest = 0;
    for (const std::string_view item : items) {
      bytes += item.size();
      longest = std::max(longest, item.size());
    }
    if (longest > TopKValue::kMaxNameBytes) {
      call.refuse_all(std::string_view("TopK: an item may have at most 524288 bytes"));
      return false;
    }
    // A name that leaves the list was in it, or is one of these items.
    call.reply.reserve_bulks(items.size() + call.run.size(),
                             bytes + value.list().bytes_of_names(items.size()));
    auto expelled = value.add(items, increments, call.keys, call.key);
    if (!expelled) {
      call.refuse_all(expelled.error());
      return false;
    }
    expelled_ = std::move(*expelled);
    return true;
  }

  // For the next `count` items.
  void reply(resp::ReplyWriter& out, size_t count) {
    const size_t end = item_ + count;
    for (; next_ < expelled_.size() && expelled_[next_].by < end; ++next_) {
      out.nulls(expelled_[next_].by - item_);
      out.bulk(expelled_[next_].name);
      item_ = expelled_[next_].by + 1;
    }
    out.nulls(end - std::exchange(item_, end));
  }

 private:
  std::vector<TopK::Expelled> expelled_;
  size_t next_ = 0;
  size_t item_ = 0;
};

void add(Call& call) {
  auto* value = find_sketch<TopKValue>(call);
  const ItemBatch batch(call, 2, true);
  if (value == nullptr || defers(call, *value, batch.items().size())) return;
  // Only a run of so many bytes can have an item that is too long.
  if (call.run.size() > 1 && call.run.back().end > TopKValue::kMaxNameBytes)
    return for_each_request(call, call.run, add);
  Adds adds;
  if (!adds.run(call, *value, batch.items(), {})) return;
  for (const resp::Request& request : call.run) {
    call.reply.array(request.args.size() - 2);
    adds.reply(call.reply, request.args.size() - 2);
  }
}

void increment(Call& call) {
  constexpr uint64_t kMaxIncrement = 100'000;
  if (!has_arity(call, call.args.size() % 2 == 0)) return;
  auto* value = find_sketch<TopKValue>(call);
  const size_t pairs = (call.args.size() - 2) / 2;
  if (value == nullptr || defers(call, *value, pairs)) return;
  Answers<std::string_view> items(pairs);
  Answers<uint64_t> increments(pairs);
  Answers<bool> is_sound(pairs);
  size_t count = 0;
  for (size_t i = 0; i < pairs; ++i) {
    items.span()[count] = call.args[2 + (2 * i)];
    increments.span()[count] =
        static_cast<uint64_t>(parse_small_integer(call.args[3 + (2 * i)], -1));
    is_sound.span()[i] = increments.span()[count] <= kMaxIncrement;
    count += is_sound.span()[i] ? 1U : 0U;
  }
  constexpr std::string_view kBadIncrement =
      "TopK: increment must be an integer greater or equal to 0                            and "
      "smaller or equal to 100,000";
  Adds adds;
  if (!adds.run(call, *value, items.span().first(count), increments.span().first(count),
                (pairs - count) * (kBadIncrement.size() + 3)))
    return;
  call.reply.array(pairs);
  for (const bool was_added : is_sound.span())
    was_added ? adds.reply(call.reply, 1) : call.reply.error(kBadIncrement);
}

void query(Call& call) {
  const auto* value = find_sketch<TopKValue>(call);
  if (value == nullptr) return;
  const ItemBatch batch(call, 2, true);
  Answers<bool> found(batch.items().size());
  std::ranges::transform(batch.items(), found.span().begin(),
                         [&](auto item) { return value->list().is_listed(item); });
  batch.reply<bool>(call.reply, found.span(), [&](auto some) { call.reply.booleans(some); });
}

void count(Call& call) {
  const auto* value = find_sketch<TopKValue>(call);
  const ItemBatch batch(call, 2, true);
  if (value == nullptr || call.move_to_background_if(is_long(*value, batch.items().size()))) return;
  Answers<uint64_t> counts(batch.items().size());
  std::ranges::transform(batch.items(), counts.span().begin(),
                         [&](auto item) { return value->list().count(item); });
  batch.reply<uint64_t>(call.reply, counts.span(), [&](auto some) { call.reply.counts(some); });
}

void list(Call& call) {
  if (!has_arity(call, call.args.size() <= 3)) return;
  const bool with_counts = call.args.size() == 3;
  if (with_counts && !equals_ignoring_case(call.args[2], "withcount"))
    return call.reply.error("WITHCOUNT keyword expected");
  const auto* value = find_sketch<TopKValue>(call);
  if (value == nullptr) return;
  const size_t k = value->list().params().k;
  if (call.move_to_background_if(k > kMaxLoopItems / 4 ||
                                 value->list().bytes_of_names(k) > kMaxLoopBytes))
    return;
  const auto listed = value->list().list();
  call.reply.array(listed.size() * (with_counts ? 2 : 1));
  for (const TopK::Listed& one : listed) {
    call.reply.bulk(one.name);
    if (with_counts) call.reply.count(one.count);
  }
}

void info(Call& call) {
  const auto* value = find_sketch<TopKValue>(call);
  if (value == nullptr) return;
  const TopK::Params& params = value->list().params();
  call.reply.map(4);
  for (const auto& [label, number] :
       {std::pair{"k", params.k}, {"width", params.width}, {"depth", params.depth}}) {
    call.reply.status(label);
    call.reply.count(number);
  }
  call.reply.status("decay");
  call.reply.real(params.decay);
}

constexpr auto kCommands = std::to_array<Command>({
    {"topk.reserve", -3, kWrite | kGrows | kReserves, kOneKey, "key topk [width depth decay]",
     "Creates an empty list of the most frequent items.", reserve},
    {"topk.add", -3, kWrite | kGrows | kItemBatch, kOneKey, "key item [item ...]",
     "Counts items. For each, gives the one that it expelled from the list, or nil.", add},
    {"topk.incrby", -4, kWrite | kGrows, kOneKey, "key item increment [item increment ...]",
     "TOPK.ADD, each item up to 100,000 times.", increment},
    {"topk.query", -3, kRead | kItemBatch, kOneKey, "key item [item ...]",
     "Tells whether each item is in the list.", query},
    {"topk.count", -3, kRead | kItemBatch, kOneKey, "key item [item ...]",
     "Estimates each item's count, from below.", count},
    {"topk.list", -2, kRead | kCopiesValue, kOneKey, "key [WITHCOUNT]",
     "Gives the list, the most frequent item first.", list},
    {"topk.info", 2, kRead | kFast, kOneKey, "key", "Gives a list's parameters. STATS gives more.",
     info},
});

}  // namespace

CommandGroup top_k_commands() { return {"topk", kCommands}; }

}  // namespace winnow
