// Every command in every shape, each for some tens of milliseconds. It finds what is slow; the
// other rows measure more exactly.
#include <array>
#include <numeric>
#include <optional>
#include <ranges>

#include "bench/rows.h"
#include "bench/sweep_forms.h"
#include "bench/sweep_line.h"

namespace winnow::bench {
namespace {

struct Shape {
  std::string_view name;
  uint64_t keys;
  uint64_t held;
  size_t item_bytes;
  bool is_pipelined = true;
};

constexpr auto kShapes = std::to_array<Shape>({
    {"tiny", 1, 10, 8},
    {"medium", 1, 1000, 13},
    {"huge", 1, 500'000, 13},
    {"many", 100'000, 10, 13},
    {"long", 1, 1000, 200},
    {"single", 1, 1000, 13, false},
});

constexpr double kRoundSeconds = 0.025;
// These bound the memory of the requests, and of the keys that they make.
constexpr uint64_t kMaxRoundItems = 200'000;
constexpr uint64_t kMaxRoundUnits = 20'000;

// A family in one shape. Its instances are made when the first row needs them.
class Sweep {
 public:
  Sweep(const Plan& plan, const Family& family, const Shape& shape)
      : plan_(plan),
        family_(family),
        shape_(shape),
        instances_{shape.keys == 1 ? 1 : plan.scaled(shape.keys),
                   shape.held == 10 ? 10 : 10 * plan.scaled(shape.held / 10), shape.item_bytes,
                   family.has_integer_items} {}

  void run(Report& report) {
    if (has_instances()) {
      for (const std::string_view cycle : key_cycles()) run_cycle(cycle, report);
    }
    for (const std::string_view cycle : family_.cycles) run_cycle(cycle, report);
    if (!holders_) return;
    for (const Target& target : *holders_) remove_instances(target);
  }

 private:
  using Cycle = std::vector<SweepLine>;

  bool has_instances() const { return !family_.create.empty() || !family_.fill.empty(); }

  void for_each_instance(const Target& target, std::string_view text, uint64_t items) const {
    if (text.empty()) return;
    const SweepLine line(text);
    const uint64_t batch = line.takes_batch() ? std::gcd(items, uint64_t{100}) : 1;
    Instances instances = instances_;
    if (!line.has("%size")) instances.held = items;
    const Units units{.first = 0,
                      .count = (instances_.keys + 1) * items / batch,
                      .batch = instances.held / items * batch,
                      .fills = true};
    target.play(line.script(instances, units), {.connections = 1, .pipeline = 256});
  }
  void remove_instances(const Target& target) const { for_each_instance(target, "DEL %key", 1); }

  const std::vector<Target>& holders() {
    if (holders_) return *holders_;
    holders_.emplace();
    for (const Target& target : plan_.targets) {
      const auto lacks = [&](std::string_view text) {
        return !text.empty() &&
               (text.contains("WINDOW") || !target.has_command(SweepLine(text).command()));
      };
      if (!holders_->empty() && (lacks(family_.create) || lacks(family_.fill))) continue;
      holders_->push_back(target);
      remove_instances(target);
      for_each_instance(target, family_.create, 1);
      for_each_instance(target, family_.fill, instances_.held);
    }
    return *holders_;
  }

  void run_cycle(std::string_view text, Report& report) {
    Cycle cycle;
    for (const auto line : std::views::split(text, '|')) cycle.emplace_back(std::string_view(line));
    const bool takes_batch = std::ranges::any_of(cycle, &SweepLine::takes_batch);
    for (const uint64_t batch : {1U, 10U, 1000U}) {
      if (batch > 1 && (!takes_batch || !shape_.is_pipelined)) return;
      std::vector<std::string> names;
      for (const SweepLine& line : cycle) {
        const std::string name =
            fmt::format("{}:{}:{}:x{}", shape_.name, family_.name, line.name(), batch);
        names.push_back(line.is_timed() && plan_.wants(name) ? name : "");
      }
      if (!std::ranges::all_of(names, &std::string::empty)) measure(cycle, batch, names, report);
    }
  }

  // The seconds that each line takes on each target.
  std::vector<std::vector<double>> play(const Cycle& cycle, const std::vector<Target>& targets,
                                        uint64_t count, uint64_t batch) {
    Units units{.first = next_item_ / batch, .count = count, .batch = batch};
    next_item_ += (count + 1) * batch;
    std::vector seconds(cycle.size(), std::vector<double>(targets.size()));
    for (size_t i = 0; i < cycle.size(); ++i) {
      const SweepLine& line = cycle[i];
      Script script = line.script(instances_, units);
      Traffic traffic{.connections = 8, .pipeline = 1 + (126 / (batch + 1))};
      if (!shape_.is_pipelined) traffic = {.connections = 50, .pipeline = 1};
      traffic.pipeline *= line.commands_in_unit();
      for (size_t turn = 0; turn < targets.size(); ++turn) {
        const size_t t = (turn + next_item_) % targets.size();
        if (line.has("%dump")) {
          const std::string dump = targets[t].call({"DUMP", fmt::format("{}k:0", kKeyPrefix)});
          const size_t start = dump.find('\n') + 1;
          units.dump = std::string_view(dump).substr(start, dump.size() - start - 2);
          script = line.script(instances_, units);
        }
        seconds[i][t] = targets[t].play(script, traffic).seconds;
      }
    }
    return seconds;
  }

  // How many units the slowest target gets through in a round.
  uint64_t calibrate(const Cycle& cycle, const std::vector<Target>& targets, uint64_t batch) {
    const uint64_t most = plan_.scaled(std::min(kMaxRoundUnits, kMaxRoundItems / batch));
    for (uint64_t count = 1;; count *= 8) {
      const auto slowest = [&] {
        return std::ranges::max(play(cycle, targets, count, batch) | std::views::join);
      };
      double seconds = slowest();
      // One slow sync must not end it early.
      if (seconds < 4 * kRoundSeconds) seconds = std::min(seconds, slowest());
      const auto fitting =
          static_cast<uint64_t>(kRoundSeconds / seconds * static_cast<double>(count));
      if (fitting < 32 * count || 8 * count > most) return std::clamp<uint64_t>(fitting, 1, most);
    }
  }

  bool can_play(const Target& peer, const Cycle& cycle) const {
    // Redis cannot copy a module's values.
    const bool is_module_type = SweepLine(family_.create).name().contains('.');
    return std::ranges::all_of(cycle, [&](const SweepLine& line) {
      return peer.has_command(line.command()) && (line.command() != "COPY" || !is_module_type);
    });
  }

  void measure(const Cycle& cycle, uint64_t batch, const std::vector<std::string>& names,
               Report& report) {
    std::vector<Target> targets{holders().front()};
    std::ranges::copy_if(holders() | std::views::drop(1), std::back_inserter(targets),
                         [&](const Target& peer) { return can_play(peer, cycle); });
    const uint64_t count = calibrate(cycle, targets, batch);
    std::vector nanos(cycle.size(), std::vector<std::vector<double>>(targets.size()));
    for (uint64_t round = 0; round < plan_.rounds; ++round) {
      const auto seconds = play(cycle, targets, count, batch);
      for (size_t i = 0; i < cycle.size(); ++i) {
        for (size_t t = 0; t < targets.size(); ++t)
          nanos[i][t].push_back(seconds[i][t] * 1e9 / static_cast<double>(count));
      }
    }
    for (size_t i = 0; i < cycle.size(); ++i) {
      if (!names[i].empty()) report.add(row_of(names[i], targets, nanos[i]));
    }
  }

  static Row row_of(const std::string& name, const std::vector<Target>& targets,
                    const std::vector<std::vector<double>>& nanos) {
    Row row{name, {{"ns_per_command", median(nanos[0])}}};
    for (size_t peer = 1; peer < targets.size(); ++peer) {
      const double ratio = median_ratio(nanos[peer], nanos[0]);
      if (row.ratio && *row.ratio <= ratio) continue;
      row.ratio = ratio;
      row.peer_address = targets[peer].address();
      row.peer_figures = {{"ns_per_command", median(nanos[peer])}};
      row.goal = "1x";
      row.meets_goal = ratio >= 1;
    }
    return row;
  }

  const Plan& plan_;
  const Family& family_;
  const Shape& shape_;
  Instances instances_;
  // The server, and the peers that have this family.
  std::optional<std::vector<Target>> holders_;
  uint64_t next_item_ = 0;
};

}  // namespace

void run_sweep_rows(const Plan& plan, Report& report) {
  for (const Shape& shape : kShapes) {
    for (const Family& family : sweep_families()) Sweep(plan, family, shape).run(report);
  }
}

}  // namespace winnow::bench
