// The skip list against std::set, and the pool of its nodes.
#include "winnow/skip_list.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "support/random.h"

namespace winnow {
namespace {

using test::Random;
using List = SkipList<int64_t>;

std::vector<int64_t> keys_of(const List& list, size_t first = 0, size_t end = SIZE_MAX) {
  std::vector<int64_t> keys;
  list.for_each_run(first, end, [&](auto run) { keys.insert(keys.end(), run.begin(), run.end()); });
  return keys;
}

std::vector<uint64_t> keys_by_level(const List& list) {
  SkipListCensus census;
  list.add_to(census);
  return census.keys_by_level;
}

void expect_same_answers(const List& list, const std::set<int64_t>& model, int64_t probe,
                         Random& random) {
  const std::vector all(model.begin(), model.end());
  ASSERT_EQ(keys_of(list), all);
  ASSERT_EQ(list.rank_of(probe), std::ranges::lower_bound(all, probe) - all.begin());
  const size_t first = random.below(all.size() + 1);
  const size_t end = first + random.below(all.size() + 1 - first);
  const std::vector some(all.data() + first, all.data() + end);
  ASSERT_EQ(keys_of(list, first, end), some);
  ASSERT_TRUE(first == all.size() || list.at(first) == all[first]);
  std::vector<int64_t> reversed;
  list.for_each_run_reversed(
      first, end, [&](auto run) { reversed.insert(reversed.end(), run.rbegin(), run.rend()); });
  std::ranges::reverse(reversed);
  ASSERT_EQ(reversed, some);
}

// The key of one step: scattered, ascending, descending, or among the extremes.
int64_t key_of(uint64_t order, int64_t step, Random& random) {
  const auto near = static_cast<int64_t>(random.below(1000));
  return std::array{near, step, -step, random.pick({INT64_MIN + near, INT64_MAX - near})}[order];
}

void change(List& list, std::set<int64_t>& model, int64_t key, bool inserts) {
  ASSERT_EQ(inserts ? list.insert(key) : list.erase(key),
            inserts ? model.insert(key).second : model.erase(key) == 1);
  ASSERT_EQ(list.find(key) != nullptr, inserts);
  ASSERT_EQ(list.size(), model.size());
  const Status valid = list.validate();
  ASSERT_TRUE(valid) << valid.error().message;
}

TEST(SkipList, MatchesASetAsItGrowsAndShrinksInAnyOrder) {
  for (uint64_t seed = 0; seed < 24 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    List list({std::array{0.0, 0.004, 1.0 / 32, 0.5}[seed % 4], seed});
    std::set<int64_t> model;
    const uint64_t order = seed / 4 % 4;
    for (int64_t step = 0; step < 1500; ++step) {
      const bool inserts = random.below(5) != 0;
      change(list, model, key_of(order, inserts ? step : step / 2, random), inserts);
      if (step % 16 == 0 || step < 9)
        expect_same_answers(list, model, key_of(order, step / 2, random), random);
    }
    while (!model.empty()) {
      const int64_t key =
          list.at(std::array<size_t, 3>{0, model.size() - 1, random.below(model.size())}[seed % 3]);
      change(list, model, key, false);
      if (model.size() % 16 <= 1) expect_same_answers(list, model, key, random);
      ASSERT_TRUE(model.size() > 32 || keys_by_level(list).size() <= 1);
    }
    EXPECT_EQ(list.pool().memory_bytes(), 0U);
  }
}

TEST(SkipList, LosesAnyRangeOfRanks) {
  for (uint64_t seed = 0; seed < 8 && !HasFailure(); ++seed) {
    Random random(seed);
    List list({std::array{0.0, 0.004, 1.0 / 32, 0.5}[seed % 4], seed});
    std::vector<int64_t> model(5000);
    std::ranges::iota(model, 0);
    for (const int64_t key : model) list.insert(key);
    while (!model.empty()) {
      const auto first = random.pick<size_t>({0, random.below(model.size())});
      const size_t end = std::min(model.size(), first + random.below(random.pick({3U, 700U})));
      list.erase_ranks(first, end);
      model.erase(model.begin() + static_cast<ptrdiff_t>(first),
                  model.begin() + static_cast<ptrdiff_t>(end));
      ASSERT_TRUE(list.validate());
      ASSERT_EQ(keys_of(list), model);
    }
    EXPECT_EQ(list.pool().memory_bytes(), 0U);
  }
}

TEST(SkipList, LevelsFollowTheProbabilityAndTheSeedButNotTheKeys) {
  const auto levels = [](uint64_t seed, uint64_t order) {
    List list({0.25, seed});
    for (uint64_t i = 0; i < 100'000; ++i) list.insert(static_cast<int64_t>(i * order));
    EXPECT_TRUE(list.validate());
    return keys_by_level(list);
  };
  const std::vector ascending = levels(1, 1);
  EXPECT_NEAR(static_cast<double>(ascending[1]), 25'000, 600);
  EXPECT_NEAR(static_cast<double>(ascending[3]), 1562, 150);
  EXPECT_LE(ascending.size(), 8U);
  EXPECT_EQ(levels(1, 0x9e3779b97f4a7c15)[1], ascending[1]);
  EXPECT_NE(levels(2, 1)[1], ascending[1]);
}

TEST(SkipList, AKeyMayRiseFromEitherEndOfAFullNode) {
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    List list({0.004, seed * 0x9e3779b97f4a7c15});
    for (int64_t key = 0; key < 256; ++key) list.insert(seed % 2 == 0 ? key : -key);
    ASSERT_TRUE(list.validate()) << seed;
  }
}

// A run starts with a key that rose.
TEST(SkipList, ErasingEveryKeyThatRoseLeavesNoLongNode) {
  List list;
  for (int64_t key = 0; key < 100'000; ++key) list.insert(key);
  for (int round = 0; round < 20; ++round) {
    std::vector<int64_t> risen;
    list.for_each_run(0, list.size(), [&](auto run) {
      ASSERT_LE(run.size(), 255U);
      risen.push_back(run.front());
    });
    for (const int64_t key : risen) ASSERT_TRUE(list.erase(key));
    ASSERT_TRUE(list.validate());
  }
}

TEST(SkipList, TakesLittleMemoryAndGivesItBack) {
  Random random(1);
  List list;
  std::vector<int64_t> keys(400'000);
  for (int64_t& key : keys) list.insert(key = random.any());
  EXPECT_LE(list.pool().memory_bytes(), 12 * list.size());
  for (size_t i = 0; list.size() > 4000; ++i) list.erase(keys[i]);
  EXPECT_TRUE(list.validate());
  EXPECT_LE(list.pool().memory_bytes(), 50 * list.size());
  const List moved = std::move(list);
  EXPECT_NE(moved.find(keys.back()), nullptr);
}

// A key may stand for text that lives elsewhere, and is freed once the key is erased.
TEST(SkipList, ComparesOnlyKeysThatItHoldsAndTakesAnyProbe) {
  struct ByName {
    const std::vector<std::string>* names;

    std::string_view name(uint32_t key) const {
      EXPECT_FALSE((*names)[key].empty());
      return (*names)[key];
    }
    bool operator()(uint32_t a, uint32_t b) const { return name(a) < name(b); }
    bool operator()(uint32_t a, std::string_view b) const { return name(a) < b; }
    bool operator()(std::string_view a, uint32_t b) const { return a < name(b); }
  };
  std::vector<std::string> names;
  SkipList<uint32_t, ByName> list({0.25}, {&names});
  for (uint32_t key = 0; key < 3000; ++key) {
    names.push_back(std::to_string(key * 7919 % 3000));
    ASSERT_TRUE(list.insert(key));
    if (key % 2 == 0) continue;
    ASSERT_EQ(*list.find(std::string_view(names[key / 2])), key / 2);
    ASSERT_TRUE(list.erase(std::string_view(names[key / 2])));
    names[key / 2].clear();
  }
  EXPECT_TRUE(list.validate());
  names[list.at(700)] = "~";
  EXPECT_EQ(list.validate().error().message, "the keys are out of order");
}

TEST(NodePool, NodesOfAnySizeDoNotOverlapAndAllMemoryReturns) {
  Random random(1);
  NodePool pool;
  std::vector<std::pair<PoolNode*, char>> nodes;
  const auto body = [](PoolNode* node) {
    return std::span(reinterpret_cast<char*>(node), node->bytes()).subspan(sizeof *node);
  };
  for (int step = 0; step < 30'000 || !nodes.empty(); ++step) {
    if (step < 30'000 && (nodes.empty() || random.below(5) < 3)) {
      const size_t bytes = 16 + random.below(random.pick<uint64_t>({200, 200, 3000, 10'000}));
      const auto& [node, mark] = nodes.emplace_back(pool.allocate(bytes), static_cast<char>(step));
      ASSERT_GE(node->bytes(), bytes);
      std::ranges::fill(body(node), mark);
      continue;
    }
    std::swap(nodes[random.below(nodes.size())], nodes.back());
    const auto [node, mark] = nodes.back();
    ASSERT_EQ(std::ranges::count(body(node), mark), body(node).size());
    pool.release(node);
    nodes.pop_back();
  }
  EXPECT_EQ(pool.memory_bytes(), 0U);
}

}  // namespace
}  // namespace winnow
