// Each filter is made for 1% and filled to 0.1, 1 and 10 times its capacity. Its rate is measured
// on what was never added: other items, empty ranges of the full width that start right after a
// value, or prefixes that differ from a stored one in their last byte.
#include <algorithm>
#include <cmath>
#include <random>
#include <set>
#include <stdexcept>

#include "base/numbers.h"
#include "bench/rows.h"
#include "winnow/bloom_filter.h"
#include "winnow/counting_filter.h"
#include "winnow/cuckoo_filter.h"
#include "winnow/range_filter.h"
#include "winnow/window_filter.h"

namespace winnow::bench {
namespace {

constexpr double kError = 0.01;
constexpr int64_t kMaxRange = 1024;
constexpr size_t kPrefixBytes = 8;

using Strings = std::span<const std::string>;

struct Trial {
  FilterParams params;
  Strings added;
  Strings others;
};

struct Measured {
  uint64_t positives = 0;
  uint64_t queries = 0;
  size_t bytes = 0;
};

void require_found(bool is_found) {
  if (!is_found) throw std::runtime_error("a filter gave a false negative");
}

// `time` is for a filter that has one.
template <class Filter, class... Time>
Measured try_items(Filter filter, const Trial& trial, Time... time) {
  for (const std::string& item : trial.added) filter.add(item, time...);
  for (const std::string& item : trial.added) require_found(filter.contains(item, time...));
  Measured measured{.queries = trial.others.size(), .bytes = filter.memory_bytes()};
  for (const std::string& item : trial.others)
    measured.positives += filter.contains(item, time...) ? 1U : 0U;
  return measured;
}

template <class Filter>
Measured try_filter(const Trial& trial) {
  return try_items(std::move(*Filter::create(trial.params)), trial);
}

// At a steady rate, just before the oldest quarter goes: then it holds the most.
Measured try_window(const Trial& trial) {
  using Millis = WindowFilter::Millis;
  constexpr Millis kWindow(4000);
  WindowFilter filter = std::move(*WindowFilter::create(trial.params, kWindow));
  for (size_t i = 0; i < trial.added.size() / 4; ++i)
    filter.add("old " + trial.added[i], Millis(0));
  return try_items(std::move(filter), trial, kWindow + Millis(999));
}

// Ids are their own numbers. Any other item is a point in the order of its bytes.
int64_t as_integer(const std::string& item) {
  if (const auto number = parse_integer(item)) return *number;
  std::string bytes = item.substr(0, sizeof(int64_t));
  bytes.resize(sizeof(int64_t));
  uint64_t number = 0;
  for (const char byte : bytes) number = (number << 8U) | static_cast<uint8_t>(byte);
  return static_cast<int64_t>(number >> 2U);
}

Measured try_ranges(const Trial& trial) {
  RangeFilter filter = std::move(*RangeFilter::create(trial.params, {.max_range = kMaxRange}));
  std::set<int64_t> values;
  for (const std::string& item : trial.added) filter.add(*values.insert(as_integer(item)).first);
  Measured measured{.bytes = filter.memory_bytes()};
  const auto ask_after = [&](int64_t value) {
    const auto next = values.upper_bound(value);
    if (next != values.end() && *next <= value + kMaxRange) return;
    measured.positives += filter.overlaps(value + 1, value + kMaxRange) ? 1U : 0U;
    ++measured.queries;
  };
  for (const int64_t value : values) {
    require_found(filter.overlaps(value - 1, value + 1));
    ask_after(value);
  }
  // Consecutive ids leave only one gap.
  for (int64_t end = *values.rbegin(); measured.queries < trial.others.size();)
    ask_after(end += kMaxRange);
  return measured;
}

Measured try_prefixes(const Trial& trial) {
  RangeFilter filter =
      std::move(*RangeFilter::create(trial.params, {.prefix_bytes = kPrefixBytes}));
  for (const std::string& item : trial.added) filter.add(item);
  Measured measured{.bytes = filter.memory_bytes()};
  std::set<std::string> absent;
  for (const std::string& item : trial.added) require_found(filter.has_prefix(item.substr(0, 3)));
  for (size_t i = 0; i < trial.others.size(); ++i) {
    // No item has a control byte.
    std::string prefix = trial.added[i % trial.added.size()].substr(0, kPrefixBytes);
    prefix.back() = static_cast<char>((i / trial.added.size()) % 32);
    if (absent.insert(prefix).second) measured.positives += filter.has_prefix(prefix) ? 1U : 0U;
  }
  measured.queries = absent.size();
  return measured;
}

std::vector<std::string> make_ids(uint64_t count) {
  std::vector<std::string> ids(count);
  for (uint64_t i = 0; i < count; ++i) ids[i] = std::to_string(1'000'000 + i);
  return ids;
}

std::vector<std::string> make_uuids(uint64_t count) {
  std::mt19937_64 random(count);
  std::vector<std::string> uuids(count);
  for (std::string& uuid : uuids) {
    const uint64_t high = random();
    const uint64_t low = random();
    uuid = fmt::format("{:08x}-{:04x}-4{:03x}-{:04x}-{:012x}", high >> 32U, (high >> 16U) & 0xffffU,
                       high & 0xfffU, 0x8000U | (low >> 50U), low & 0xffff'ffff'ffffU);
  }
  return uuids;
}

struct Type {
  std::string_view name;
  Measured (*measure)(const Trial&);
  // At capacity; 0 if there is no such goal.
  double max_bits;
};

// Half of the items are never added.
Row measure_row(const std::string& name, const Type& type, Strings items) {
  const uint64_t capacity = items.size() / 20;
  if (capacity < 10) throw std::runtime_error(name + " needs at least 200 distinct items");
  Row row{.name = name,
          .figures = {{"capacity", static_cast<double>(capacity)}},
          .goal = fmt::format("error at most {}", kError),
          .meets_goal = true};
  if (type.max_bits != 0) row.goal += fmt::format(", at most {:.3g} bits at 1x", type.max_bits);
  for (const auto& [load, count] :
       {std::pair("0.1x", capacity / 10), {"1x", capacity}, {"10x", 10 * capacity}}) {
    const Measured measured =
        type.measure({{capacity, kError}, items.first(count), items.subspan(10 * capacity)});
    const double rate =
        static_cast<double>(measured.positives) / static_cast<double>(measured.queries);
    const double bits = 8 * static_cast<double>(measured.bytes) / static_cast<double>(count);
    row.figures.emplace_back(fmt::format("error_rate_{}", load), rate);
    row.figures.emplace_back(fmt::format("bits_per_item_{}", load), bits);
    row.meets_goal &=
        rate <= kError && (count != capacity || type.max_bits == 0 || bits <= type.max_bits);
  }
  return row;
}

}  // namespace

void run_error_table_rows(const Plan& plan, const std::string& words_file, Report& report) {
  const auto types = std::to_array<Type>({{"bloom", try_filter<BloomFilter>, 0},
                                          {"window", try_window, 0},
                                          {"cuckoo", try_filter<CuckooFilter>, 13},
                                          {"counting", try_filter<CountingFilter>, 48},
                                          {"range", try_ranges, std::log2(kMaxRange / kError) + 5},
                                          {"prefix", try_prefixes, 0}});
  const uint64_t count = std::max<uint64_t>(200, plan.scaled(2'000'000));
  std::vector<std::pair<std::string_view, std::function<std::vector<std::string>()>>> sources{
      {"ids", [&] { return make_ids(count); }}, {"uuids", [&] { return make_uuids(count); }}};
  if (!words_file.empty()) sources.emplace_back("words", [&] { return read_words(words_file); });
  for (const auto& [source, make] : sources) {
    std::vector<std::string> items;
    for (const Type& type : types) {
      const std::string name = fmt::format("errors-{}-{}", type.name, source);
      if (!plan.wants(name)) continue;
      if (items.empty()) items = make();
      report.add(measure_row(name, type, items));
    }
  }
}

}  // namespace winnow::bench
