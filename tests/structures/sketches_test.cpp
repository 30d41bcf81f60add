// The sketches against exact counts. Their tiny sizes make collisions and overflow common.
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "support/random.h"
#include "winnow/count_min_sketch.h"
#include "winnow/hyperloglog.h"
#include "winnow/t_digest.h"
#include "winnow/top_k.h"

namespace winnow {
namespace {

using std::to_string;
using test::Random;
using Counts = std::map<std::string, uint64_t>;

CountMinSketch make_count_min(const CountMinSketch::Params& params) {
  return std::move(*CountMinSketch::create(params));
}

// Each answer must be at least the count so far.
void count_some(Random& random, CountMinSketch& sketch, Counts& exact) {
  const auto most = random.pick<uint64_t>({2, 900, 70'000, 100'000'000, 3'000'000'000});
  for (uint64_t left = random.below(300); left != 0; --left) {
    const std::string item = to_string(random.below(60));
    const uint64_t increment = random.below(most);
    ASSERT_GE(*sketch.add(item, increment), exact[item] += increment);
  }
}

TEST(CountMin, NeverUndercountsThroughOverflowAndWeightedSums) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const CountMinSketch::Params params{random.pick<uint64_t>({1, 9, 40, 3000}),
                                        random.pick<uint32_t>({1, 2, 5, 20})};
    std::array sketches{make_count_min(params), make_count_min(params)};
    std::array<Counts, 2> exact;
    for (size_t i = 0; i < 2; ++i) count_some(random, sketches[i], exact[i]);
    const std::array weights{random.below(3), random.pick<uint64_t>({0, 1, 50, 100'000})};
    CountMinSketch sum = std::move(*CountMinSketch::sum(
        params, std::to_array<CountMinSketch::Weighted>(
                    {{sketches.data(), weights[0]}, {&sketches[1], weights[1]}})));
    Counts summed;
    for (size_t i = 0; i < 2; ++i) {
      for (const auto& [item, count] : exact[i]) summed[item] += count * weights[i];
    }
    count_some(random, sum, summed);
    uint64_t total = 0;
    for (const auto& [item, count] : summed) {
      total += count;
      const bool has_no_collision = params.width == 3000 && params.depth >= 5;
      ASSERT_TRUE(has_no_collision ? sum.estimate(item) == count : sum.estimate(item) >= count)
          << item;
    }
    ASSERT_EQ(sum.total(), total);
  }
}

// The worst stream has half as many items as the width, each just above the bound. The counts are
// too high for two to share a word.
TEST(CountMin, KeepsItsProbabilityOnTheWorstStream) {
  for (const auto& [width, depth] :
       {std::pair{20U, 5U}, {200U, 1U}, {200U, 2U}, {2000U, 5U}, {2000U, 10U}}) {
    uint64_t over = 0;
    constexpr uint64_t kSeeds = 20;
    constexpr uint64_t kAsked = 10'000;
    for (uint64_t seed = 0; seed < kSeeds; ++seed) {
      CountMinSketch sketch = make_count_min({width, depth, 1, seed});
      for (uint32_t item = 1; item < width / 2; ++item)
        std::ignore = sketch.add("heavy " + to_string(item), 100'000);
      for (uint64_t item = 0; item < kAsked; ++item)
        over += sketch.estimate(to_string(item)) > sketch.error_bound() ? 1U : 0U;
    }
    EXPECT_GT(over, 0U);
    EXPECT_LE(over, (kSeeds * kAsked) >> depth) << width << " x " << depth;
  }
}

TEST(CountMin, EveryInstructionSetGivesTheSameSums) {
  std::set<std::vector<uint64_t>> results;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    CountMinSketch sketch = make_count_min({700, 3});
    for (uint64_t item = 0; item < 900; ++item)
      std::ignore = sketch.add(to_string(item), item * item / 9);
    std::vector<uint64_t> estimates;
    for (const uint64_t weight : {3U, 3'000'000U}) {
      const auto sum = CountMinSketch::sum(sketch.params(),
                                           std::array{CountMinSketch::Weighted{&sketch, weight}});
      for (uint64_t item = 0; item < 2000; ++item)
        estimates.push_back(sum->estimate(to_string(item)));
    }
    results.insert(estimates);
  }
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_EQ(results.size(), 1U);
}

TEST(CountMin, TakesFourBytesACellUntilACountNeedsMoreAndNeverWraps) {
  CountMinSketch sketch = make_count_min({100'000, 5});
  for (int item = 0; item < 50; ++item) std::ignore = sketch.add(to_string(item), 500'000'000);
  EXPECT_LE(sketch.memory_bytes(), 4U * 500'000);
  EXPECT_EQ(*sketch.add("7", 2'500'000'000), 3'000'000'000U);
  const uint64_t rest = CountMinSketch::kMaxTotal - sketch.total();
  EXPECT_FALSE(sketch.add("x", rest + 1));
  EXPECT_EQ(*sketch.add("x", rest), rest);
  EXPECT_EQ(sketch.estimate("7"), 3'000'000'000U);
  EXPECT_FALSE(
      CountMinSketch::sum(sketch.params(), std::array{CountMinSketch::Weighted{&sketch, 2}}));
}

HyperLogLog holding(uint32_t precision, uint64_t first, uint64_t end) {
  HyperLogLog sketch(precision);
  for (uint64_t item = first; item < end; ++item) sketch.add(to_string(item));
  return sketch;
}

std::string string_of(const HyperLogLog& sketch) {
  std::string bytes;
  sketch.to_string(bytes, false);
  return bytes;
}

TEST(HyperLogLog, AUnionIsTheSameAsAddingAllAtTheLowestPrecision) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    std::vector<HyperLogLog> parts;
    uint64_t end = 0;
    uint32_t lowest = HyperLogLog::kMaxPrecision;
    for (uint64_t left = 1 + random.below(9); left != 0; --left) {
      const auto precision = seed % 2 == 0 ? 14 : static_cast<uint32_t>(4 + random.below(15));
      const uint64_t first = end - random.below(1 + (end / 4));
      end += random.below(random.pick<uint64_t>({2, 40, 3000, 9000}));
      parts.push_back(holding(precision, first, end));
      lowest = std::min(lowest, precision);
    }
    std::vector<const HyperLogLog*> sources(parts.size());
    std::ranges::transform(parts, sources.begin(), [](const HyperLogLog& part) { return &part; });
    const HyperLogLog whole = holding(lowest, 0, end);
    const HyperLogLog united = HyperLogLog::unite(sources);
    const auto loaded = HyperLogLog::from_string(string_of(whole));
    for (const HyperLogLog* same : {&united, &*loaded}) {
      ASSERT_TRUE(string_of(*same) == string_of(whole));
      ASSERT_EQ(same->memory_bytes(), whole.memory_bytes());
    }
    ASSERT_EQ(HyperLogLog::count_union(sources), whole.count());
  }
}

TEST(HyperLogLog, KeepsItsStandardErrorAtEveryPrecisionAndCount) {
  constexpr uint64_t kTrials = 150;
  for (const uint32_t precision : {4U, 7U, 11U}) {
    for (const uint64_t count : {5U, 100U, 3000U, 20'000U}) {
      double sum = 0;
      double squares = 0;
      for (uint64_t trial = 0; trial < kTrials; ++trial) {
        const double error =
            (static_cast<double>(holding(precision, trial * count, (trial + 1) * count).count()) /
             static_cast<double>(count)) -
            1;
        sum += error;
        squares += error * error;
      }
      const double promised = HyperLogLog::standard_error(precision);
      EXPECT_LE(std::sqrt(squares / kTrials), 1.2 * promised) << precision << ' ' << count;
      EXPECT_LE(std::abs(sum / kTrials), promised / 4) << precision << ' ' << count;
    }
  }
  EXPECT_NEAR(static_cast<double>(holding(18, 0, 1'000'000).count()), 1e6, 6000);
}

TEST(HyperLogLog, ARankTooHighForARunSurvivesItsString) {
  for (const uint32_t rank : {32U, 33U, 51U}) {
    HyperLogLog sketch = holding(14, 0, 10);
    sketch.raise((16383 * 64) + rank);
    auto loaded = HyperLogLog::from_string(string_of(sketch));
    EXPECT_FALSE(loaded->raise((16383 * 64) + rank));
    EXPECT_TRUE(loaded->raise((16383 * 64) + rank + 1));
  }
}

TEST(HyperLogLog, SuchARankInTheFirstRegisterLeavesTheHeaderAlone) {
  HyperLogLog sketch;
  sketch.raise(33);
  std::string bytes;
  const uint64_t count = sketch.count();
  sketch.to_string(bytes);
  EXPECT_EQ(HyperLogLog::count_in_string(bytes), count);
}

TEST(HyperLogLog, EveryInstructionSetGivesTheSameBytesAndCounts) {
  std::set<std::string> results;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    std::string result;
    for (const uint32_t precision : {4U, 9U, 14U}) {
      const HyperLogLog a = holding(precision, 0, 30'000);
      const HyperLogLog b =
          std::move(*HyperLogLog::from_string(string_of(holding(precision, 20'000, 60'000))));
      const HyperLogLog united = HyperLogLog::unite(std::array{&a, &b, &a, &a, &a, &a, &a});
      result += string_of(united) + to_string(united.count());
    }
    results.insert(result);
  }
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_EQ(results.size(), 1U);
}

// Item r comes about 1 / r as often as the first.
std::string skewed_item(Random& random, double items) {
  return to_string(static_cast<uint64_t>(std::pow(items, random.share())));
}

std::set<std::string> names_in(const TopK& top) {
  std::set<std::string> names;
  for (const TopK::Listed& listed : top.list())
    EXPECT_TRUE(names.emplace(listed.name).second) << "listed twice";
  return names;
}

void add_one(TopK& top, std::string_view item, uint64_t increment = 1) {
  ASSERT_TRUE(top.add({&item, 1}, {&increment, 1}));
}

TEST(TopK, CountsStayWithinTheBoundAndTheRepliesTellTheList) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    TopK top = std::move(
        *TopK::create({random.pick<uint32_t>({1, 3, 12}), random.pick<uint32_t>({1, 4, 50}),
                       random.pick<uint32_t>({1, 3, 7}), random.pick({0.1, 0.9, 1.0})}));
    const double items = random.pick({11.0, 200.0});
    Counts exact;
    std::set<std::string> listed;
    for (int step = 0; step < 400; ++step) {
      const std::string item = skewed_item(random, items);
      const uint64_t increment = 1 + random.below(random.pick<uint64_t>({1, 1, 5, 100'000}));
      exact[item] += increment;
      const auto expelled = top.add(std::array{std::string_view(item)}, {&increment, 1});
      for (const TopK::Expelled& one : *expelled) ASSERT_EQ(listed.erase(one.name), 1U);
      if (top.is_listed(item)) listed.insert(item);
      ASSERT_EQ(names_in(top), listed);
    }
    ASSERT_TRUE(std::ranges::is_sorted(top.list(), std::greater{}, &TopK::Listed::count));
    uint64_t held_or_lost = 0;
    for (size_t i = 0; i < top.words().size(); i += top.params().depth + 1)
      held_or_lost += top.words()[i];
    for (const auto& [item, count] : exact) held_or_lost += top.count(item);
    ASSERT_EQ(held_or_lost, top.tallies().total);
    for (const auto& [item, count] : exact) {
      ASSERT_LE(top.count(item), count);
      ASSERT_GE(top.count(item) + top.error_bound(), count);
    }
  }
}

TEST(TopK, DefaultsFindTheTopItemsForAnyK) {
  for (const uint32_t k : {5U, 100U, 1000U}) {
    Random random(k);
    TopK top = std::move(*TopK::create({.k = k}));
    std::vector<uint64_t> exact(1'000'000);
    for (int step = 0; step < 500'000; ++step) {
      const std::string item = skewed_item(random, 1e6);
      ++exact[std::stoul(item)];
      add_one(top, item);
    }
    std::vector<uint64_t> highest = exact;
    std::ranges::partial_sort(highest, highest.begin() + k, std::greater{});
    const auto found = std::ranges::count_if(names_in(top), [&](const std::string& name) {
      return exact[std::stoul(name)] >= highest[k - 1];
    });
    EXPECT_GE(static_cast<double>(found), 0.98 * k) << k;
  }
}

TEST(TopK, AnItemThatBecomesFrequentLateGetsIn) {
  TopK top = std::move(*TopK::create({.k = 2, .width = 1, .depth = 3}));
  for (int item = 0; item < 5; ++item) add_one(top, to_string(item), 2000);
  for (int step = 0; step < 30'000; ++step) add_one(top, "late");
  EXPECT_EQ(top.list().front().name, "late");
}

TEST(TopK, RefusesATotalThatItsCellsCouldNotHold) {
  TopK top = std::move(*TopK::create({}));
  add_one(top, "x", top.max_total());
  const std::array<std::string_view, 2> items{"y", "z"};
  EXPECT_FALSE(top.add(items));
  EXPECT_FALSE(top.add(items, std::array<uint64_t, 2>{UINT64_MAX, 1}));
  EXPECT_EQ(top.count("x"), top.max_total());
  EXPECT_FALSE(top.is_listed("y"));
}

TEST(TopK, IsMendedAfterLostAssignments) {
  TopK top = std::move(*TopK::create({.k = 4}));
  for (uint64_t item = 1; item <= 4; ++item) add_one(top, to_string(item), item);
  top.set_name(top.places()[1].slot, *top.name(top.places()[2].slot));
  top.set_place(0, top.places()[3]);
  top.mend();
  for (uint64_t item = 10; item < 14; ++item) {
    names_in(top);
    add_one(top, to_string(item), item);
  }
  EXPECT_EQ(names_in(top), (std::set<std::string>{"10", "11", "12", "13"}));
}

// How far `share` is from the shares of `value`.
double rank_error(const std::vector<double>& sorted, double value, double share) {
  const auto equal = std::ranges::equal_range(sorted, value);
  const auto share_at = [&](auto at) {
    return static_cast<double>(at - sorted.begin()) / static_cast<double>(sorted.size());
  };
  return std::max({0.0, share_at(equal.begin()) - share, share - share_at(equal.end())});
}

// In batches of any size, to three digests that are then merged, or to one.
TDigest digest_of(const std::vector<double>& samples, Random& random, uint32_t compression = 100) {
  std::array parts{TDigest(compression), TDigest(compression), TDigest(compression)};
  const auto used = random.pick<uint64_t>({1, 3});
  for (std::span rest(samples); !rest.empty();) {
    const size_t size = std::min(rest.size(), random.pick<size_t>({1, 1, 7, 100, 2000}));
    EXPECT_TRUE(parts[random.below(used)].add(rest.first(size)));
    rest = rest.subspan(size);
  }
  return used == 1
             ? parts[0]
             : *TDigest::merge(compression,
                               std::to_array<const TDigest*>({parts.data(), &parts[1], &parts[2]}));
}

void expect_exact(const TDigest& digest, std::vector<double> samples) {
  std::ranges::sort(samples);
  ASSERT_EQ(digest.count(), samples.size());
  for (size_t rank = 0; rank < samples.size(); rank += 1 + (samples.size() / 500)) {
    ASSERT_EQ(digest.value_at(static_cast<double>(rank)), samples[rank]);
    const auto equal = std::ranges::equal_range(samples, samples[rank]);
    ASSERT_EQ(2 * digest.rank_of(samples[rank]),
              (equal.begin() - samples.begin()) + (equal.end() - samples.begin()));
  }
  ASSERT_NEAR(digest.trimmed_mean(0, 1),
              std::reduce(samples.begin(), samples.end()) / static_cast<double>(samples.size()),
              1e-9);
}

TEST(TDigest, IsExactWhileSmallAndForFewDistinctValues) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const bool is_small = seed % 2 == 0;
    std::vector<double> samples(1 + random.below(is_small ? 610 : 20'000));
    const auto distinct = random.pick<uint64_t>({1, 2, 12, 200});
    for (double& sample : samples)
      sample = is_small ? random.share() - 0.5 : 0.1 * static_cast<double>(random.below(distinct));
    expect_exact(digest_of(samples, random), samples);
  }
}

std::vector<double> samples_of_shape(uint64_t shape, Random& random) {
  std::vector<double> samples(100'000);
  for (size_t i = 0; i < samples.size(); ++i) {
    const double share = random.share();
    const auto step = static_cast<double>(i);
    samples[i] = std::array{share, std::log(1 - share),          1 / (1 - share), step,
                            -step, std::fmod(step, 1000) + share}[shape];
  }
  return samples;
}

TEST(TDigest, RanksAreCloseAndClosestAtTheEnds) {
  for (uint64_t seed = 0; seed < 18; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    std::vector<double> samples = samples_of_shape(seed % 6, random);
    const TDigest digest = digest_of(samples, random);
    std::ranges::sort(samples);
    EXPECT_EQ(digest.min(), samples.front());
    EXPECT_EQ(digest.max(), samples.back());
    EXPECT_LE(digest.memory_bytes(), 9800U);
    for (const double share : {0.0001, 0.001, 0.01, 0.2, 0.5, 0.9, 0.99, 0.999}) {
      const double allowed = 3e-5 + (0.04 * share * (1 - share));
      const double value = digest.quantile(share);
      EXPECT_LE(rank_error(samples, value, share),
                std::min(allowed, static_cast<double>(digest.error_bound()) / 1e5))
          << share;
      EXPECT_NEAR(digest.rank_of(value) / 1e5, share, 1e-5);
    }
  }
}

TEST(TDigest, ExtremeSamplesGiveFiniteAnswersInOrder) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    std::vector<double> samples(1 + random.below(3000));
    const double scale = random.pick({DBL_MAX, 1.0, 1e-20, 1e-320});
    for (double& sample : samples)
      sample = scale * random.pick({-1.0, 1.0}) *
               random.pick({1.0, random.share(), 1 - (random.share() / 100)});
    const TDigest digest = digest_of(samples, random, random.pick<uint32_t>({1, 5, 100}));
    ASSERT_EQ(digest.min(), std::ranges::min(samples));
    ASSERT_EQ(digest.quantile(1), std::ranges::max(samples));
    ASSERT_TRUE(std::isfinite(digest.trimmed_mean(0.3, 1)));
    double before = digest.min();
    for (int step = 0; step <= 300; ++step) {
      const double value = digest.quantile(step / 300.0);
      ASSERT_TRUE(std::isfinite(value) && value >= before &&
                  digest.rank_of(value) >= digest.rank_of(before))
          << step;
      before = value;
    }
    ASSERT_EQ(digest.rank_of(INFINITY), samples.size());
    ASSERT_EQ(digest.rank_of(-INFINITY), 0);
    ASSERT_TRUE(TDigest::load(digest.compression(), 0, digest.centroids(), digest.samples()));
  }
}

TEST(TDigest, AMergeOfThousandsKeepsItsRanks) {
  Random random(1);
  std::vector<double> samples = samples_of_shape(1, random);
  const TDigest part = digest_of(samples, random);
  const TDigest merged = *TDigest::merge(100, std::vector(4000, &part));
  std::ranges::sort(samples);
  EXPECT_EQ(merged.count(), 4000 * samples.size());
  for (const double share : {0.001, 0.5, 0.99})
    EXPECT_LE(rank_error(samples, merged.quantile(share), share), 0.04 * share * (1 - share));
}

TEST(TDigest, RefusesWhatIsNotFiniteAndTooManySamples) {
  TDigest digest;
  EXPECT_FALSE(digest.add(std::array{1.0, double{NAN}}));
  EXPECT_FALSE(digest.add(-INFINITY));
  EXPECT_TRUE(std::isnan(digest.min()) && std::isnan(digest.quantile(0.5)) &&
              std::isnan(digest.rank_of(1)));
  ASSERT_TRUE(digest.add(std::array{1.0, 2.0}));
  while (digest.count() < TDigest::kMaxCount)
    digest = *TDigest::merge(100, std::to_array<const TDigest*>({&digest, &digest}));
  EXPECT_FALSE(TDigest::merge(100, std::to_array<const TDigest*>({&digest, &digest})));
  EXPECT_FALSE(digest.add(1.0));
  EXPECT_EQ(digest.quantile(0.75), 2);
}

}  // namespace
}  // namespace winnow
