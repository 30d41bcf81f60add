#include "types/range/range_value.h"

#include <algorithm>

namespace winnow {

const ValueType RangeValue::kType{
    .name = "range",
    .id = 5,
    .redis_name = "range",
    .family = kFilterFamily,
    .format_version = 1,
    .load_header = load_header,
    // One for strings takes any value.
    .make_stand_in = [](MemoryBudget& budget) {
      return as_stand_in(create(RangeFilter::plan({}, {.prefix_bytes = 1}), unix_millis(), budget),
                         budget);
    }};

size_t RangeValue::find(Company company, Items items, std::span<bool> found) const {
  ReadingHost host(company, filter());
  if (filter().holds_strings()) return filter().contains(items, found, host);
  IntegerList integers;
  const bool are_all_integers = read_integers(items, integers);
  const size_t count = filter().contains({integers.data(), integers.size()}, found, host);
  if (are_all_integers) return count;
  for (size_t i = 0; i < items.size(); ++i) found[i] |= !parse_integer(items[i]);
  return static_cast<size_t>(std::ranges::count(found, true));
}

Status RangeValue::add(const Additions& additions, const FilterWrite& write) {
  WritingHost host(write, filter());
  if (filter().holds_strings())
    return filter().add_pending(additions.items, additions.outcomes, host);
  if (!additions.integers.empty())
    return filter().add_pending(additions.integers, additions.outcomes, host);
  IntegerList integers;
  if (!read_integers(additions.items, integers))
    return Error{"the filter holds integers, and an item is none"};
  return filter().add_pending({integers.data(), integers.size()}, additions.outcomes, host);
}

// A string is an entry for each of its prefixes.
bool RangeValue::is_slow_to_take(size_t items) const {
  return items * filter().reach().prefix_bytes > kMaxLoopItems ||
         LayeredValueOf::is_slow_to_take(items);
}

void RangeValue::add_layout(const LayerShape& shape, Stats& stats) {
  stats.push_back({"remainder_bits", uint64_t{shape.bits}});
}

void RangeValue::add_stats(Stats& stats) const {
  add_figures(figures(), stats);
  const RangeReach reach = filter().reach();
  stats.push_back(filter().holds_strings() ? Stat{"prefix_length", reach.prefix_bytes}
                                           : Stat{"max_range", reach.max_range});
}

__attribute__((flatten)) bool read_integers(Items items, IntegerList& integers) {
  bool are_all_integers = true;
  for (const std::string_view item : items) {
    int64_t value = 0;
    const bool is_integer = read_integer(item, value);
    integers.push_back(is_integer ? value : 0);
    are_all_integers &= is_integer;
  }
  return are_all_integers;
}

bool take_reach(ArgReader& args, RangeReach& reach) {
  const auto take_length = [&](std::string_view word, uint64_t& length,
                               std::string_view complaint) {
    if (!args.take(word)) return false;
    length = args.unsigned_integer(complaint);
    args.require(length != 0, complaint);
    args.require(reach.max_range == 0 || reach.prefix_bytes == 0,
                 "ERR MAXRANGE and PREFIXLEN cannot both be given");
    return true;
  };
  return take_length("maxrange", reach.max_range, "ERR MAXRANGE must be a positive integer") ||
         take_length("prefixlen", reach.prefix_bytes, "ERR PREFIXLEN must be a positive integer");
}

}  // namespace winnow
