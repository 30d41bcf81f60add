#include "winnow/bloom_filter.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "winnow/simd.h"

namespace winnow {
namespace {

using testing::HasSubstr;

BloomFilter make_filter(const FilterParams& params) {
  return std::move(*BloomFilter::create(params));
}

std::string bytes_of(const BloomFilter& filter) {
  std::string bytes;
  for (size_t i = 0; i < filter.layer_count(); ++i) {
    bytes.append(reinterpret_cast<const char*>(filter.layer(i).words),
                 filter.layer(i).shape.bytes());
  }
  return bytes;
}

// Calls `use` with batches of the numbers [first, end), each as 8 bytes.
template <class Use>
void for_numbers(uint64_t first, uint64_t end, Use use) {
  std::vector<uint64_t> numbers(1000);
  std::vector<std::string_view> items;
  while (first < end) {
    items.clear();
    for (size_t i = 0; i < numbers.size() && first < end; ++i) {
      numbers[i] = first++;
      items.emplace_back(reinterpret_cast<const char*>(&numbers[i]), sizeof(uint64_t));
    }
    use(Items(items));
  }
}

void add_numbers(BloomFilter& filter, uint64_t first, uint64_t end) {
  std::vector<AddOutcome> outcomes(1000);
  for_numbers(first, end,
              [&](auto items) { filter.add(items, std::span(outcomes).first(items.size())); });
}

uint64_t count_found(const BloomFilter& filter, uint64_t first, uint64_t end) {
  uint64_t count = 0;
  std::array<bool, 1000> found{};
  for_numbers(first, end, [&](auto items) {
    count += filter.contains(items, std::span(found).first(items.size()));
  });
  return count;
}

double measured_error(const BloomFilter& filter, uint64_t probes) {
  constexpr uint64_t kNeverAdded = uint64_t{1} << 50U;
  return static_cast<double>(count_found(filter, kNeverAdded, kNeverAdded + probes)) /
         static_cast<double>(probes);
}

double bits_per_item(const BloomFilter& filter, uint64_t items) {
  return static_cast<double>(filter.memory_bytes()) * 8 / static_cast<double>(items);
}

FilterParams any_params() {
  return {.capacity = *rc::gen::inRange<uint64_t>(1, 700),
          .error = *rc::gen::element(0.25, 0.05, 0.01, 1e-4, 1e-9, 1e-20),
          .expansion = *rc::gen::element(0U, 1U, 2U, 5U),
          .shards = *rc::gen::element(0U, 1U, 3U, 16U, 256U),
          .seed = *rc::gen::arbitrary<uint64_t>()};
}

// With repeats, within the batch too.
std::vector<std::string> any_batch() {
  const auto item = rc::gen::map(rc::gen::resize(100, rc::gen::inRange(0, 3000)), [](int n) {
    return std::string(static_cast<size_t>(n % 40), 'x') + std::to_string(n);
  });
  return *rc::gen::container<std::vector<std::string>>(*rc::gen::inRange<size_t>(0, 700), item);
}

RC_GTEST_PROP(BloomFilter, AgreesWithASetAndBatchesChangeNothing, ()) {
  const FilterParams params = any_params();
  BloomFilter batched = make_filter(params);
  BloomFilter single = make_filter(params);
  std::set<std::string> held;
  uint64_t told_new = 0;
  for (int round = 0; round < 3; ++round) {
    const std::vector<std::string> batch = any_batch();
    const std::vector<std::string_view> items(batch.begin(), batch.end());
    std::vector<AddOutcome> outcomes(items.size());
    batched.add(items, outcomes);
    for (size_t i = 0; i < items.size(); ++i) {
      const bool was_found = single.contains(items[i]);
      RC_ASSERT(single.add(items[i]) == outcomes[i]);
      RC_ASSERT(was_found == (outcomes[i] == AddOutcome::kPresent));
      RC_ASSERT(was_found || !held.contains(batch[i]));
      if (outcomes[i] == AddOutcome::kNoRoom) {
        RC_ASSERT(params.expansion == 0U);
        RC_ASSERT(single.items() == params.capacity);
      } else {
        held.insert(batch[i]);
      }
      told_new += outcomes[i] == AddOutcome::kAdded ? 1U : 0U;
    }
  }
  for (const std::string& item : held) RC_ASSERT(batched.contains(item));
  RC_ASSERT(batched.items() == told_new);
  RC_ASSERT(batched.items() <= batched.capacity());
  RC_ASSERT(bytes_of(batched) == bytes_of(single));
}

// Fails unless the filter holds a shard's lock, and that one only, whenever the shard changes.
class CheckingGuard final : public ShardGuard {
 public:
  explicit CheckingGuard(const BloomFilter& filter) : filter_(filter), seen_(bytes_of(filter)) {}

  void will_lock(uint32_t /*shard*/) const override {}
  void lock(uint32_t /*shard*/) const override { RC_ASSERT(bytes_of(filter_) == seen_); }
  void unlock(uint32_t shard) const override {
    const std::string now = bytes_of(filter_);
    const size_t size = now.size() / filter_.newest_layer().shape.shards;
    seen_.replace(shard * size, size, now, shard * size, size);
    RC_ASSERT(now == seen_);
  }

 private:
  const BloomFilter& filter_;
  mutable std::string seen_;
};

RC_GTEST_PROP(BloomFilter, AddingByShardEqualsAddingInOrder, ()) {
  FilterParams params = any_params();
  params.capacity = 700;
  BloomFilter in_order = make_filter(params);
  BloomFilter by_shard = make_filter(params);
  const std::vector<std::string> batch = any_batch();
  const std::vector<std::string_view> items(batch.begin(), batch.end());
  std::vector<AddOutcome> expected(items.size());
  std::vector<AddOutcome> outcomes(items.size());
  in_order.add(items, expected);
  by_shard.add_in_parallel(items, outcomes, CheckingGuard(by_shard));
  RC_ASSERT(outcomes == expected);
  RC_ASSERT(by_shard.items() == in_order.items());
  RC_ASSERT(bytes_of(by_shard) == bytes_of(in_order));
}

TEST(BloomFilter, EveryInstructionSetGivesTheSameBytesAndAnswers) {
  std::set<std::string> names;
  std::set<std::string> results;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    names.emplace(simd_target());
    std::string result;
    for (const double error : {0.25, 0.1, 0.01, 0.003, 1e-4, 1e-9}) {
      BloomFilter filter = make_filter({.capacity = 3000, .error = error, .shards = 5});
      add_numbers(filter, 0, 10000);
      result += bytes_of(filter) + std::to_string(count_found(filter, 0, 50000));
    }
    results.insert(result);
  }
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_GE(names.size(), 2U);
  EXPECT_EQ(results.size(), 1U);
}

TEST(BloomFilter, RefusesParametersOutOfRange) {
  EXPECT_FALSE(BloomFilter::create({.capacity = 0}));
  EXPECT_FALSE(BloomFilter::create({.capacity = UINT64_MAX}));
  EXPECT_FALSE(BloomFilter::create({.error = 0}));
  EXPECT_FALSE(BloomFilter::create({.error = NAN}));
  EXPECT_FALSE(BloomFilter::create({.expansion = 40000}));
  EXPECT_FALSE(BloomFilter::create({.shards = 257}));
}

TEST(BloomFilter, ExpansionOfOneKeepsFewLayers) {
  BloomFilter filter = make_filter({.capacity = 10, .expansion = 1});
  add_numbers(filter, 0, 100'000);
  EXPECT_LT(filter.layer_count(), 170U);
  EXPECT_LE(measured_error(filter, 100'000), 0.01);
}

TEST(BloomAccuracy, AFullFilterKeepsItsRateInATenthMoreThanTheTextbookBits) {
  constexpr uint64_t kItems = 200'000;
  for (const double error : {0.01, 0.001, 0.0001}) {
    for (const uint32_t expansion : {0U, 2U}) {
      SCOPED_TRACE(fmt::format("error {}, expansion {}", error, expansion));
      BloomFilter filter =
          make_filter({.capacity = kItems, .error = error, .expansion = expansion});
      add_numbers(filter, 0, kItems);
      EXPECT_EQ(count_found(filter, 0, kItems), kItems);
      const double measured = measured_error(filter, static_cast<uint64_t>(1500 / error));
      EXPECT_LE(measured, error);
      EXPECT_NEAR(measured / filter.estimated_error(), 1, 0.12);
      // A filter that may grow has half of its rate for its first layer.
      const double textbook = -std::log2(expansion == 0 ? error : error / 2) / std::numbers::ln2;
      EXPECT_LE(bits_per_item(filter, kItems), 1.1 * textbook);
    }
  }
}

TEST(BloomAccuracy, EachSmallFilterKeepsItsRateWithAnyShardCount) {
  for (const double error : {0.25, 0.02, 0.002}) {
    for (const uint64_t capacity : {1U, 35U, 80U, 500U, 3000U}) {
      for (uint64_t seed = 0; seed < 12; ++seed) {
        const auto shards = static_cast<uint32_t>(seed % 3 * 20);
        BloomFilter filter = make_filter({capacity, error, 0, shards, seed});
        add_numbers(filter, 0, 2 * capacity);
        ASSERT_EQ(filter.items(), capacity);
        EXPECT_LE(measured_error(filter, static_cast<uint64_t>(500 / error)), error)
            << "capacity " << capacity << ", seed " << seed;
      }
    }
  }
}

TEST(BloomAccuracy, ADefaultFilterKeepsItsRateAsItGrows) {
  BloomFilter filter = make_filter({});
  uint64_t added = 0;
  // 819,100 fills thirteen layers to the brim.
  for (const uint64_t items : {100U, 700U, 25'500U, 819'100U, 1'000'000U}) {
    add_numbers(filter, added, items);
    added = items;
    EXPECT_EQ(count_found(filter, 0, items), items);
    EXPECT_LE(measured_error(filter, 200'000), 0.01) << items;
  }
  EXPECT_LE(bits_per_item(filter, added), 0.8 * 46);
}

TEST(BloomAccuracy, AllLayersTogetherStayWithinTheRate) {
  for (const double error : {0.25, 0.01, 1e-7}) {
    const FilterParams params{.capacity = 1'000'000, .error = error};
    double total = 0;
    for (uint64_t index = 0; index < BloomFilter::kMaxLayers; ++index) {
      total += bloom_layer_error(plan_bloom_layer(params, index, params.capacity), params.capacity);
    }
    EXPECT_LE(total, error);
    EXPECT_GE(total, 0.7 * error);
  }
}

// A position cut to 32 bits would crowd the items into a part of the filter.
TEST(BloomAccuracy, AFilterOfMoreThanFourBillionBitsUsesAllOfThem) {
  constexpr uint64_t kItems = 2'000'000;
  BloomFilter filter = make_filter({.capacity = 200'000'000, .error = 1e-6, .expansion = 0});
  const BloomLayer layer = filter.layer(0);
  ASSERT_GT(layer.shape.bytes() * 8, uint64_t{1} << 32U);
  add_numbers(filter, 0, kItems);
  EXPECT_EQ(count_found(filter, 0, kItems), kItems);
  EXPECT_EQ(measured_error(filter, kItems), 0);
  const std::span<const uint64_t> words(layer.words, layer.shape.bytes() / 8);
  const auto used = [](auto part) {
    return static_cast<double>(std::ranges::count_if(part, [](uint64_t w) { return w != 0; }));
  };
  EXPECT_NEAR(used(words.last(1'000'000)) / used(words.first(1'000'000)), 1, 0.05);
}

Result<BloomFilter> merge(const BloomFilter& first, const BloomFilter& second) {
  return BloomFilter::merge(std::array{&first, &second});
}

BloomFilter bloom_of(const FilterParams& params, uint64_t first, uint64_t end) {
  BloomFilter filter = make_filter(params);
  add_numbers(filter, first, end);
  return filter;
}

TEST(BloomMerge, AUnionHoldsEverythingAndKeepsItsRateAsItGoesOnGrowing) {
  int merged_count = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    std::mt19937_64 random(seed);
    const auto params = [&] {
      return FilterParams{random() % 3 == 0 ? 500U : 4000U, random() % 3 == 0 ? 0.002 : 0.02};
    };
    BloomFilter all = bloom_of({4000, 0.02}, 0, 0);
    uint64_t end = 0;
    for (int step = 0; step < 5; ++step) {
      const uint64_t last = end + (random() % std::array{500U, 3000U, 20'000U}.at(random() % 3));
      auto merged = merge(all, bloom_of(params(), end - (random() % (end + 1) / 4), last));
      if (!merged) continue;
      all = std::move(*merged);
      end = last;
      ++merged_count;
    }
    add_numbers(all, end, end + 30'000);
    ASSERT_EQ(count_found(all, 0, end + 30'000), end + 30'000) << seed;
    ASSERT_LE(measured_error(all, 50'000), 0.02) << seed;
  }
  EXPECT_GT(merged_count, 150);
}

TEST(BloomMerge, ManySmallMergesCannotOverfillALayer) {
  for (const uint32_t expansion : {0U, 2U}) {
    const FilterParams params{10'000, 0.01, expansion};
    BloomFilter all = bloom_of(params, 0, 0);
    uint64_t end = 0;
    for (; end < 40'000; end += 100) {
      auto merged = merge(all, bloom_of(params, end, end + 100));
      if (!merged) break;
      all = std::move(*merged);
    }
    EXPECT_GE(end, 10'000U);
    EXPECT_NEAR(static_cast<double>(all.items()), static_cast<double>(end), 400);
    EXPECT_LE(measured_error(all, 200'000), 0.01);
  }
}

TEST(BloomMerge, EqualFiltersJoinInOneLayerUpToTheirCapacity) {
  const FilterParams params{.capacity = 50'000, .expansion = 0};
  const auto overlapping = merge(bloom_of(params, 0, 40'000), bloom_of(params, 10'000, 50'000));
  ASSERT_TRUE(overlapping);
  EXPECT_NEAR(static_cast<double>(overlapping->items()), 50'000, 500);
  EXPECT_EQ(merge(*overlapping, bloom_of(params, 0, 40'000))->items(), overlapping->items());
  EXPECT_THAT(merge(*overlapping, bloom_of(params, 50'000, 52'000)).error().message,
              HasSubstr("up to its capacity"));
  EXPECT_THAT(
      merge(bloom_of({20'000}, 0, 20'000), bloom_of({20'000}, 20'000, 40'000)).error().message,
      HasSubstr("error rate of 0.01"));
  EXPECT_THAT(merge(bloom_of({}, 0, 1), bloom_of({.seed = 1}, 0, 1)).error().message,
              HasSubstr("seeds"));
  EXPECT_TRUE(merge(bloom_of({}, 0, 5000), bloom_of({}, 5000, 10'000)));
}

}  // namespace
}  // namespace winnow
