#include "types/range/range_commands.h"

#include <algorithm>
#include <array>
#include <boost/container/small_vector.hpp>
#include <optional>

#include "types/layered/layered_commands.h"

namespace winnow {
namespace {

constexpr RangeReach kDefaultReach{.max_range = 1024};

Design read_design(const Call& call, ArgReader& args) {
  RangeReach reach;
  const auto take_length = [&](std::string_view word, uint64_t& length,
                               std::string_view complaint) {
    if (!args.take(word)) return false;
    length = args.unsigned_integer(complaint);
    args.require(length != 0, complaint);
    return true;
  };
  const Reservation reservation = read_reservation(call, args, [&] {
    return take_length("maxrange", reach.max_range, "ERR MAXRANGE must be a positive integer") ||
           take_length("prefixlen", reach.prefix_bytes, "ERR PREFIXLEN must be a positive integer");
  });
  args.require(reach.max_range == 0 || reach.prefix_bytes == 0,
               "ERR MAXRANGE and PREFIXLEN cannot both be given");
  if (reach.max_range == 0 && reach.prefix_bytes == 0) reach = kDefaultReach;
  return RangeValue::design(RangeFilter::plan(reservation.params, reach), reservation.deadline,
                            args);
}

void reserve(Call& call) { reserve_filter(call, read_design, std::array{&RangeValue::kType}); }

// The values of a call as integers. A request with any other value is left out whole, and gets an
// error.
class IntegerBatch {
 public:
  __attribute__((flatten)) explicit IntegerBatch(const Call& call) : run_(call.run) {
    for (const resp::Request& request : run_) {
      const size_t start = values_.size();
      is_sound_.push_back(std::ranges::all_of(request.args.subspan(2), [&](std::string_view text) {
        const auto value = parse_integer(text);
        values_.push_back(value.value_or(0));
        return value.has_value();
      }));
      if (!is_sound_.back()) values_.resize(start);
    }
  }

  RangeFilter::Integers values() const { return {values_.data(), values_.size()}; }

  // As ItemBatch::reply().
  template <class T, class Write>
  void reply(resp::ReplyWriter& writer, bool as_arrays, std::span<const T> answers,
             Write write) const {
    for (size_t i = 0; i < run_.size(); ++i) {
      if (!is_sound_[i]) {
        writer.error(kNotAnInteger);
        continue;
      }
      const size_t count = run_[i].args.size() - 2;
      if (as_arrays) writer.array(count);
      write(answers.first(count));
      answers = answers.subspan(count);
    }
  }

 private:
  std::span<const resp::Request> run_;
  boost::container::small_vector<int64_t, 1024> values_;
  boost::container::small_vector<bool, 256> is_sound_;
};

bool holds_strings(const RangeValue* value) {
  return value != nullptr && value->filter().holds_strings();
}

// A missing filter may be meant for either kind of value, and a repair's stand-in for the other.
bool answers_anything(const RangeValue* value) { return value == nullptr || value->is_degraded(); }

// The key may be replaced while a write changes locks, and the values were read for the old filter.
Error other_kind() { return {"the filter was replaced by one for another kind of value"}; }

void add_strings(Call& call) {
  const ItemBatch batch(call, 2, true);
  Adds<RangeValue> adds(call, batch.items().size());
  const bool has_run = adds.run_or_create(
      [&](RangeFilter& filter, auto outcomes, FilterHost& host) {
        return filter.holds_strings() ? filter.add_pending(batch.items(), outcomes, host)
                                      : other_kind();
      },
      [] { return std::nullopt; });
  if (has_run) reply_with_outcomes(call, batch, adds.outcomes(), adds.room());
}

void add(Call& call) {
  if (refuse_other_type<RangeValue>(call)) return;
  const auto* value = value_as<RangeValue>(call.keys.find(call.key));
  if (holds_strings(value)) {
    size_t entries = 0;
    for (const resp::Request& request : call.run)
      entries += request.args.size() * value->filter().reach().prefix_bytes;
    if (!call.move_to_background_if(entries > kMaxLoopItems)) add_strings(call);
    return;
  }
  const IntegerBatch batch(call);
  Adds<RangeValue> adds(call, batch.values().size());
  const auto add_pending = [&](RangeFilter& filter, auto outcomes, FilterHost& host) {
    return filter.holds_strings() ? other_kind()
                                  : filter.add_pending(batch.values(), outcomes, host);
  };
  const auto plan = [&] { return RangeFilter::plan(default_params(call), kDefaultReach); };
  if (!batch.values().empty() && !adds.run_or_create(add_pending, plan)) return;
  batch.reply<AddOutcome>(call.reply, true, adds.outcomes(),
                          [&](auto some) { write_outcomes(call.reply, some, adds.room()); });
}

template <bool kAsArrays>
void exists(Call& call) {
  if (refuse_other_type<RangeValue>(call)) return;
  const auto* value = value_as<RangeValue>(call.keys.find(call.key));
  if (answers_anything(value) || holds_strings(value))
    return query_items<RangeValue>(call, kAsArrays);
  const IntegerBatch batch(call);
  Answers<bool> found(batch.values().size());
  find_values<RangeValue>(call, batch.values(), found.span());
  batch.reply<bool>(call.reply, kAsArrays, found.span(),
                    [&](auto some) { call.reply.booleans(some); });
}

// One question a request. read(args, question) gives what is wrong with it, or nothing; and
// find(filter, questions, found, host) answers the sound ones.
template <class Question, class Read, class Find>
void answer_each(Call& call, const RangeValue* value, Read read, Find find) {
  boost::container::small_vector<Question, 256> questions;
  boost::container::small_vector<std::string_view, 256> complaints;
  for (const resp::Request& request : call.run) {
    Question question{};
    complaints.push_back(read(request.args, question));
    if (complaints.back().empty()) questions.push_back(question);
  }
  Answers<bool> answers(questions.size());
  std::span<bool> found = answers.span();
  if (value == nullptr) {
    std::ranges::fill(found, false);
  } else {
    ReadingHost host(call, value->filter());
    value->answer(found, [&] {
      return find(value->filter(), {questions.data(), questions.size()}, found, host);
    });
  }
  for (const std::string_view complaint : complaints) {
    complaint.empty() ? call.reply.boolean(found.front()) : call.reply.error(complaint);
    found = found.subspan(complaint.empty() ? 1 : 0);
  }
}

size_t find_prefixes(const RangeFilter& filter, Items prefixes, std::span<bool> found,
                     FilterHost& host) {
  return filter.has_prefix(prefixes, found, host);
}

size_t find_ranges(const RangeFilter& filter, std::span<const RangeFilter::Range> ranges,
                   std::span<bool> found, FilterHost& host) {
  return filter.overlaps(ranges, found, host);
}

std::optional<int64_t> parse_bound(std::string_view text) {
  if (equals_ignoring_case(text, "-inf")) return INT64_MIN;
  return equals_ignoring_case(text, "+inf") || equals_ignoring_case(text, "inf")
             ? INT64_MAX
             : parse_integer(text);
}

constexpr std::string_view kSwapped = "ERR min is above max";

std::string_view read_range(resp::Args args, RangeFilter::Range& range) {
  const auto min = parse_bound(args[2]);
  const auto max = parse_bound(args[3]);
  if (!min || !max) return "ERR min or max is not an integer or out of range";
  range = {*min, *max};
  return *min > *max ? kSwapped : "";
}

// Every string between two others starts with what they share.
std::string_view read_shared_prefix(resp::Args args, std::string_view& prefix) {
  prefix = {args[2].begin(), std::ranges::mismatch(args[2], args[3]).in1};
  return args[2] > args[3] ? kSwapped : "";
}

std::string_view read_prefix(resp::Args args, std::string_view& prefix) {
  prefix = args[2];
  return {};
}

void range(Call& call) {
  if (refuse_other_type<RangeValue>(call)) return;
  const auto* value = value_as<RangeValue>(call.keys.find(call.key));
  if (answers_anything(value))
    return answer_each<std::string_view>(call, value, read_prefix, find_prefixes);
  if (holds_strings(value))
    return answer_each<std::string_view>(call, value, read_shared_prefix, find_prefixes);
  answer_each<RangeFilter::Range>(call, value, read_range, find_ranges);
}

void prefix(Call& call) {
  if (refuse_other_type<RangeValue>(call)) return;
  const auto* value = value_as<RangeValue>(call.keys.find(call.key));
  if (!answers_anything(value) && !holds_strings(value)) {
    return call.refuse_all(
        std::string_view("ERR the filter holds integers: RF.PREFIX needs one with a PREFIXLEN"));
  }
  answer_each<std::string_view>(call, value, read_prefix, find_prefixes);
}

void info(Call& call) {
  const auto* value = find_filter<RangeValue>(call);
  if (value == nullptr) return;
  const Census census = value->census();
  const auto unless_zero = [](uint64_t number) {
    return number == 0 ? std::nullopt : std::optional(number);
  };
  write_info(call.reply,
             std::to_array<InfoField>(
                 {{"Capacity", census.capacity},
                  {"Size", value->memory_bytes()},
                  {"Number of filters", value->filter().layer_count()},
                  {"Number of items inserted", census.items},
                  {"Max range", unless_zero(value->filter().reach().max_range)},
                  {"Prefix length", unless_zero(value->filter().reach().prefix_bytes)}}));
}

constexpr auto kCommands = std::to_array<Command>({
    {"rf.reserve", -4, kWrite | kGrows | kReserves, kOneKey,
     "key error_rate capacity [MAXRANGE width | PREFIXLEN bytes] [EXPANSION expansion] "
     "[NONSCALING] "
     "[SEED seed] [SHARDS shards] [EX seconds]",
     "Creates an empty range filter, for integers or for byte strings.", reserve},
    {"rf.add", -3, kAdds | kItemBatch, kOneKey, "key value [value ...]",
     "Adds values, and tells of each whether it was new. Creates a missing filter, for integers.",
     add},
    {"rf.exists", 3, kRead | kFast | kItemBatch, kOneKey, "key value",
     "Gives 0 if the value was certainly never added, else 1.", exists<false>},
    {"rf.mexists", -3, kRead | kFast | kItemBatch, kOneKey, "key value [value ...]",
     "RF.EXISTS for several values.", exists<true>},
    {"rf.range", 4, kRead | kFast | kItemBatch, kOneKey, "key min max",
     "Gives 0 if certainly no value lies from min to max, else 1.", range},
    {"rf.prefix", 3, kRead | kFast | kItemBatch, kOneKey, "key prefix",
     "Gives 0 if certainly no string starts with the prefix, else 1.", prefix},
    {"rf.info", 2, kRead | kFast, kOneKey, "key",
     "Gives a filter's main figures. STATS gives more.", info},
});

}  // namespace

const ValueType RangeValue::kType{.name = "range",
                                  .id = 5,
                                  .redis_name = "range",
                                  .family = kFilterFamily,
                                  .format_version = 1,
                                  .load_header = load_header,
                                  // One for strings takes any value.
                                  .make_stand_in = [](MemoryBudget& budget) {
                                    return create(RangeFilter::plan({}, {.prefix_bytes = 1}),
                                                  unix_millis(), budget);
                                  }};

void RangeValue::add_layout(const LayerShape& shape, Stats& stats) {
  stats.push_back({"remainder_bits", uint64_t{shape.bits}});
}

void RangeValue::add_stats(Stats& stats) const {
  add_figures(census(), stats);
  const RangeReach reach = filter().reach();
  stats.push_back(filter().holds_strings() ? Stat{"prefix_length", reach.prefix_bytes}
                                           : Stat{"max_range", reach.max_range});
}

CommandGroup range_commands() { return {"range", kCommands}; }

Planner range_planner() { return {"range", "RF.RESERVE key {error} {capacity}", read_design}; }

}  // namespace winnow
