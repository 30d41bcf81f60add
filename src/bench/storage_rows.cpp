#include <atomic>
#include <chrono>
#include <future>
#include <iostream>
#include <thread>

#include "base/clock.h"
#include "bench/rows.h"

namespace winnow::bench {
namespace {

constexpr std::chrono::milliseconds kPollInterval{20};

void wait_while_saving(const Target& target, const std::function<void()>& meanwhile = [] {}) {
  while (target.info_field("rdb_bgsave_in_progress") != 0) {
    meanwhile();
    std::this_thread::sleep_for(kPollInterval);
  }
}

// A snapshot cuts the log, so a round that meets one counts for nothing, and the largest is right.
Figures log_size(const Target& target, const Dataset& dataset, uint64_t items) {
  constexpr uint64_t kRounds = 3;
  create_dataset(target, dataset);
  double bytes = 0;
  for (uint64_t round = 0; round < kRounds; ++round) {
    const double before = target.info_field("aof_current_size");
    sweep_items(target, dataset, Operation::Action::kAdd, round * items, items);
    bytes = std::max(bytes, target.info_field("aof_current_size") - before);
  }
  remove_dataset(target, dataset);
  return {{"bytes_per_item", bytes / static_cast<double>(items)}};
}

// A forking server's copied pages are its child's, and it reports them afterwards.
double copied_bytes(const Target& target) {
  const bool forks = target.call({"INFO"}).contains("rdb_last_cow_size");
  return forks ? target.info_field("rdb_last_cow_size") : 0;
}

// The load runs from before BGSAVE until the snapshot is published.
Figures snapshot_under_load(const Target& target, const Workload& workload, const Script& script) {
  create_dataset(target, workload.dataset);
  wait_while_saving(target);
  const double before = target.info_field("used_memory_rss");
  double peak = before;
  std::atomic<bool> is_saved = false;
  auto saving = std::async(std::launch::async, [&] {
    const std::shared_ptr<void> ends_load(nullptr, [&](void*) { is_saved = true; });
    std::this_thread::sleep_for(kPollInterval);
    target.call({"BGSAVE", "SCHEDULE"});
    wait_while_saving(target, [&] { peak = std::max(peak, target.info_field("used_memory_rss")); });
  });
  const Timing timing = target.play(script, workload.traffic, &is_saved);
  const bool outlasted_load = !is_saved;
  saving.get();
  if (outlasted_load) std::cerr << target.address() << " was still saving when the load ended\n";
  remove_dataset(target, workload.dataset);
  const auto items = static_cast<double>(timing.latency_micros.size() * workload.traffic.pipeline *
                                         workload.batch);
  return {{"more_memory_mb", (peak - before + copied_bytes(target)) / 1e6},
          {"p999_ms", quantile(timing.latency_micros, 0.999) / 1000},
          {"longest_ms", std::ranges::max(timing.latency_micros) / 1000},
          {"seconds", timing.seconds},
          {"ns_per_item", timing.seconds * 1e9 / items}};
}

template <class Measure>
Row beside_first_peer(const std::string& name, const std::vector<Target>& targets,
                      Measure measure) {
  Row row{name, measure(targets.front())};
  if (targets.size() > 1) {
    row.peer_address = targets[1].address();
    row.peer_figures = measure(targets[1]);
  }
  return row;
}

}  // namespace

void run_storage_rows(const Plan& plan, Report& report) {
  constexpr uint64_t kMillion = 1'000'000;
  if (plan.wants("log-size")) {
    if (const auto targets = plan.durable_targets("log-size", "BF.MADD"); !targets.empty()) {
      Row row = beside_first_peer("log-size", targets, [&](const Target& target) {
        return log_size(target, {.capacity = plan.scaled(10 * kMillion)}, plan.scaled(kMillion));
      });
      row.goal = "17 bytes";
      row.meets_goal = row.figures[0].second <= 17;
      report.add(std::move(row));
    }
  }
  if (plan.wants("snapshot")) {
    // 1.1 GB, with every page touched.
    const Workload workload{.name = "snapshot",
                            .command = "BF.MADD",
                            .dataset = {.capacity = plan.scaled(800 * kMillion),
                                        .preloaded = plan.scaled(4 * kMillion)},
                            .batch = 100,
                            .items_per_round = plan.scaled(100 * kMillion)};
    const Script script = build_round(workload, 0);
    Row row = beside_first_peer(
        "snapshot", plan.targets_with("BF.MADD"),
        [&](const Target& target) { return snapshot_under_load(target, workload, script); });
    row.goal = "64 MB more, p99.9 of 10 ms";
    row.meets_goal = row.figures[0].second <= 64 && row.figures[1].second <= 10;
    report.add(std::move(row));
  }
}

}  // namespace winnow::bench
