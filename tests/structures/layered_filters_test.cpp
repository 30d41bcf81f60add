// The cuckoo, counting, window and range filters against exact models. The loose error rates and
// tiny capacities make collisions and growth common.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "support/random.h"
#include "winnow/counting_filter.h"
#include "winnow/cuckoo_filter.h"
#include "winnow/range_filter.h"
#include "winnow/window_filter.h"

namespace winnow {
namespace {

using Millis = WindowFilter::Millis;
using std::to_string;
using testing::HasSubstr;

class Random : public test::Random {
 public:
  using test::Random::Random;
  FilterParams params() {
    return {.capacity = pick<uint64_t>({1, 7, 60, 900}),
            .error = pick({0.25, 0.25, 0.01, 1e-4, 1e-9}),
            .expansion = pick<uint32_t>({0, 1, 2, 2, 3}),
            .shards = pick<uint32_t>({0, 0, 1, 5}),
            .seed = below(2)};
  }
};

template <class Filter, class... Extra>
Filter make(const FilterParams& params, Extra... extra) {
  return std::move(*Filter::create(params, extra...));
}

std::string bytes_of(const LayeredFilter& filter) {
  std::string bytes;
  for (const Layer& layer : filter.layers()) {
    if (layer.bytes)
      bytes.append(reinterpret_cast<const char*>(layer.bytes.get()), layer.shape.bytes());
  }
  return bytes;
}

template <class Filter, class... Time>
void add_numbers(Filter& filter, uint64_t first, uint64_t end, Time... time) {
  for (uint64_t i = first; i < end; ++i) filter.add(to_string(i), time...);
}

template <class Filter, class... Time>
double share_found(const Filter& filter, uint64_t first, uint64_t end, Time... time) {
  double found = 0;
  for (uint64_t i = first; i < end; ++i) found += filter.contains(to_string(i), time...) ? 1 : 0;
  return found / static_cast<double>(end - first);
}

double bits_per_item(const LayeredFilter& filter) {
  return 8 * static_cast<double>(filter.memory_bytes()) /
         static_cast<double>(filter.params().capacity);
}

constexpr uint64_t kFar = 1'000'000'000;

// Adds and deletes in waves, so that layers fill and run dry.
template <class Filter>
void check_against_a_multiset(uint64_t seed, uint64_t max_count) {
  Random random(seed);
  auto filter = make<Filter>(random.params());
  const auto names = random.pick<uint64_t>({20, 400, 100'000});
  std::vector<std::string> held;
  uint64_t progress = 0;
  for (int wave = 0; wave < 12; ++wave) {
    std::vector<std::string> batch(random.below(500));
    for (std::string& item : batch) item = to_string(random.below(names));
    std::vector<AddOutcome> outcomes(batch.size());
    filter.add(std::vector<std::string_view>(batch.begin(), batch.end()), outcomes);
    for (size_t i = 0; i < batch.size(); ++i) {
      if (outcomes[i] != AddOutcome::kNoRoom) held.push_back(batch[i]);
      ASSERT_TRUE(outcomes[i] != AddOutcome::kNoRoom || filter.params().expansion == 0);
    }
    for (uint64_t left = random.below(held.size() + 1); left != 0; --left) {
      std::swap(held[random.below(held.size())], held.back());
      ASSERT_TRUE(filter.remove(held.back()));
      held.pop_back();
      if constexpr (std::is_same_v<Filter, CuckooFilter>) {
        if (random.below(20) == 0 && !filter.compact_some(progress)) progress = 0;
      }
    }
    std::map<std::string, uint64_t> counts;
    for (const std::string& item : held) ++counts[item];
    for (const auto& [item, count] : counts) {
      ASSERT_TRUE(filter.contains(item));
      ASSERT_GE(filter.count(item), std::min(count, max_count));
    }
    ASSERT_EQ(filter.census().items, held.size());
  }
}

TEST(CuckooFilter, AgreesWithAMultisetThroughGrowthDeletesAndCompaction) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    check_against_a_multiset<CuckooFilter>(seed, UINT64_MAX);
  }
}

TEST(CountingFilter, AgreesWithAMultisetThroughGrowthAndDeletes) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    check_against_a_multiset<CountingFilter>(seed, CountingFilter::kSaturated);
  }
}

TEST(CuckooFilter, TakesItsCapacityAtEverySlotWidthAndSize) {
  Random random(1);
  for (int bits = 2; bits <= 33; ++bits) {
    const double error = std::ldexp(1, -bits);
    const uint64_t capacity = 1 + random.below(random.pick<uint64_t>({30, 3000, 60'000}));
    auto filter = make<CuckooFilter>({capacity, error, 0, random.pick<uint32_t>({0, 3, 64})});
    add_numbers(filter, 0, capacity);
    EXPECT_EQ(filter.census().items, capacity) << error;
    EXPECT_EQ(share_found(filter, 0, capacity), 1);
  }
}

TEST(CuckooFilter, ALargeOneTakesItsCapacityAtTheLoosestRate) {
  auto filter = make<CuckooFilter>({2'000'000, 0.25, 0});
  add_numbers(filter, 0, 2'000'000);
  EXPECT_EQ(filter.census().items, 2'000'000U);
}

TEST(CuckooFilter, ItemsThatAreEachAddedOftenTakeBoundedMemory) {
  auto filter = make<CuckooFilter>({.capacity = 20'000});
  for (int round = 0; round < 50; ++round) add_numbers(filter, 0, 8000);
  EXPECT_EQ(filter.layer_count(), 1U);
  EXPECT_LT(filter.memory_bytes(), 30'000U + (8000 * 20));
  EXPECT_GE(filter.count("17"), 50U);
  for (uint64_t i = 0; i < uint64_t{50} * 8000; ++i)
    ASSERT_TRUE(filter.remove(to_string(i % 8000)));
  EXPECT_EQ(filter.memory_bytes(), filter.blueprint().memory_bytes());
  EXPECT_EQ(bytes_of(filter), std::string(filter.blueprint().first.bytes(), 0));
}

TEST(CuckooFilter, TakesItsCapacityAlsoWhenEveryItemComesTwice) {
  for (const uint64_t capacity : {1000U, 100'000U}) {
    auto filter = make<CuckooFilter>({capacity, 0.01, 0});
    for (uint64_t i = 0; i < capacity; ++i)
      ASSERT_EQ(filter.add(to_string(i / 2)), AddOutcome::kAdded);
    for (uint64_t i = 0; i < capacity; ++i) ASSERT_TRUE(filter.remove(to_string(i / 2)));
    EXPECT_EQ(filter.census().items, 0U);
  }
}

TEST(CuckooFilter, OneThatGrewFromTheLeastCapacityReportsWhatItHolds) {
  auto filter = make<CuckooFilter>({4});
  add_numbers(filter, 0, 100'000);
  EXPECT_GE(filter.census().capacity, 90'000U);
}

TEST(CuckooFilter, CompactionUnderAddsGivesTheMemoryOfGrowthBack) {
  auto filter = make<CuckooFilter>({.capacity = 30'000});
  add_numbers(filter, 0, 300'000);
  for (uint64_t i = 0; i < 280'000; ++i) filter.remove(to_string(i));
  uint64_t end = 300'000;
  for (uint64_t progress = 0; filter.compact_some(progress); end += 100)
    add_numbers(filter, end, end + 100);
  EXPECT_EQ(filter.layer_count(), 1U);
  EXPECT_LT(filter.memory_bytes(), filter.blueprint().memory_bytes() + 1000);
  EXPECT_EQ(share_found(filter, 280'000, end), 1);
  EXPECT_LE(share_found(filter, 0, 280'000), 0.01);
}

TEST(CuckooFilter, ItemsThatWerePickedToCollideAreRefusedAndDoNotGrowIt) {
  auto filter = make<CuckooFilter>({.capacity = 1'000'000});
  AddOutcome outcome = AddOutcome::kAdded;
  Status room;
  for (uint64_t i = 0; room; ++i) {
    const std::string item = to_string(i);
    if (hash_item(item).low > UINT64_MAX / 300) continue;
    outcome = AddOutcome::kNoRoom;
    room = filter.add_pending(std::array<std::string_view, 1>{item}, {&outcome, 1},
                              FilterHost::none());
  }
  EXPECT_THAT(room.error().message, HasSubstr("SEED"));
  EXPECT_EQ(filter.layer_count(), 1U);
}

TEST(CountingFilter, ASaturatedCounterStays) {
  auto filter = make<CountingFilter>({.capacity = 100});
  for (uint64_t adds = 1; adds <= 40; ++adds) {
    EXPECT_EQ(filter.add("x"), adds == 1 ? AddOutcome::kAdded : AddOutcome::kPresent);
    EXPECT_EQ(filter.count("x"), std::min<uint64_t>(adds, 15));
  }
  EXPECT_GE(filter.census().saturated, 5U);
  for (int i = 0; i < 100; ++i) EXPECT_TRUE(filter.remove("x"));
  const std::string before = bytes_of(filter);
  EXPECT_FALSE(filter.remove("never added"));
  EXPECT_EQ(bytes_of(filter), before);
  EXPECT_EQ(filter.count("x"), 15U);
}

void check_against_last_adds(uint64_t seed) {
  Random random(seed);
  const auto window = random.pick<int64_t>({1, 7, 1000, 3'600'000});
  auto filter = make<WindowFilter>(random.params(), Millis(window));
  const bool is_exact = filter.params().error < 1e-8;
  // Each item's last add, by a clock that never goes back.
  std::map<std::string, int64_t> added_at;
  int64_t now = 100 * window;
  int64_t latest = 0;
  for (int step = 0; step < 60; ++step) {
    now +=
        static_cast<int64_t>(random.pick({0.0, 0.01, 0.1, 0.26, 0.26, 0.9, 2.0, 16.1, -0.6, -3.0}) *
                             static_cast<double>(window));
    for (uint64_t left = random.below(2) * random.below(300); left != 0; --left) {
      latest = std::max(latest, now);
      const std::string item = to_string(random.below(1500));
      if (filter.add(item, Millis(now)) != AddOutcome::kNoRoom) added_at[item] = latest;
    }
    for (const auto& [item, time] : added_at) {
      const int64_t age = std::max(latest, now) - time;
      const bool is_found = filter.contains(item, Millis(now));
      ASSERT_TRUE(is_found || age > window) << item;
      ASSERT_FALSE(is_found && is_exact && 4 * age >= 5 * window) << item;
    }
  }
}

TEST(WindowFilter, KeepsAnItemForTheWindowAndForgetsItAfterAQuarterMore) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    check_against_last_adds(seed);
  }
}

TEST(WindowFilter, MemoryIsFixedAtASteadyRateAndComesBackAfterABurst) {
  constexpr uint64_t kEachTick = 500;
  auto filter = make<WindowFilter>({.capacity = 100 * kEachTick}, Millis(100));
  const size_t bytes = filter.memory_bytes();
  for (uint64_t tick = 0; tick < 1000; ++tick)
    add_numbers(filter, tick * kEachTick, (tick + 1) * kEachTick, Millis(tick));
  EXPECT_LE(share_found(filter, 0, 400'000, Millis(999)), 0.01);
  // The same items again and again take no more room.
  for (int64_t tick = 1200; tick < 1500; tick += 20)
    add_numbers(filter, 0, 100 * kEachTick, Millis(tick));
  EXPECT_EQ(filter.memory_bytes(), bytes);

  add_numbers(filter, 0, 500'000, Millis(1500));
  EXPECT_EQ(share_found(filter, 0, 500'000, Millis(1600)), 1);
  EXPECT_LE(share_found(filter, kFar, kFar + 200'000, Millis(1600)), 0.01);
  for (int64_t tick = 1600; tick < 1900; tick += 20)
    add_numbers(filter, 490'000, 500'000, Millis(tick));
  EXPECT_EQ(filter.layer_count(), 1U);
  EXPECT_NEAR(static_cast<double>(filter.census(Millis(1900)).items), 10'000, 50);
}

TEST(WindowFilter, OneThatCannotGrowTakesItsCapacityInEveryWindow) {
  auto filter = make<WindowFilter>({10'000, 1e-6, 0}, Millis(1000));
  for (uint64_t i = 0; i < 60'000; ++i)
    ASSERT_NE(filter.add(to_string(i), Millis(i / 10'000 * 1001)), AddOutcome::kNoRoom);
}

void check_against_a_set(uint64_t seed) {
  Random random(seed);
  const FilterParams params = random.params();
  const auto reach =
      random.pick<uint64_t>({1, 3, 40, 1024, params.error < 0.01 ? 5000 : uint64_t{1} << 36U});
  auto filter = make<RangeFilter>(params, RangeReach{.max_range = reach});
  const auto near = [&](int64_t value, uint64_t distance, int sign) {
    int64_t moved = 0;
    const bool wraps =
        __builtin_add_overflow(value, sign * static_cast<int64_t>(random.below(distance)), &moved);
    return wraps ? value : moved;
  };
  std::set<int64_t> model;
  for (int cluster = 0; cluster < 12; ++cluster) {
    const auto centre = random.pick<int64_t>({0, INT64_MIN, INT64_MAX, random.any(), random.any()});
    const auto spread = random.pick<uint64_t>({10, 300, 20'000, uint64_t{1} << 62U});
    std::vector<int64_t> values(random.below(400));
    for (int64_t& value : values) value = near(centre, spread, random.pick({-1, 1}));
    std::vector<AddOutcome> outcomes(values.size());
    filter.add(values, outcomes);
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_TRUE(outcomes[i] != AddOutcome::kNoRoom || params.expansion == 0);
      const bool is_new = outcomes[i] != AddOutcome::kNoRoom && model.insert(values[i]).second;
      ASSERT_TRUE(is_new || outcomes[i] != AddOutcome::kAdded);
    }
  }
  for (const int64_t value : model) {
    const auto width = random.pick<uint64_t>({1, reach, 30 * reach, uint64_t{1} << 62U});
    ASSERT_TRUE(filter.overlaps(near(value, width, -1), near(value, width, 1))) << value;
    const bool has_gap = value < INT64_MAX && !model.contains(value + 1);
    ASSERT_FALSE(params.error < 1e-8 && has_gap && filter.overlaps(value + 1, value + 1));
  }
  for (const Layer& layer : filter.layers()) {
    for (uint64_t i = 0; i < layer.shape.segments; ++i) {
      ASSERT_TRUE(RangeFilter::kRules.is_sound(layer.shape, layer.header(i), layer.body(i)));
    }
  }
}

TEST(RangeFilter, FindsEveryRangeThatHoldsAValue) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    check_against_a_set(seed);
  }
}

TEST(RangeFilter, FindsEveryPrefixOfItsStrings) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Random random(seed);
    auto filter =
        make<RangeFilter>(random.params(), RangeReach{.prefix_bytes = 1 + random.below(9)});
    std::vector<std::string> strings(400);
    for (std::string& text : strings) {
      for (uint64_t left = random.below(12); left != 0; --left)
        text += random.pick({'\0', 'a', '\xff'});
    }
    std::vector<AddOutcome> outcomes(strings.size());
    filter.add(std::vector<std::string_view>(strings.begin(), strings.end()), outcomes);
    for (size_t i = 0; i < strings.size(); ++i) {
      for (size_t size = 0; outcomes[i] != AddOutcome::kNoRoom && size <= strings[i].size();
           ++size) {
        ASSERT_TRUE(filter.has_prefix(strings[i].substr(0, size))) << seed;
      }
    }
  }
}

// Runs of `run` consecutive values, with gaps of the full reach between them.
TEST(RangeFilter, KeepsItsRateAndSizeInTheGapsBetweenRunsOfValues) {
  constexpr int64_t kValues = 300'000;
  for (const auto& [reach, run] :
       {std::pair<int64_t, int64_t>(1024, 1), {1024, 6}, {1024, 100}, {16, 3}, {1 << 20, 40}}) {
    auto filter = make<RangeFilter>({.capacity = kValues},
                                    RangeReach{.max_range = static_cast<uint64_t>(reach)});
    const int64_t period = reach + run;
    for (int64_t i = 0; i < kValues; ++i) filter.add((i / run * period) + (i % run));
    double found = 0;
    for (int64_t start = 0; start < kValues / run * period; start += period) {
      found += filter.overlaps(start + run, start + period - 1) ? 1 : 0;
    }
    EXPECT_LE(found * static_cast<double>(run) / kValues, 0.01) << reach << ' ' << run;
    EXPECT_LE(bits_per_item(filter), std::log2(static_cast<double>(reach) / 0.01) + 5);
  }
}

template <class Filter, class... Time>
void expect_rate_through_growth(Filter filter, Time... time) {
  const FilterParams params = filter.params();
  uint64_t added = 0;
  for (const uint64_t items :
       {params.capacity, 10 * params.capacity, std::max<uint64_t>(300'000, 10 * params.capacity)}) {
    add_numbers(filter, std::exchange(added, items), items, time...);
    const double rate = share_found(filter, kFar, kFar + 300'000, time...);
    EXPECT_LE(rate, params.error) << params.capacity << ' ' << items;
    EXPECT_NEAR(filter.census(time...).estimated_error, rate, 0.25 * params.error);
  }
}

TEST(LayeredFilters, KeepTheirRateThroughGrowthAndEstimateIt) {
  for (const FilterParams& params :
       {FilterParams{1024, 0.01, 1}, FilterParams{30'000, 0.001}, FilterParams{300, 0.2, 4, 7}}) {
    expect_rate_through_growth(make<CuckooFilter>(params));
    expect_rate_through_growth(make<CountingFilter>(params));
    expect_rate_through_growth(make<WindowFilter>(params, Millis(1000)), Millis(0));
  }
}

TEST(LayeredFilters, TakeTheirCapacityInThePromisedBits) {
  auto cuckoo = make<CuckooFilter>({.capacity = 1'000'000});
  auto counting = make<CountingFilter>({.capacity = 1'000'000});
  add_numbers(cuckoo, 0, 1'000'000);
  add_numbers(counting, 0, 1'000'000);
  EXPECT_LE(bits_per_item(cuckoo), 13);
  EXPECT_LE(bits_per_item(counting), 48);
}

template <class Filter, class... Time>
void expect_growth_to_be_foreseen(Filter filter, Time... time) {
  uint64_t foreseen = 0;
  for (uint64_t added = 0; filter.layer_count() < 3;) {
    const size_t layers = filter.layer_count();
    const uint64_t room = filter.room_before_growth();
    add_numbers(filter, added, added + room, time...);
    ASSERT_EQ(filter.layer_count(), layers);
    add_numbers(filter, added + room, added + room + 20, time...);
    added += room + 20;
    foreseen += room;
  }
  EXPECT_GT(foreseen, 3 * filter.params().capacity);
}

TEST(LayeredFilters, DoNotGrowWithinTheRoomThatTheyForesee) {
  expect_growth_to_be_foreseen(make<CuckooFilter>({200'000}));
  expect_growth_to_be_foreseen(make<CountingFilter>({200'000}));
  expect_growth_to_be_foreseen(make<WindowFilter>({200'000}, Millis(1000)), Millis(0));
}

template <class Filter, class... Time>
void expect_use_of_all_bits(Filter filter, Time... time) {
  const Layer& layer = filter.layers()[0];
  ASSERT_GT(layer.shape.bytes() * 8, uint64_t{1} << 32U);
  add_numbers(filter, 0, 200'000, time...);
  EXPECT_EQ(share_found(filter, 0, 200'000, time...), 1);
  EXPECT_EQ(share_found(filter, kFar, kFar + 200'000, time...), 0);
  std::array<double, 4> loads{};
  for (uint64_t i = 0; i < layer.shape.segments; ++i)
    loads[i * 4 / layer.shape.segments] += layer.load(i);
  EXPECT_NEAR(loads[3] / loads[0], 1, 0.05);
}

TEST(LayeredFilters, OfMoreThanFourBillionBitsUseAllOfThem) {
  expect_use_of_all_bits(make<CuckooFilter>({200'000'000, 1e-6}));
  expect_use_of_all_bits(make<CountingFilter>({40'000'000, 1e-6}));
  expect_use_of_all_bits(make<WindowFilter>({140'000'000, 1e-6}, Millis(1000)), Millis(0));
}

TEST(LayeredFilters, EveryInstructionSetGivesTheSameBytesAndAnswers) {
  std::set<std::string> results;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    std::string result;
    for (const double error : {0.25, 0.01, 1e-9}) {
      auto counting = make<CountingFilter>({1000, error});
      auto range = make<RangeFilter>({1000, error}, RangeReach{.max_range = 1024});
      for (int64_t i = 0; i < 5000; ++i) {
        counting.add(to_string(i % (1 + (i / 4))));
        if (i % 3 == 0) counting.remove(to_string(i / 3));
        range.add(i * i);
        result += to_string(counting.count(to_string(i / 2))) +
                  (range.overlaps(i * 999, i * 1000) ? 'y' : 'n');
      }
      result += bytes_of(counting) + bytes_of(range) + to_string(counting.census().saturated);
    }
    results.insert(result);
  }
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_EQ(results.size(), 1U);
}

}  // namespace
}  // namespace winnow
