// The sorted set and the versioned map against std::map.
#include "winnow/sorted_set.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "support/random.h"
#include "winnow/versioned_map.h"

namespace winnow {
namespace {

using test::Random;
constexpr int64_t kNoDeadline = Member::kNoDeadline;

enum class Scores : uint8_t { kScattered, kAscending, kDescending, kEqual, kExtreme, kTimestamps };

double score_of(Scores scores, uint64_t step, Random& random) {
  const auto number = static_cast<double>(step);
  const double extreme = random.pick({-HUGE_VAL, -DBL_MAX, -1.0, -DBL_TRUE_MIN, -0.0, 0.0,
                                      DBL_TRUE_MIN, 1.0, 1 + DBL_EPSILON, DBL_MAX, HUGE_VAL});
  return std::array{random.share(), number,
                    -number,        7.0,
                    extreme,        1.8e12 + (number * number * number)}[static_cast<size_t>(
      scores)];
}

// Of each length around the limits of a record, alike in their first bytes, and with zero bytes.
std::string name_of(uint64_t number) {
  constexpr auto kLengths = std::to_array<size_t>({0, 0, 0, 5, 7, 14, 15, 16, 123, 124, 300});
  std::string name(kLengths[number % kLengths.size()], number % 3 == 0 ? '\0' : '\xff');
  return number == 0 ? name : name + std::to_string(number / 2) + std::string(number % 2, '\0');
}

class Model {
 public:
  using Row = std::tuple<double, std::string, int64_t>;

  bool put(const std::string& name, double score, int64_t deadline) {
    const bool is_new = !erase(name);
    by_name_[name] = *rows_.emplace(score, name, deadline).first;
    return is_new;
  }
  bool erase(const std::string& name) {
    const auto held = by_name_.extract(name);
    return held && rows_.erase(held.mapped()) == 1;
  }
  std::vector<Row> rows() const { return {rows_.begin(), rows_.end()}; }
  size_t size() const { return rows_.size(); }

 private:
  std::map<std::string, Row> by_name_;
  std::set<Row> rows_;
};

std::vector<Model::Row> rows_of(const SortedSet& set) {
  std::vector<Member> members(set.size());
  set.read(0, members);
  std::vector<Model::Row> rows;
  rows.reserve(members.size());
  for (const Member& member : members)
    rows.emplace_back(member.score, member.name, member.deadline);
  return rows;
}

void expect_same_answers(const SortedSet& set, const Model& model, Random& random) {
  const std::vector rows = model.rows();
  ASSERT_EQ(rows_of(set), rows);
  if (rows.empty()) return;
  const size_t rank = random.below(rows.size());
  const auto& [score, name, deadline] = rows[rank];
  std::optional<Member> found;
  size_t found_rank = 0;
  set.find(std::array{SortedSet::Name(name)}, &found, &found_rank);
  ASSERT_EQ(std::tuple(found.value().score, found->deadline, found_rank),
            std::tuple(score, deadline, rank));
  ASSERT_EQ(set.count_below(*found, true), rank + 1);
  const auto same_score =
      std::ranges::equal_range(rows, score, {}, [](const auto& row) { return std::get<0>(row); });
  ASSERT_EQ(set.count_below(score, false), same_score.begin() - rows.begin());
  ASSERT_EQ(set.count_below(score, true), same_score.end() - rows.begin());
  ASSERT_TRUE(same_score.size() != rows.size() ||
              set.count_below(std::string_view(name), false) == rank);
}

void erase_some(SortedSet& set, Model& model, Random& random) {
  const std::vector rows = model.rows();
  if (random.below(2) == 0) {
    const size_t first = random.below(rows.size() + 1);
    const size_t end =
        std::min(rows.size(), first + random.below(random.pick<uint64_t>({3, 3, 90, 600})));
    for (size_t rank = first; rank < end; ++rank) model.erase(std::get<1>(rows[rank]));
    return set.erase(first, end);
  }
  const auto time = static_cast<int64_t>(random.below(100));
  for (const auto& [score, name, deadline] : rows) {
    if (deadline < time) model.erase(name);
  }
  ASSERT_EQ(set.count_due(time), rows.size() - model.size());
  while (set.erase_due(time, 1 + random.below(40)) != 0) ASSERT_TRUE(set.validate());
  ASSERT_GE(set.first_deadline(), time);
}

void take_step(SortedSet& set, Model& model, double score, bool grows, Random& random) {
  const std::string name = name_of(random.below(700));
  const int64_t deadline =
      random.below(3) == 0 ? static_cast<int64_t>(random.below(2000)) : kNoDeadline;
  if (random.below(grows ? 100 : 6) == 0) {
    erase_some(set, model, random);
  } else if (random.below(8) < (grows ? 7U : 1U)) {
    ASSERT_EQ(set.put({name}, score, deadline), model.put(name, score, deadline));
  } else {
    ASSERT_EQ(set.erase({name}), model.erase(name));
  }
  const Status valid = set.validate();
  ASSERT_TRUE(valid) << valid.error().message;
  ASSERT_EQ(set.size(), model.size());
}

TEST(SortedSet, MatchesAMapAsItGrowsAndShrinksWithAnyScores) {
  for (uint64_t seed = 0; seed < 12 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    SortedSet set({seed < 6 ? 0.25 : 1.0 / 32, seed});
    Model model;
    expect_same_answers(set, model, random);
    for (uint64_t step = 0; step < 1500 && !HasFailure(); ++step) {
      take_step(set, model, score_of(static_cast<Scores>(seed % 6), step, random), step < 1000,
                random);
      if (step % 16 == 0 || model.size() < 20) expect_same_answers(set, model, random);
    }
    set.erase(0, SIZE_MAX);
    EXPECT_EQ(set.memory_bytes(), 0U);
  }
}

TEST(SortedSet, ACopyGoesOnByItselfAndSoDoesASetThatWasReserved) {
  for (uint64_t seed = 0; seed < 12 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    auto set = std::make_unique<SortedSet>(SkipListParams{0.25, seed});
    set->reserve(std::array<size_t, 4>{1, 17, 900, 5000}[seed % 4], 9000);
    Model model;
    for (uint64_t step = 0; step < 600 && !HasFailure(); ++step) {
      take_step(*set, model, score_of(static_cast<Scores>(seed % 6), step, random), true, random);
      if (step % 50 != 49) continue;
      auto copy = std::make_unique<SortedSet>();
      copy->copy_from(*set);
      set = std::move(copy);
      expect_same_answers(*set, model, random);
    }
    set->erase(0, SIZE_MAX);
    EXPECT_EQ(set->memory_bytes(), 0U);
  }
}

// The members of a batch are close, so that its own changes make many of its hints wrong.
TEST(SortedSet, ALargeOneTakesBatchesWhoseHintsGoStale) {
  for (const Scores scores :
       {Scores::kScattered, Scores::kAscending, Scores::kEqual, Scores::kExtreme}) {
    Random random(static_cast<uint64_t>(scores));
    SortedSet set;
    Model model;
    for (uint64_t batch = 0; batch < 1500; ++batch) {
      std::vector<std::string> texts;
      std::vector<double> new_scores;
      const uint64_t first = random.below(30'000);
      for (size_t i = 0; i < SortedSet::kMaxBatch; ++i) {
        texts.push_back(name_of(first + random.below(40)));
        new_scores.push_back(random.below(4) == 0 ? NAN : score_of(scores, batch, random));
      }
      const std::vector<SortedSet::Name> names(texts.begin(), texts.end());
      const auto hints = set.prefetch(names, new_scores);
      for (size_t i = 0; i < names.size(); ++i) {
        const bool erases = std::isnan(new_scores[i]);
        ASSERT_EQ(erases ? set.erase(names[i], hints[i])
                         : set.put(names[i], new_scores[i], kNoDeadline, hints[i]),
                  erases ? model.erase(texts[i]) : model.put(texts[i], new_scores[i], kNoDeadline));
      }
    }
    ASSERT_GT(set.size(), 12'000U);
    ASSERT_TRUE(set.validate());
    expect_same_answers(set, model, random);
  }
}

TEST(SortedSet, ItsMemoryFollowsItsMembersUpAndDown) {
  Random random(1);
  SortedSet set;
  const auto name = [](uint64_t number) { return "user:" + std::to_string(1'000'000 + number); };
  for (uint64_t i = 0; i < 100'000; ++i) {
    set.put({name(i)}, random.share(), i % 50 == 0 && i > 1000 ? 5 : kNoDeadline);
    ASSERT_TRUE(set.size() != 1000 || set.memory_bytes() < 39'700) << set.memory_bytes();
  }
  EXPECT_LT(set.memory_bytes(), 45 * set.size());
  for (const size_t left : {10'000U, 100U}) {
    set.erase(left, SIZE_MAX);
    EXPECT_TRUE(set.validate());
    EXPECT_LT(set.memory_bytes(), 20'000 + (170 * left));
  }
}

TEST(SortedSet, AScanGivesWhatStaysOnceWhileTheIndexGrowsAndShrinks) {
  SortedSet set;
  std::multiset<std::string> staying;
  for (int i = 0; i < 3000; ++i) set.put({*staying.insert("s" + std::to_string(i))}, 0);
  std::multiset<std::string> seen;
  constexpr uint32_t kSteps = 256;
  for (uint32_t step = 0; step < kSteps; ++step) {
    set.scan(step << 24U, (step << 24U) | 0xffffffU, [&](const Member& member) {
      if (member.score == 0) seen.emplace(member.name);
    });
    for (uint32_t i = 0; i < 300 && step % 128 < 100; ++i)
      set.put({std::to_string((300 * step) + i)}, 1);
    if (step % 128 >= 100) set.erase(3000, 4100);
  }
  EXPECT_EQ(seen, staying);
}

TEST(SortedSet, ValidateNamesWhatIsBroken) {
  SortedSet set;
  for (int i = 100; i < 600; ++i) set.put({std::to_string(i)}, i < 300 ? 0 : i, 9);
  const auto complaint_with = [&](std::string_view name, ptrdiff_t offset) {
    char& byte = const_cast<char*>(set.find(name)->name.data())[offset];
    byte ^= 0x40;
    const Status valid = set.validate();
    const bool is_local =
        static_cast<bool>(set.validate(0, 1)) || static_cast<bool>(set.validate(499, 500));
    byte ^= 0x40;
    return valid || !is_local ? "" : valid.error().message;
  };
  EXPECT_EQ(complaint_with("150", 0), "the keys are out of order");
  EXPECT_EQ(complaint_with("450", 0), "a member cannot be found by its name");
  EXPECT_EQ(complaint_with("450", -3), "a member's place does not match its score");
  EXPECT_EQ(complaint_with("450", 3), "a member's deadline is not listed");
  EXPECT_TRUE(set.validate());
}

using Rows = std::map<std::pair<std::string, uint64_t>, std::optional<std::string>>;

void expect_same_row(const VersionedMap& map, const Rows& model, const std::string& field,
                     uint64_t version) {
  const auto after = model.upper_bound({field, version});
  ASSERT_EQ(map.count_below(field, version, true), std::distance(model.begin(), after));
  std::optional<VersionedMap::Row> batched;
  map.find(std::array{VersionedMap::Row{field, version}}, &batched);
  for (const auto& row : {map.find(field, version), batched}) {
    ASSERT_EQ(row.has_value(), after != model.begin() && std::prev(after)->first.first == field);
    ASSERT_TRUE(!row || (row->version == std::prev(after)->first.second &&
                         row->value == std::prev(after)->second));
  }
}

TEST(VersionedMap, MatchesAMapOfFieldsAndVersions) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    Random random(seed);
    VersionedMap map({0.25, seed});
    Rows model;
    for (uint64_t step = 0; step < 1200 && !HasFailure(); ++step) {
      const std::string field = name_of(random.below(seed == 0 ? 1 : 60));
      const uint64_t version =
          std::array{step, random.below(9), 5000 - step, UINT64_MAX - random.below(3)}[seed];
      const auto value =
          random.below(4) == 0 ? std::nullopt : std::optional(name_of(random.below(20)));
      if (random.below(4) == 0) {
        ASSERT_EQ(map.erase(field, version), model.erase({field, version}) == 1);
      } else {
        ASSERT_TRUE(map.put({field, version, model[{field, version}] = value}));
      }
      ASSERT_TRUE(map.validate());
      expect_same_row(map, model, name_of(random.below(60)), version - random.below(3));
    }
    while (map.size() != 0) map.erase(map.at(0).field, map.at(0).version);
    EXPECT_EQ(map.memory_bytes(), 0U);
  }
}

}  // namespace
}  // namespace winnow
