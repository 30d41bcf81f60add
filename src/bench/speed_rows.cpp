#include <optional>
#include <utility>

#include "bench/rows.h"

namespace winnow::bench {
namespace {

struct Samples {
  std::vector<double> nanos_per_item;
  std::vector<double> cpu_nanos_per_item;
  std::vector<double> p50;
  std::vector<double> p99;
  std::vector<double> p999;

  void take(const Target& target, const Script& script, const Workload& workload) {
    const auto items = static_cast<double>(script.size() * workload.batch);
    const double cpu_before = target.cpu_seconds();
    const Timing timing = target.play(script, workload.traffic);
    cpu_nanos_per_item.push_back((target.cpu_seconds() - cpu_before) * 1e9 / items);
    nanos_per_item.push_back(timing.seconds * 1e9 / items);
    p50.push_back(quantile(timing.latency_micros, 0.5));
    p99.push_back(quantile(timing.latency_micros, 0.99));
    p999.push_back(quantile(timing.latency_micros, 0.999));
  }

  Figures figures() const {
    return {{"ns_per_item", median(nanos_per_item)},
            {"cpu_ns_per_item", median(cpu_nanos_per_item)},
            {"p50_us", median(p50)},
            {"p99_us", median(p99)},
            {"p999_us", median(p999)}};
  }
};

void create_on(const std::vector<Target>& targets, size_t index, const Dataset& dataset) {
  create_dataset(targets[index], index == 0 ? dataset : dataset.for_peer());
}

Row measure(const Workload& workload, const std::vector<Target>& targets, uint64_t rounds) {
  std::vector<Samples> samples(targets.size());
  for (uint64_t round = 0; round < rounds; ++round) {
    const Script script = build_round(workload, round);
    const bool is_same_for_peers =
        targets.size() == 1 || (workload.dataset == workload.dataset.for_peer() &&
                                workload.command == workload.for_peer().command);
    const Script peer_script =
        is_same_for_peers ? Script{} : build_round(workload.for_peer(), round);
    for (size_t turn = 0; turn < targets.size(); ++turn) {
      // Who goes first changes, so that drift favours nobody.
      const size_t i = (turn + round) % targets.size();
      if (workload.starts_empty_each_round) create_on(targets, i, workload.dataset);
      samples[i].take(targets[i], i == 0 || is_same_for_peers ? script : peer_script, workload);
    }
  }
  Row row{workload.name, samples.front().figures()};
  for (size_t peer = 1; peer < targets.size(); ++peer) {
    const double ratio = median_ratio(samples[peer].nanos_per_item, samples.front().nanos_per_item);
    if (row.ratio && *row.ratio <= ratio) continue;
    row.ratio = ratio;
    row.peer_address = targets[peer].address();
    row.peer_figures = samples[peer].figures();
    if (workload.goal == 0) continue;
    const bool is_round_trip = workload.traffic.pipeline == 1 && !workload.is_durable();
    row.goal = fmt::format("{}x{}", workload.goal, is_round_trip ? ", p99 no worse" : "");
    row.meets_goal = ratio >= workload.goal &&
                     (!is_round_trip || median(samples.front().p99) <= median(samples[peer].p99));
  }
  return row;
}

std::vector<Target> targets_for(const Workload& workload, const Plan& plan) {
  const std::string command = workload.for_peer().command;
  if (workload.is_replicated()) return plan.replicated_targets(workload.name, command);
  return workload.is_durable() ? plan.durable_targets(workload.name, command)
                               : plan.targets_with(command);
}

// Keeps a dataset on the targets for as long as consecutive rows can use it.
class LoadedDataset {
 public:
  LoadedDataset(const Dataset& dataset, std::vector<Target> targets)
      : dataset_(dataset), targets_(std::move(targets)) {
    for (size_t i = 0; i < targets_.size(); ++i) create_on(targets_, i, dataset_);
  }
  void remove() const {
    for (const Target& target : targets_) remove_dataset(target, dataset_);
  }
  const Dataset& dataset() const { return dataset_; }
  const std::vector<Target>& targets() const { return targets_; }

 private:
  Dataset dataset_;
  std::vector<Target> targets_;
};

}  // namespace

std::vector<Workload> standard_workloads(const std::vector<std::string>& words) {
  constexpr uint64_t kMillion = 1'000'000;
  constexpr Traffic kBatched{.connections = 8, .pipeline = 4};
  constexpr Traffic kPipelined{.connections = 8, .pipeline = 64};
  constexpr Traffic kRoundTrips{.connections = 50, .pipeline = 1};
  constexpr Dataset kEmpty{.capacity = 100 * kMillion};
  constexpr Dataset kLarge{.capacity = 100 * kMillion, .preloaded = 40 * kMillion};
  constexpr Dataset kSmall{.capacity = 100'000, .preloaded = 100'000};
  constexpr Dataset kGrown{.preloaded = 5 * kMillion};
  constexpr Dataset kTiny{.keys = 100'000, .preloaded = 5 * kMillion};
  constexpr Dataset kStrings{.kind = Kind::kStrings, .keys = 2 * kMillion};
  // Seven rounds of these bring a filter from 6M items to 20M.
  constexpr uint64_t kAdded = 2 * kMillion;
  const auto filter = [](Kind kind, uint64_t capacity, uint64_t preloaded,
                         ItemForm form = ItemForm::kNames) {
    return Dataset{.kind = kind,
                   .capacity = capacity * kMillion,
                   .preloaded = preloaded * kMillion,
                   .form = form};
  };
  const Dataset cuckoo = filter(Kind::kCuckoo, 50, 20);
  const Dataset counting = filter(Kind::kCounting, 20, 20);
  const Dataset scattered = filter(Kind::kRange, 20, 20, ItemForm::kScatteredIntegers);
  constexpr Dataset kCountMin{
      .kind = Kind::kCountMin, .capacity = 2 * kMillion, .preloaded = 2 * kMillion};
  constexpr Dataset kDays{.kind = Kind::kHyperLogLog, .keys = 30, .preloaded = 6 * kMillion};
  constexpr Dataset kTopK{.kind = Kind::kTopK, .capacity = 2000, .universe = kMillion};
  constexpr Dataset kDigest{
      .kind = Kind::kTDigest, .capacity = 100, .preloaded = kMillion, .form = ItemForm::kLatencies};
  constexpr Dataset kNoMembers{.kind = Kind::kSortedSet, .item_bytes = 12};
  const auto members = [](ScoreForm scores, uint32_t shards = 0) {
    return Dataset{.kind = Kind::kSortedSet,
                   .preloaded = 2 * kMillion,
                   .item_bytes = 12,
                   .universe = 2 * kMillion,
                   .scores = scores,
                   .shards = shards};
  };
  const Dataset ranked = members(ScoreForm::kIntegers);
  const uint64_t word_count = words.empty() ? 660'000 : words.size();
  const auto fields = [&](Kind kind, uint64_t preloaded) {
    return Dataset{.kind = kind, .preloaded = preloaded, .words = words.empty() ? nullptr : &words};
  };
  constexpr Distribution kUniform = Distribution::kUniform;
  return {
      {"bf-madd", "BF.MADD", kEmpty, 100, kBatched, 6 * kMillion, 10},
      {"bf-mexists", "BF.MEXISTS", kLarge, 100, kBatched, 6 * kMillion, 10},
      {"bf-exists-p64", "BF.EXISTS", kLarge, 1, kPipelined, 2 * kMillion, 5},
      {"bf-exists-round-trip", "BF.EXISTS", kLarge, 1, kRoundTrips, 200'000, 1},
      {"bf-add-p64", "BF.ADD", kLarge, 1, kPipelined, 2 * kMillion, 5},
      {"bf-mexists-small", "BF.MEXISTS", kSmall, 100, kBatched, 6 * kMillion, 4},
      {"bf-madd-growing",
       "BF.MADD",
       {},
       100,
       kBatched,
       5 * kMillion,
       4,
       Distribution::kUniform,
       true},
      {"bf-mexists-grown", "BF.MEXISTS", kGrown, 100, kBatched, 4 * kMillion, 4},
      {"bf-exists-many-filters", "BF.EXISTS", kTiny, 1, kPipelined, kMillion},
      {"bf-exists-skewed-filters", "BF.EXISTS", kTiny, 1, kPipelined, kMillion, 0,
       Distribution::kSkewed},
      {"cf-insert", "CF.INSERT", filter(Kind::kCuckoo, 50, 6), 100, kBatched, kAdded, 4},
      {"cf-mexists", "CF.MEXISTS", cuckoo, 100, kBatched, 4 * kMillion, 4},
      {"cf-exists-p64", "CF.EXISTS", cuckoo, 1, kPipelined, kMillion},
      {"cf-add-p64", "CF.ADD", cuckoo, 1, kPipelined, kMillion},
      {"cf-del-p64", "CF.DEL", cuckoo, 1, kPipelined, kMillion},
      {"cbf-madd", "CBF.MADD", filter(Kind::kCounting, 20, 6), 100, kBatched, kAdded, 2},
      {"cbf-mexists", "CBF.MEXISTS", counting, 100, kBatched, 4 * kMillion, 2},
      {"cbf-del-p64", "CBF.DEL", counting, 1, kPipelined, kMillion},
      {"window-madd", "BF.MADD", filter(Kind::kWindow, 20, 6), 100, kBatched, kAdded, 2},
      {"window-mexists", "BF.MEXISTS", filter(Kind::kWindow, 20, 20), 100, kBatched, 4 * kMillion,
       2},
      {"rf-add", "RF.ADD", filter(Kind::kRange, 20, 6, ItemForm::kScatteredIntegers), 100, kBatched,
       kAdded, 2},
      {"rf-add-consecutive", "RF.ADD", filter(Kind::kRange, 20, 6, ItemForm::kConsecutiveIntegers),
       100, kBatched, kAdded, 2},
      {"rf-mexists", "RF.MEXISTS", scattered, 100, kBatched, 4 * kMillion, 2},
      {"rf-range-p64", "RF.RANGE", scattered, 1, kPipelined, kMillion},
      {"cms-query", "CMS.QUERY", kCountMin, 100, kBatched, 3 * kMillion, 4},
      {"cms-incrby", "CMS.INCRBY", kCountMin, 100, kBatched, 3 * kMillion, 4},
      {"cms-incrby-p64", "CMS.INCRBY", kCountMin, 1, kPipelined, kMillion},
      {"pfcount", "PFCOUNT", kDays, 30, kBatched, 600'000, 2},
      {"pfadd", "PFADD", kDays, 100, kBatched, 6 * kMillion, 2},
      {"pfadd-p64", "PFADD", kDays, 1, kPipelined, kMillion},
      {"topk-add", "TOPK.ADD", kTopK, 100, kBatched, 3 * kMillion, 3, Distribution::kSkewed},
      {"topk-add-uniform", "TOPK.ADD", kTopK, 100, kBatched, 3 * kMillion, 3},
      {"topk-add-p64", "TOPK.ADD", kTopK, 1, kPipelined, kMillion, 0, Distribution::kSkewed},
      {"tdigest-add", "TDIGEST.ADD", kDigest, 100, kBatched, 3 * kMillion, 2},
      {"tdigest-add-p64", "TDIGEST.ADD", kDigest, 1, kPipelined, kMillion},
      {"tdigest-quantile-p64", "TDIGEST.QUANTILE", kDigest, 1, kPipelined, 500'000},
      {"zadd-p64", "ZADD", kNoMembers, 1, kPipelined, 2 * kMillion, 3, kUniform, true},
      {"zscore-p64", "ZSCORE", ranked, 1, kPipelined, kMillion, 3},
      {"zrank-p64", "ZRANK", ranked, 1, kPipelined, kMillion, 3},
      {"zrange-100", "ZRANGE", ranked, 1, kBatched, 50'000, 4},
      {"zadd-update-p64", "ZADD", ranked, 1, kPipelined, 500'000, 3},
      {"zincrby-p64", "ZINCRBY", ranked, 1, kPipelined, 500'000, 3},
      {"zincrby-ties-p64", "ZINCRBY", members(ScoreForm::kTies), 1, kPipelined, 500'000, 3},
      {"zrange-100-fractions", "ZRANGE", members(ScoreForm::kFractions), 1, kBatched, 50'000, 4},
      {"zincrby-sharded-p64", "ZINCRBY", members(ScoreForm::kIntegers, 8), 1, kPipelined, 500'000,
       3},
      {"zrank-sharded-p64", "ZRANK", members(ScoreForm::kIntegers, 8), 1, kPipelined, 500'000},
      {"trie-set-p64", "TRIE.SET", fields(Kind::kTrie, 0), 1, kPipelined, word_count, 3, kUniform,
       true},
      {"trie-prefix-p64", "TRIE.PREFIX", fields(Kind::kTrie, word_count), 1, kPipelined, 500'000,
       3},
      {"trie-get-p64", "TRIE.GET", fields(Kind::kTrie, word_count), 1, kPipelined, kMillion},
      {"vmap-put-p64", "VMAP.PUT", fields(Kind::kVersionedMap, 0), 1, kPipelined, word_count, 0,
       kUniform, true},
      {"vmap-get-p64", "VMAP.GET", fields(Kind::kVersionedMap, word_count), 1, kPipelined,
       kMillion},
      {"set-p64", "SET", kStrings, 1, kPipelined, 2 * kMillion, 2},
      {"get-p64", "GET", kStrings, 1, kPipelined, 2 * kMillion, 2},
      {"get-hot-key", "GET", kStrings, 1, kPipelined, 2 * kMillion, 0, Distribution::kHot},
      {"get-round-trip", "GET", kStrings, 1, kRoundTrips, 200'000, 1},
      {"fsync-bf-madd", "BF.MADD", kEmpty, 100, kBatched, 6 * kMillion, 5},
      {"fsync-bf-add-p64", "BF.ADD", kEmpty, 1, kPipelined, kMillion, 3},
      {"fsync-bf-add-round-trip", "BF.ADD", kEmpty, 1, kRoundTrips, 100'000, 1},
      {"fsync-cf-insert", "CF.INSERT", filter(Kind::kCuckoo, 50, 6), 100, kBatched, kAdded},
      {"fsync-cms-incrby", "CMS.INCRBY", kCountMin, 100, kBatched, 3 * kMillion},
      {"fsync-pfadd", "PFADD", kDays, 100, kBatched, 3 * kMillion},
      {"fsync-topk-add", "TOPK.ADD", kTopK, 100, kBatched, 3 * kMillion, 0, Distribution::kSkewed},
      {"fsync-tdigest-add", "TDIGEST.ADD", kDigest, 100, kBatched, 3 * kMillion},
      {"fsync-zincrby-p64", "ZINCRBY", ranked, 1, kPipelined, 500'000},
      {"fsync-set-p64", "SET", kStrings, 1, kPipelined, kMillion},
      {"replicated-bf-madd", "BF.MADD", kEmpty, 100, kBatched, 6 * kMillion, 3},
      {"replicated-bf-add-p64", "BF.ADD", kEmpty, 1, kPipelined, kMillion},
      {"replicated-bf-add-round-trip", "BF.ADD", kEmpty, 1, kRoundTrips, 100'000},
      {"replicated-zincrby-p64", "ZINCRBY", ranked, 1, kPipelined, 500'000},
      {"replicated-set-p64", "SET", kStrings, 1, kPipelined, kMillion},
  };
}

void run_speed_rows(const Plan& plan, const std::vector<Workload>& workloads, Report& report) {
  std::optional<LoadedDataset> loaded;
  for (Workload workload : workloads) {
    if (!plan.wants(workload.name)) continue;
    Dataset& dataset = workload.dataset;
    for (uint64_t* count :
         {&dataset.keys, &dataset.capacity, &dataset.preloaded, &workload.items_per_round}) {
      *count = plan.scaled(*count);
    }
    if (dataset.is_ordered()) dataset.universe = plan.scaled(dataset.universe);
    const std::vector<Target> targets = targets_for(workload, plan);
    if (targets.empty()) continue;
    // An add must bring new items, so it needs a dataset that no other add has used.
    if (!loaded || loaded->dataset() != dataset || workload.is_durable() ||
        workload.is_replicated()) {
      if (loaded) loaded->remove();
      loaded.emplace(dataset, targets);
    }
    report.add(measure(workload, loaded->targets(), plan.rounds));
  }
  if (loaded) loaded->remove();
}

}  // namespace winnow::bench
