#include <sched.h>

#include <array>
#include <barrier>
#include <iostream>
#include <memory>
#include <thread>

#include "base/clock.h"
#include "base/resources.h"
#include "bench/rows.h"
#include "keyspace/key_access.h"
#include "types/bloom/bloom_value.h"
#include "types/count_min/count_min_value.h"
#include "types/layered/hosts.h"
#include "types/sorted_set/sorted_set_value.h"
#include "winnow/counting_filter.h"
#include "winnow/cuckoo_filter.h"
#include "winnow/hyperloglog.h"
#include "winnow/t_digest.h"
#include "winnow/top_k.h"

namespace winnow::bench {
namespace {

constexpr uint64_t kCapacity = 100'000'000;
constexpr uint64_t kItemsPerRound = 4'000'000;
constexpr size_t kBatch = 100;
constexpr size_t kItemBytes = 13;

class ItemList {
 public:
  ItemList(uint64_t first, uint64_t count) {
    std::vector<size_t> ends;
    ends.reserve(count);
    for (uint64_t i = 0; i < count; ++i)
      ends.push_back(bytes_.append(item_name(first + i, kItemBytes)).size());
    size_t start = 0;
    for (const size_t end : ends) {
      views_.emplace_back(bytes_.data() + start, end - start);
      start = end;
    }
  }
  Items all() const { return views_; }

 private:
  std::string bytes_;
  std::vector<std::string_view> views_;
};

// Left to itself, the scheduler can keep a new thread on its parent's CPU for most of a round.
void pin_to_allowed_cpu(size_t position) {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  size_t seen = 0;
  for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &cpus) && seen++ != position) CPU_CLR(cpu, &cpus);
  }
  sched_setaffinity(0, sizeof cpus, &cpus);
}

// Splits the items among threads, which each pass theirs to `work` in batches.
template <class Work>
double nanos_per_item(Items items, size_t threads, size_t batch, Work work) {
  int64_t start = 0;
  std::barrier ready(static_cast<ptrdiff_t>(threads), [&]() noexcept { start = steady_nanos(); });
  std::vector<std::jthread> workers;
  workers.reserve(threads);
  for (size_t thread = 0; thread < threads; ++thread) {
    workers.emplace_back([&, thread] {
      pin_to_allowed_cpu(thread);
      ready.arrive_and_wait();
      const size_t end = items.size() * (thread + 1) / threads;
      for (size_t at = items.size() * thread / threads; at < end; at += batch) {
        work(items.subspan(at, std::min(batch, end - at)));
      }
    });
  }
  workers.clear();
  return static_cast<double>(steady_nanos() - start) / static_cast<double>(items.size());
}

template <class Filter>
Row run_library(const std::string& name, bool adds, size_t batch, const Plan& plan) {
  const uint64_t count = plan.scaled(kItemsPerRound);
  Filter filter = std::move(*Filter::create({.capacity = plan.scaled(kCapacity)}));
  std::array<AddOutcome, kBatch> outcomes;
  std::array<bool, kBatch> found;
  const auto add = [&](Items items) { filter.add(items, std::span(outcomes).first(items.size())); };
  const auto query = [&](Items items) {
    filter.contains(items, std::span(found).first(items.size()));
  };
  std::vector<double> nanos;
  for (uint64_t round = 0; round < plan.rounds; ++round) {
    const ItemList items(round * count, count);
    const double adding = nanos_per_item(items.all(), 1, batch, add);
    nanos.push_back(adds ? adding : nanos_per_item(items.all(), 1, batch, query));
  }
  return {name, {{"ns_per_item", median(nanos)}}};
}

// One value in a keyspace, reached as a command reaches it: the key's lock, then the value.
class HotKey {
 protected:
  void install(Result<OwnedValue> value) {
    KeyAccess keys(keyspace_, 0);
    keys.lock(key_, LockMode::kExclusive);
    keys.install(key_, std::move(*keys.make_entry(key_, std::move(*value))), std::nullopt);
  }

  Keyspace keyspace_{MemoryBudget::kNoLimit};
  Key key_ = keyspace_.key("hot");
};

class HotFilter : HotKey {
 public:
  explicit HotFilter(uint64_t capacity) {
    install(BloomValue::create({.capacity = capacity}, 0, keyspace_.budget()));
  }

  void use(Items items, bool adds) {
    KeyAccess keys(keyspace_, 0);
    keys.lock(key_, LockMode::kShared);
    auto& value = static_cast<BloomValue&>(*keys.find(key_)->value());
    std::array<AddOutcome, kBatch> outcomes;
    std::array<bool, kBatch> answers;
    const std::span<bool> found = std::span(answers).first(items.size());
    if (!adds) return value.answer(found, [&] { return value.filter().contains(items, found); });
    const Additions additions{items, std::span(outcomes).first(items.size())};
    const FilterWrite write{keys, key_, BloomValue::kType};
    if (value.add(additions, write)) return;
    keys.relock_exclusive();
    std::ignore = value.add(additions, write);
  }
};

constexpr uint64_t kCapacityPerColumn = 50;
constexpr auto kOnes = [] {
  std::array<uint64_t, kBatch> ones{};
  ones.fill(1);
  return ones;
}();

class HotCountMin : HotKey {
 public:
  explicit HotCountMin(uint64_t capacity) {
    install(CountMinValue::create({.width = 1 + (capacity / kCapacityPerColumn), .shards = 4},
                                  keyspace_.budget()));
  }

  void use(Items items, bool adds) {
    KeyAccess keys(keyspace_, 0);
    keys.lock(key_, LockMode::kShared);
    auto& value = static_cast<CountMinValue&>(*keys.find(key_)->value());
    std::array<uint64_t, kBatch> all_estimates;
    const auto estimates = std::span(all_estimates).first(items.size());
    if (!adds) return value.query(items, estimates, keys);
    while (!value.try_add(items, kOnes, items.size(), estimates, keys, key_)) {
      keys.relock_exclusive();
      std::ignore = value.make_room(items.size(), keys.budget());
    }
  }
};

// An add gives a member a score from its hash; a query looks its score up.
class HotSortedSet : HotKey {
 public:
  explicit HotSortedSet(uint64_t /*capacity*/) {
    auto value = SortedSetValue::create(keyspace_.budget(), 16);
    static_cast<SortedSetValue&>(**value).set_compact(false);
    install(std::move(value));
  }

  void use(Items items, bool adds) {
    KeyAccess keys(keyspace_, 0);
    keys.lock(key_, LockMode::kShared);
    auto& value = static_cast<SortedSetValue&>(*keys.find(key_)->value());
    const auto name_of = [&](size_t i) { return items[i]; };
    std::array<double, kBatch> scores;
    if (!adds) {
      return value.find(keys, items.size(), name_of,
                        [&](size_t i, const std::optional<Member>& member) {
                          static_cast<volatile double&>(scores[i]) = member ? member->score : 0;
                        });
    }
    const Allowance allowance = value.allow(keys.budget(), items.size(), items.size() * kItemBytes);
    SortedSetValue::Writer writer(value, keys, key_);
    writer.for_each_group(items.size(), name_of, [&](const Shards::Group& group) {
      for (size_t i = 0; i < group.names.size(); ++i)
        scores[i] = static_cast<uint32_t>(hash_item(group.names[i].bytes).low);
      const auto hints =
          group.set.prefetch(group.names, std::span(scores).first(group.names.size()));
      for (size_t i = 0; i < group.names.size(); ++i)
        writer.put(group.set, group.names[i], scores[i], Member::kNoDeadline, hints[i]);
    });
  }
};

// A layered filter under the server's shard locks.
template <class Filter>
class HotLayeredFilter {
 public:
  explicit HotLayeredFilter(uint64_t capacity)
      : filter_(std::move(*Filter::create({.capacity = capacity}))) {}

  void use(Items items, bool adds) {
    if (!adds) {
      std::array<bool, kBatch> found;
      ReadingHost host(filter_);
      filter_.contains(items, std::span(found).first(items.size()), host);
      return;
    }
    std::array<AddOutcome, kBatch> outcomes;
    outcomes.fill(AddOutcome::kNoRoom);
    Writer host(filter_);
    std::ignore = filter_.add_pending(items, std::span(outcomes).first(items.size()), host);
  }

 private:
  struct Writer final : FilterHost {
    explicit Writer(const Filter& filter) : FilterHost(true, false), locks(&filter) {}
    void lock(uint32_t shard) override { locks.lock(shard); }
    void unlock(uint32_t shard) override { locks.unlock(shard); }

    ShardLocks locks;
  };

  Filter filter_;
};

template <class Hot>
Row run_two_threads(const std::string& name, bool adds, double goal, const Plan& plan) {
  const uint64_t count = plan.scaled(kItemsPerRound);
  const auto filter = std::make_unique<Hot>(plan.scaled(kCapacity));
  const auto time = [&](uint64_t first, size_t threads, bool adding) {
    return nanos_per_item(ItemList(first, count).all(), threads, kBatch,
                          [&](Items items) { filter->use(items, adding); });
  };
  time(0, 1, true);
  std::vector<double> one;
  std::vector<double> two;
  std::vector<double> ratios;
  for (uint64_t round = 0; round < plan.rounds; ++round) {
    // Half of the queries hit.
    one.push_back(time(adds ? ((2 * round) + 1) * count : count / 2, 1, adds));
    two.push_back(time(adds ? ((2 * round) + 2) * count : count / 2, 2, adds));
    ratios.push_back(one.back() / two.back());
  }
  return {.name = name,
          .figures = {{"one_thread_ns_per_item", median(one)},
                      {"two_threads_ns_per_item", median(two)}},
          .ratio = median(ratios),
          .goal = fmt::format("{}x", goal),
          .meets_goal = median(ratios) >= goal};
}

template <class Hot>
void run_thread_rows(std::string_view type, double goal, const Plan& plan, Report& report) {
  for (const bool adds : {true, false}) {
    const std::string name = fmt::format("threads-{}-{}", type, adds ? "add" : "query");
    if (!plan.wants(name)) continue;
    if (available_cpus() >= 2) {
      report.add(run_two_threads<Hot>(name, adds, goal, plan));
    } else {
      std::cerr << name << " is left out: it needs two CPUs\n";
    }
  }
}

template <class Filter, class Hot>
void run_rows_of(std::string_view type, const Plan& plan, Report& report) {
  for (const bool adds : {true, false}) {
    for (const size_t batch : {size_t{1}, kBatch}) {
      const std::string name =
          fmt::format("library-{}-{}-x{}", type, adds ? "add" : "query", batch);
      if (plan.wants(name)) report.add(run_library<Filter>(name, adds, batch, plan));
    }
  }
  run_thread_rows<Hot>(type, 1.7, plan, report);
}

// make() gives a new sketch, and add(sketch, items) adds to it.
template <class Make, class Add>
void run_sketch_adds(std::string_view type, const Plan& plan, Report& report, Make make, Add add) {
  const uint64_t count = plan.scaled(kItemsPerRound);
  for (const size_t batch : {size_t{1}, kBatch}) {
    const std::string name = fmt::format("library-{}-add-x{}", type, batch);
    if (!plan.wants(name)) continue;
    auto sketch = make();
    std::vector<double> nanos;
    nanos.reserve(plan.rounds);
    for (uint64_t round = 0; round < plan.rounds; ++round) {
      nanos.push_back(nanos_per_item(ItemList(round * count, count).all(), 1, batch,
                                     [&](Items items) { add(sketch, items); }));
    }
    report.add({name, {{"ns_per_item", median(nanos)}}});
  }
}

void run_sketch_libraries(const Plan& plan, Report& report) {
  run_sketch_adds(
      "cms", plan, report,
      [] { return std::move(*CountMinSketch::create({.width = kCapacity / kCapacityPerColumn})); },
      [](CountMinSketch& sketch, Items items) {
        std::array<uint64_t, kBatch> estimates;
        std::ignore = sketch.add(items, std::span(kOnes).first(items.size()),
                                 std::span(estimates).first(items.size()));
      });
  run_sketch_adds(
      "hll", plan, report, [] { return HyperLogLog(); },
      [](HyperLogLog& sketch, Items items) {
        std::array<HyperLogLog::Register, kBatch> raised;
        sketch.add(items, raised.data());
      });
  run_sketch_adds(
      "topk", plan, report, [] { return std::move(*TopK::create({.k = 100})); },
      [](TopK& list, Items items) { std::ignore = list.add(items); });
  run_sketch_adds(
      "tdigest", plan, report, [] { return TDigest(); },
      [](TDigest& digest, Items items) {
        std::array<double, kBatch> samples;
        std::ranges::transform(items, samples.begin(), [](std::string_view item) {
          return static_cast<uint32_t>(hash_item(item).low);
        });
        std::ignore = digest.add(std::span(samples).first(items.size()));
      });
}

}  // namespace

void run_in_process_rows(const Plan& plan, Report& report) {
  run_rows_of<BloomFilter, HotFilter>("bloom", plan, report);
  run_rows_of<CuckooFilter, HotLayeredFilter<CuckooFilter>>("cuckoo", plan, report);
  run_rows_of<CountingFilter, HotLayeredFilter<CountingFilter>>("counting", plan, report);
  run_sketch_libraries(plan, report);
  run_thread_rows<HotCountMin>("cms", 1.6, plan, report);
  // A member takes ten times as long as a filter's item.
  Plan smaller = plan;
  smaller.scale /= 10;
  run_thread_rows<HotSortedSet>("zset", 1.6, smaller, report);
  run_sketch_adds(
      "zset", smaller, report, [] { return std::make_unique<SortedSet>(); },
      [](const std::unique_ptr<SortedSet>& set, Items items) {
        std::array<SortedSet::Name, SortedSet::kMaxBatch> names;
        std::array<double, SortedSet::kMaxBatch> scores;
        for (size_t count = 0; !items.empty(); items = items.subspan(count)) {
          count = std::min(items.size(), names.size());
          for (size_t i = 0; i < count; ++i) {
            names[i] = items[i];
            scores[i] = static_cast<uint32_t>(hash_item(items[i]).low);
          }
          const auto hints =
              set->prefetch(std::span(names).first(count), std::span(scores).first(count));
          for (size_t i = 0; i < count; ++i)
            set->put(names[i], scores[i], Member::kNoDeadline, hints[i]);
        }
      });
}

}  // namespace winnow::bench
