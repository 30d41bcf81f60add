// A sorted set's memory.
#include "bench/rows.h"

namespace winnow::bench {
namespace {

Row run_memory(const std::string& name, uint64_t members, double goal_bytes, const Plan& plan) {
  const Dataset dataset{.kind = Kind::kSortedSet, .preloaded = members, .item_bytes = 12};
  const auto bytes_each = [&](const Target& target) {
    create_dataset(target, dataset);
    const double bytes = target.integer({"MEMORY", "USAGE", key_name(dataset, 0), "SAMPLES", "0"});
    remove_dataset(target, dataset);
    return bytes / static_cast<double>(members);
  };
  const double ours = bytes_each(plan.targets.front());
  Row row{.name = name,
          .figures = {{"bytes_per_member", ours}},
          .goal = fmt::format("at most {} bytes", goal_bytes),
          .meets_goal = ours <= goal_bytes};
  for (const Target& peer : std::span(plan.targets).subspan(1)) {
    const double theirs = bytes_each(peer);
    if (row.ratio && *row.ratio >= ours / theirs) continue;
    row.peer_address = peer.address();
    row.peer_figures = {{"bytes_per_member", theirs}};
    row.ratio = ours / theirs;
  }
  return row;
}

}  // namespace

void run_sorted_set_rows(const Plan& plan, Report& report) {
  if (const std::string name = "memory-zset"; plan.wants(name))
    report.add(run_memory(name, plan.scaled(2'000'000), 45, plan));
  if (const std::string name = "memory-zset-1000"; plan.wants(name))
    report.add(run_memory(name, 1000, 40, plan));
}

}  // namespace winnow::bench
