#include "types/count_min/count_min_commands.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "types/count_min/count_min_value.h"
#include "types/item_batch.h"
#include "types/sketch/sketch_commands.h"

namespace winnow {
namespace {

using Params = CountMinSketch::Params;

Design finish_design(Params params, ArgReader& args) {
  while (args.more()) {
    if (args.take("shards")) {
      params.shards = read_shards(args);
    } else if (args.take("seed")) {
      params.seed = read_seed(args);
    } else {
      refuse_option(args);
    }
  }
  const auto array_bytes = CountMinSketch::array_bytes(params);
  if (!array_bytes) args.fail("CMS: " + array_bytes.error().message);
  if (args.has_failed()) return {};
  const size_t bytes = heap_size(sizeof(CountMinValue)) + *array_bytes;
  return {
      .bytes = bytes,
      .figures = {{"width", params.width},
                  {"depth", uint64_t{params.depth}},
                  {"error_probability", std::exp2(-static_cast<double>(params.depth))}},
      .create = [params](UnixMillis,
                         MemoryBudget& budget) { return CountMinValue::create(params, budget); },
      .bytes_with =
          [bytes, upper_halves = *array_bytes](uint64_t items) {
            return bytes + (items > CountMinSketch::kMaxNarrowCount ? upper_halves : 0);
          }};
}

Design read_dimensions(const Call& /*call*/, ArgReader& args) {
  const auto read = [&](std::string_view complaint) {
    const int64_t number = args.integer(complaint);
    args.require(number >= 1, complaint);
    return static_cast<uint64_t>(number);
  };
  const uint64_t width = read("CMS: invalid width");
  const uint64_t depth = read("CMS: invalid depth");
  return finish_design({width, static_cast<uint32_t>(std::min<uint64_t>(depth, UINT32_MAX))}, args);
}

Design read_bounds(const Call& /*call*/, ArgReader& args) {
  const auto read = [&](std::string_view complaint) {
    const double share = args.real(complaint);
    args.require(share > 0 && share < 1, complaint);
    return share;
  };
  const double error = read("CMS: invalid overestimation value");
  const double probability = read("CMS: invalid prob value");
  if (args.has_failed()) return {};
  Design design = finish_design(CountMinSketch::params_for(error, probability), args);
  design.error = error;
  return design;
}

template <ReadDesign kRead>
void create(Call& call) {
  if (has_arity(call, call.args.size() % 2 == 0))
    reserve_sketch(call, kRead, "CMS: key already exists");
}

constexpr std::string_view kOverflow = "CMS: INCRBY overflow";

// The items and increments of a call's requests.
class Increments {
 public:
  explicit Increments(const Call& call) : items_(pairs_in(call)), amounts_(items_.span().size()) {
    std::string_view* item = items_.span().data();
    uint64_t* amount = amounts_.span().data();
    uint64_t sum = 0;
    for (const resp::Request& request : call.run) {
      for (resp::Args rest = request.args.subspan(2); rest.size() >= 2; rest = rest.subspan(2)) {
        const int64_t number = parse_small_integer(rest[1], -1);
        if (number < 0) {
          error_ = parse_integer(rest[1]) ? "CMS: Number cannot be negative"
                                          : "CMS: Cannot parse number";
          return;
        }
        *item++ = rest[0];
        *amount++ = static_cast<uint64_t>(number);
        sum = std::min(sum + static_cast<uint64_t>(number), CountMinSketch::kMaxTotal + 1);
      }
    }
    sum_ = sum;
  }

  // Empty if all are sound.
  std::string_view error() const { return error_; }
  uint64_t sum() const { return sum_; }
  size_t size() { return items_.span().size(); }

  // If it gives true, it has replied.
  bool try_add(Call& call, CountMinValue& value) {
    Answers<uint64_t> estimates(size());
    if (!value.try_add(items_.span(), amounts_.span(), sum_, estimates.span(), call.keys, call.key))
      return false;
    std::span<const uint64_t> rest = estimates.span();
    for (const resp::Request& request : call.run) {
      const size_t count = (request.args.size() - 2) / 2;
      call.reply.array(count);
      call.reply.counts(rest.first(count));
      rest = rest.subspan(count);
    }
    return true;
  }

 private:
  static size_t pairs_in(const Call& call) {
    size_t pairs = 0;
    for (const resp::Request& request : call.run) pairs += (request.args.size() - 2) / 2;
    return pairs;
  }

  Answers<std::string_view> items_;
  Answers<uint64_t> amounts_;
  uint64_t sum_ = 0;
  std::string_view error_;
};

// One request, under the exclusive lock.
void increment_with_care(Call& call) {
  if (!has_arity(call, call.args.size() % 2 == 0)) return;
  auto* value = find_sketch<CountMinValue>(call);
  if (value == nullptr) return;
  Increments increments(call);
  if (!increments.error().empty()) return call.reply.error(increments.error());
  if (increments.sum() > CountMinSketch::kMaxTotal - value->sketch().total())
    return call.reply.error(kOverflow);
  if (const Status room = value->make_room(increments.sum(), call.keys.budget()); !room)
    return call.reply.error(room.error());
  increments.try_add(call, *value);
}

// With one event loop, or one shard, nothing is gained by locking shards.
bool lock_to_add(Call& call, const CountMinValue* value) {
  const bool is_shared =
      value != nullptr && value->sketch().params().shards > 1 && call.server.settings.threads > 1;
  return is_shared || call.keys.is_exclusive() ||
         !call.move_to_background_if(!call.keys.relock_exclusive());
}

void increment(Call& call) {
  Increments increments(call);
  auto* value = value_as<CountMinValue>(call.keys.find(call.key));
  if (value != nullptr) {
    if (call.move_to_background_if(value->is_slow_to_write(0) ||
                                   is_long(*value, increments.size())))
      return;
    value->warm_up();
  }
  if (!lock_to_add(call, value)) return;
  value = value_as<CountMinValue>(call.keys.find(call.key));
  const auto has_pairs = [](const resp::Request& request) { return request.args.size() % 2 == 0; };
  const bool is_sound =
      value != nullptr && increments.error().empty() && std::ranges::all_of(call.run, has_pairs);
  if ((is_sound && increments.try_add(call, *value)) || !lock_to_add(call, nullptr)) return;
  for_each_request(call, call.run, increment_with_care);
}

void query(Call& call) {
  const auto* value = find_sketch<CountMinValue>(call);
  const ItemBatch batch(call, 2, true);
  if (value == nullptr || call.move_to_background_if(is_long(*value, batch.items().size()))) return;
  Answers<uint64_t> estimates(batch.items().size());
  value->query(batch.items(), estimates.span(), call.keys);
  batch.reply<uint64_t>(call.reply, estimates.span(), [&](auto some) { call.reply.counts(some); });
}

struct Sum {
  std::vector<const Value*> sources;
  std::vector<uint64_t> weights;
};

Sum read_sum(Call& call, const Params& params, ArgReader& args) {
  const int64_t declared = args.integer("CMS: invalid numkeys");
  args.require(declared > 0, "CMS: Number of keys must be positive");
  const auto count = static_cast<size_t>(declared);
  const resp::Args words = args.rest();
  const auto is_weights = [](std::string_view word) {
    return equals_ignoring_case(word, "weights");
  };
  const auto weights_at =
      static_cast<size_t>(std::ranges::find_if(words, is_weights) - words.begin());
  const bool has_weights = weights_at != words.size();
  args.require(
      has_weights ? weights_at == count && words.size() == (2 * count) + 1 : words.size() == count,
      has_weights ? "CMS: wrong number of keys/weights" : "CMS: wrong number of keys");
  Sum sum;
  for (size_t i = 0; i < count && !args.has_failed(); ++i) {
    const auto weight = has_weights ? parse_integer(words[count + 1 + i]) : 1;
    args.require(weight.has_value(), "CMS: invalid weight value");
    args.require(weight >= 0, "CMS: a weight cannot be negative: the sum could undercount");
    const auto* source =
        require_sketch<CountMinValue>(call.keys.find(call.keys.key(words[i])), args);
    if (args.has_failed()) break;
    const Params& own = source->sketch().params();
    args.require(own.width == params.width && own.depth == params.depth,
                 "CMS: width/depth is not equal");
    args.require(own.seed == params.seed, "CMS: seed is not equal");
    sum.sources.push_back(source);
    sum.weights.push_back(static_cast<uint64_t>(*weight));
  }
  return sum;
}

void merge(Call& call) {
  const auto* target = find_sketch<CountMinValue>(call);
  if (target == nullptr) return;
  ArgReader args(call.args, 2);
  const Sum sum = read_sum(call, target->sketch().params(), args);
  if (args.refused(call.reply) ||
      call.move_to_background_if(target->memory_bytes() * sum.sources.size() > kMaxLoopBytes))
    return;
  const std::string recipe =
      CountMinValue::recipe_of_sum(target->sketch().params().shards, sum.weights);
  ByteReader in(recipe);
  auto value = CountMinValue::derive(in, sum.sources, call.keys.budget());
  // The sources are alike, so nothing else can be wrong with them.
  if (!value && value.error().kind == Error::Kind::kInvalid)
    return call.reply.error("CMS: MERGE overflow");
  auto entry = value ? call.keys.make_entry(call.key, std::move(*value)) : value.error();
  if (!entry) return call.reply.error(entry.error());
  call.keys.install_derived(call.key, std::move(*entry),
                            call.keys.deadline(call.key, *call.keys.find(call.key)),
                            call.command.keys.counted(call.args), recipe);
  call.reply.ok();
}

void info(Call& call) {
  const auto* value = find_sketch<CountMinValue>(call);
  if (value == nullptr) return;
  const CountMinSketch& sketch = value->sketch();
  write_info(call.reply, std::to_array<InfoField>({{"width", sketch.params().width},
                                                   {"depth", sketch.params().depth},
                                                   {"count", sketch.total()}}));
}

constexpr auto kCommands = std::to_array<Command>({
    {"cms.initbydim", -4, kWrite | kGrows | kReserves, kOneKey,
     "key width depth [SHARDS shards] [SEED seed]",
     "Creates an empty Count-Min sketch of width times depth counters.", create<read_dimensions>},
    {"cms.initbyprob", -4, kWrite | kGrows | kReserves, kOneKey,
     "key error probability [SHARDS shards] [SEED seed]",
     "Creates one that overcounts by more than that share of its total with at most that "
     "probability.",
     create<read_bounds>},
    {"cms.incrby", -4, kWrite | kGrows | kStartsShared | kItemBatch, kOneKey,
     "key item increment [item increment ...]",
     "Adds to the counts of items, and gives their estimates.", increment},
    {"cms.query", -3, kRead | kItemBatch, kOneKey, "key item [item ...]",
     "Gives at least the count of each item.", query},
    {"cms.merge", -4, kWrite | kGrows | kCopiesValue, kKeyAndCountedKeys,
     "key numkeys source [source ...] [WEIGHTS weight [weight ...]]",
     "Replaces a sketch's counts with the weighted sum of the sources'.", merge},
    {"cms.info", 2, kRead | kFast, kOneKey, "key",
     "Gives a sketch's width, depth and total. STATS gives more.", info},
});

}  // namespace

CommandGroup count_min_commands() { return {"cms", kCommands}; }

Planner count_min_planner() {
  return {"cms", "CMS.INITBYPROB key {error} {probability}", read_bounds};
}

}  // namespace winnow
