// The skip list beside std::set, in process, on random integers.
#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <set>
#include <stdexcept>

#include "base/clock.h"
#include "bench/rows.h"
#include "winnow/skip_list.h"

namespace winnow::bench {
namespace {

constexpr size_t kScanned = 1000;
using Keys = std::vector<uint64_t>;

// Each gives a sum of keys. Both structures must give the same.
struct WithSkipList {
  SkipList<uint64_t> list;

  uint64_t insert(uint64_t key) { return list.insert(key) ? key : 0; }
  uint64_t find(uint64_t key) const { return *list.find(key); }
  uint64_t scan(uint64_t key) const {
    const size_t first = list.rank_of(key);
    uint64_t sum = 0;
    list.for_each_run(first, first + kScanned,
                      [&](auto run) { sum += std::reduce(run.begin(), run.end()); });
    return sum;
  }
  size_t bytes() const { return list.pool().memory_bytes(); }
};

struct WithSet {
  std::set<uint64_t> set;

  uint64_t insert(uint64_t key) { return set.insert(key).second ? key : 0; }
  uint64_t find(uint64_t key) const { return *set.find(key); }
  uint64_t scan(uint64_t key) const {
    uint64_t sum = 0;
    auto at = set.find(key);
    for (size_t left = kScanned; left != 0 && at != set.end(); --left) sum += *at++;
    return sum;
  }
  // A node has three links and a colour.
  size_t bytes() const { return set.size() * ((4 * sizeof(void*)) + sizeof(uint64_t)); }
};

struct Goal {
  const char* figure;
  double ratio;
};
constexpr auto kGoals =
    std::to_array<Goal>({{"insert", 2}, {"find", 1.5}, {"scan", 5}, {"memory", 1}});

struct Round {
  // In the order of kGoals.
  std::array<double, kGoals.size()> costs{};
  uint64_t sum = 0;
};

template <class Structure>
Round run_round(const Keys& keys, const Keys& asked) {
  Structure structure;
  Round round;
  const auto time = [&](std::span<const uint64_t> some, auto use) {
    const int64_t start = steady_nanos();
    for (const uint64_t key : some) round.sum += use(key);
    return static_cast<double>(steady_nanos() - start) / static_cast<double>(some.size());
  };
  round.costs = {time(keys, [&](uint64_t key) { return structure.insert(key); }),
                 time(asked, [&](uint64_t key) { return structure.find(key); }),
                 time(std::span(asked).first(1 + (asked.size() / 200)),
                      [&](uint64_t key) { return structure.scan(key); }),
                 static_cast<double>(structure.bytes()) / static_cast<double>(keys.size())};
  return round;
}

std::string name_of(const Goal& goal) { return fmt::format("skip-list-{}", goal.figure); }

}  // namespace

void run_skip_list_rows(const Plan& plan, Report& report) {
  std::vector<size_t> wanted;
  for (size_t row = 0; row < kGoals.size(); ++row) {
    if (plan.wants(name_of(kGoals[row]))) wanted.push_back(row);
  }
  if (wanted.empty()) return;
  std::array<std::vector<double>, kGoals.size()> ours;
  std::array<std::vector<double>, kGoals.size()> theirs;
  for (uint64_t seed = 0; seed < plan.rounds; ++seed) {
    std::mt19937_64 engine(seed);
    Keys keys(plan.scaled(10'000'000));
    std::ranges::generate(keys, std::ref(engine));
    Keys asked(2 + (keys.size() / 10));
    std::ranges::generate(asked, [&] { return keys[engine() % keys.size()]; });
    const Round list = run_round<WithSkipList>(keys, asked);
    const Round set = run_round<WithSet>(keys, asked);
    if (list.sum != set.sum) throw std::runtime_error("the skip list and std::set disagree");
    for (const size_t row : wanted) {
      ours[row].push_back(list.costs[row]);
      theirs[row].push_back(set.costs[row]);
    }
  }
  for (const size_t row : wanted) {
    const char* unit = row + 1 == kGoals.size() ? "bytes_per_key" : "ns_per_call";
    const double ratio = median(theirs[row]) / median(ours[row]);
    report.add({name_of(kGoals[row]),
                {{unit, median(ours[row])}},
                "std::set",
                {{unit, median(theirs[row])}},
                ratio,
                fmt::format("{}x", kGoals[row].ratio),
                ratio >= kGoals[row].ratio});
  }
}

}  // namespace winnow::bench
