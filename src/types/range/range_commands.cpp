#include "types/range/range_commands.h"

#include <algorithm>
#include <array>
#include <boost/container/small_vector.hpp>
#include <optional>

#include "types/filter/filter_commands.h"
#include "types/range/range_value.h"

namespace winnow {
namespace {

constexpr std::array kTypes{&RangeValue::kType};

Design read_design(const Call& call, ArgReader& args) {
  RangeReach reach;
  const Reservation reservation =
      read_reservation(call, args, [&] { return take_reach(args, reach); });
  if (reach.max_range == 0 && reach.prefix_bytes == 0) reach = RangeValue::kDefaultReach;
  return RangeValue::design(RangeFilter::plan(reservation.params, reach), reservation.deadline,
                            args);
}

void reserve(Call& call) { reserve_filter(call, read_design, kTypes); }

// Ends the call's run before a request with any other value. False, with the reply written, if that
// is the first.
bool read_run(Call& call, IntegerList& integers) {
  for (const resp::Request& request : call.run) {
    const size_t start = integers.size();
    if (read_integers(request.args.subspan(2), integers)) continue;
    integers.resize(start);
    call.run = {call.run.data(), start == 0 ? &request + 1 : &request};
    if (start == 0) call.reply.error(kNotAnInteger);
    return start != 0;
  }
  return true;
}

// Null also for a filter that a rebuild has given another type.
const RangeFilter* ranges_of(const FilterValue* filter) {
  return filter != nullptr && &filter->type() == &RangeValue::kType
             ? &static_cast<const RangeValue*>(filter)->filter()
             : nullptr;
}

// A missing filter may be meant for either kind of value, and a repair's stand-in for the other.
bool asks_for_integers(const FilterValue* filter) {
  const RangeFilter* ranges = ranges_of(filter);
  return ranges != nullptr && !ranges->holds_strings() && !filter->is_degraded();
}

void add(Call& call) {
  const FilterValue* filter = usable_filter(call, kTypes);
  if (refuse_other_type(call, filter)) return;
  const RangeFilter* ranges = ranges_of(filter);
  if (filter != nullptr && (ranges == nullptr || ranges->holds_strings()))
    return add_and_reply(call, kTypes, ItemBatch(call, 2, true), {});
  IntegerList integers;
  if (!read_run(call, integers)) return;
  const auto create = [&] {
    return RangeValue::create(RangeFilter::plan(default_params(call), RangeValue::kDefaultReach),
                              call.keys.now(), call.keys.budget());
  };
  add_and_reply(call, kTypes, ItemBatch(call, 2, true), create, {integers.data(), integers.size()});
}

template <bool kAsArrays>
void exists(Call& call) {
  const FilterValue* filter = usable_filter(call, kTypes);
  if (refuse_other_type(call, filter)) return;
  if (!asks_for_integers(filter)) return query_items(call, filter, kAsArrays);
  IntegerList integers;
  if (!read_run(call, integers)) return;
  const RangeFilter& ranges = *ranges_of(filter);
  ReadingHost host(company_of(call), ranges);
  reply_with_answers(call, ItemBatch(call, 2, kAsArrays), [&](Items, std::span<bool> found) {
    filter->answer(
        found, [&] { return ranges.contains({integers.data(), integers.size()}, found, host); });
  });
}

// One question a request. read(args, question) gives what is wrong with it, or nothing; and
// find(filter, questions, found, host) answers the sound ones.
template <class Question, class Read, class Find>
void answer_each(Call& call, const FilterValue* filter, Read read, Find find) {
  boost::container::small_vector<Question, 256> questions;
  boost::container::small_vector<std::string_view, 256> complaints;
  for (const resp::Request& request : call.run) {
    Question question{};
    complaints.push_back(read(request.args, question));
    if (complaints.back().empty()) questions.push_back(question);
  }
  Answers<bool> answers(questions.size());
  std::span<bool> found = answers.span();
  if (const RangeFilter* ranges = ranges_of(filter)) {
    ReadingHost host(company_of(call), *ranges);
    filter->answer(
        found, [&] { return find(*ranges, {questions.data(), questions.size()}, found, host); });
  } else if (filter != nullptr) {
    filter->answer_maybe(found);
  } else {
    std::ranges::fill(found, false);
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

bool read_bound(std::string_view text, int64_t& bound) {
  if (read_integer(text, bound)) return true;
  bound = text.starts_with('-') ? INT64_MIN : INT64_MAX;
  return equals_ignoring_case(text.substr(text.starts_with('-') || text.starts_with('+') ? 1 : 0),
                              "inf");
}

constexpr std::string_view kSwapped = "ERR min is above max";

std::string_view read_range(resp::Args args, RangeFilter::Range& range) {
  if (!read_bound(args[2], range.min) || !read_bound(args[3], range.max))
    return "ERR min or max is not an integer or out of range";
  return range.min > range.max ? kSwapped : "";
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
  const FilterValue* filter = usable_filter(call, kTypes);
  if (refuse_other_type(call, filter)) return;
  if (asks_for_integers(filter))
    return answer_each<RangeFilter::Range>(call, filter, read_range, find_ranges);
  const bool knows_strings = ranges_of(filter) != nullptr && !filter->is_degraded();
  answer_each<std::string_view>(call, filter, knows_strings ? read_shared_prefix : read_prefix,
                                find_prefixes);
}

void prefix(Call& call) {
  const FilterValue* filter = usable_filter(call, kTypes);
  if (refuse_other_type(call, filter)) return;
  if (asks_for_integers(filter)) {
    return call.refuse_all(
        std::string_view("ERR the filter holds integers: RF.PREFIX needs one with a PREFIXLEN"));
  }
  answer_each<std::string_view>(call, filter, read_prefix, find_prefixes);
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

CommandGroup range_commands() { return {"range", kCommands}; }

Planner range_planner() { return {"range", "RF.RESERVE key {error} {capacity}", read_design}; }

}  // namespace winnow
