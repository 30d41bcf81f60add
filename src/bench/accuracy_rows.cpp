#include <stdexcept>
#include <utility>

#include "bench/rows.h"

namespace winnow::bench {
namespace {

struct AccuracyCase {
  std::string name;
  // 0 grows a default filter.
  uint64_t capacity;
  double error;
  bool is_nonscaling;
  uint64_t items;
  // The most bits, as a multiple of the peer's; 0 if the row has no such goal.
  double max_size_ratio;
  Kind kind = Kind::kBloom;
  // In place of that ratio.
  double max_bits = 0;
};

struct Accuracy {
  double error_rate;
  double bits_per_item;

  Figures figures() const { return {{"error_rate", error_rate}, {"bits_per_item", bits_per_item}}; }
};

Accuracy measure(const Target& target, const AccuracyCase& test, const Plan& plan) {
  using Action = Operation::Action;
  const Dataset dataset{.kind = test.kind};
  const std::string key = key_name(dataset, 0);
  const uint64_t items = plan.scaled(test.items);
  // About 2,000 false positives are expected, which gives the rate within a few percent.
  const uint64_t probes =
      plan.scaled(std::max(test.items, static_cast<uint64_t>(2000 / test.error)));
  remove_dataset(target, dataset);
  if (test.capacity != 0 && test.kind == Kind::kCuckoo) {
    target.call({"CF.RESERVE", key, fmt::to_string(plan.scaled(test.capacity))});
  } else if (test.capacity != 0) {
    target.call({"BF.RESERVE", key, fmt::to_string(test.error),
                 fmt::to_string(plan.scaled(test.capacity)), "EXPANSION",
                 test.is_nonscaling ? "0" : "2"});
  }
  sweep_items(target, dataset, Action::kAdd, 0, items);
  if (sweep_items(target, dataset, Action::kQuery, 0, items) != items) {
    throw std::runtime_error(
        fmt::format("{} gave a false negative in {}", target.address(), test.name));
  }
  const auto false_positives =
      static_cast<double>(sweep_items(target, dataset, Action::kQuery, items, probes));
  const double bytes = target.integer({"MEMORY", "USAGE", key});
  remove_dataset(target, dataset);
  return {false_positives / static_cast<double>(probes), bytes * 8 / static_cast<double>(items)};
}

Row run_case(const AccuracyCase& test, const Plan& plan) {
  const std::vector<Target> targets = plan.targets_with("BF.MADD");
  const Accuracy ours = measure(targets[0], test, plan);
  Row row{.name = test.name,
          .figures = ours.figures(),
          .goal = fmt::format("error at most {}", test.error),
          .meets_goal = ours.error_rate <= test.error};
  if (test.max_bits != 0) {
    row.goal += fmt::format(", at most {} bits", test.max_bits);
    row.meets_goal &= ours.bits_per_item <= test.max_bits;
  }
  // RedisBloom's default cuckoo filter refuses items after 32 layers.
  constexpr uint64_t kMaxGrownPeerCuckoo = 30'000;
  if (targets.size() == 1 ||
      (test.kind == Kind::kCuckoo && test.capacity == 0 && test.items > kMaxGrownPeerCuckoo))
    return row;
  const Accuracy theirs = measure(targets[1], test, plan);
  const double ratio = ours.bits_per_item / theirs.bits_per_item;
  row.peer_address = targets[1].address();
  row.peer_figures = theirs.figures();
  row.ratio = ratio;
  if (test.max_size_ratio == 0) return row;
  row.goal += fmt::format(", at most {}x the bits", test.max_size_ratio);
  row.meets_goal &= ratio <= test.max_size_ratio;
  return row;
}

double bytes_per_tiny_filter(const Target& target, uint64_t filters) {
  const Dataset dataset{.keys = filters, .preloaded = filters};
  const double before = target.info_field("used_memory");
  create_dataset(target, dataset);
  const double bytes = target.info_field("used_memory") - before;
  remove_dataset(target, dataset);
  return bytes / static_cast<double>(filters);
}

Row run_tiny_filters(std::string name, const Plan& plan) {
  const uint64_t filters = plan.scaled(100'000);
  const std::vector<Target> targets = plan.targets_with("BF.MADD");
  const double ours = bytes_per_tiny_filter(targets[0], filters);
  if (targets.size() == 1) return {std::move(name), {{"bytes_per_filter", ours}}};
  const double theirs = bytes_per_tiny_filter(targets[1], filters);
  return {std::move(name),      {{"bytes_per_filter", ours}},
          targets[1].address(), {{"bytes_per_filter", theirs}},
          ours / theirs,        "no more bytes",
          ours <= theirs};
}

}  // namespace

void run_accuracy_rows(const Plan& plan, Report& report) {
  constexpr uint64_t kMillion = 1'000'000;
  std::vector<AccuracyCase> cases;
  for (const double error : {0.01, 0.001, 0.0001}) {
    cases.push_back({fmt::format("accuracy-{}", error), kMillion, error, false, kMillion, 1.1});
    cases.push_back(
        {fmt::format("accuracy-{}-nonscaling", error), kMillion, error, true, kMillion, 1.1});
  }
  cases.push_back({"accuracy-grown-1m", 0, 0.01, false, kMillion, 0.8});
  cases.push_back({"accuracy-grown-5m", 0, 0.01, false, 5 * kMillion, 0.8});
  cases.push_back({"accuracy-cuckoo", kMillion, 0.01, false, kMillion, 0, Kind::kCuckoo, 13});
  cases.push_back({"accuracy-cuckoo-grown-30k", 0, 0.01, false, 30'000, 0, Kind::kCuckoo});
  cases.push_back({"accuracy-cuckoo-grown-10m", 0, 0.01, false, 10 * kMillion, 0, Kind::kCuckoo});
  for (const AccuracyCase& test : cases) {
    if (plan.wants(test.name)) report.add(run_case(test, plan));
  }
  if (const std::string name = "memory-tiny-filters"; plan.wants(name))
    report.add(run_tiny_filters(name, plan));
}

}  // namespace winnow::bench
