#include "bench/workload.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace winnow::bench {
namespace {

constexpr uint64_t kSetupBatch = 100;
// Bounds the memory of requests that are not timed.
constexpr uint64_t kSetupSlice = 1'000'000;

class Draws {
 public:
  Draws(Distribution distribution, uint64_t seed) : distribution_(distribution), engine_(seed) {}

  // From [0, count).
  uint64_t next(uint64_t count) {
    const double u = std::uniform_real_distribution<double>()(engine_);
    if (distribution_ == Distribution::kSkewed) {
      const auto rank = static_cast<uint64_t>(std::pow(static_cast<double>(count + 1), u));
      return std::min(rank, count) - 1;
    }
    return distribution_ == Distribution::kHot && u < 0.9 ? 0 : engine_() % count;
  }
  bool coin() { return engine_() % 2 == 0; }

 private:
  Distribution distribution_;
  std::mt19937_64 engine_;
};

template <class Write>
void for_each_key(const Target& target, const Dataset& dataset, Write write) {
  for (uint64_t first = 0; first < dataset.keys; first += kSetupSlice) {
    Script script;
    for (uint64_t key = first; key < std::min(dataset.keys, first + kSetupSlice); ++key) {
      write(script, key_name(dataset, key));
    }
    target.play(script, {.connections = 2, .pipeline = 256});
  }
}

}  // namespace

std::string item_name(uint64_t number, size_t bytes) {
  const fmt::format_int digits(10'000'000 + number);
  std::string name = "user:";
  name.resize(bytes - std::min<size_t>(bytes, 8), '-');
  return name.append(digits.data(), digits.size());
}

std::string key_name(const Dataset& dataset, uint64_t number) {
  return fmt::format("{}{}:{}", kKeyPrefix, dataset.is_filters ? "f" : "s", number);
}

uint64_t sweep_items(const Target& target, const Dataset& dataset, std::string_view command,
                     uint64_t first, uint64_t count) {
  uint64_t ones = 0;
  for (uint64_t start = first; start < first + count; start += kSetupSlice) {
    const uint64_t end = std::min(first + count, start + kSetupSlice);
    Script script;
    for (uint64_t lead = start; lead < std::min(end, start + dataset.keys); ++lead) {
      const std::string key = key_name(dataset, lead % dataset.keys);
      for (uint64_t item = lead; item < end;) {
        const uint64_t batch =
            std::min(kSetupBatch, (end - item + dataset.keys - 1) / dataset.keys);
        script.begin(2 + batch);
        script.word(command);
        script.word(key);
        for (uint64_t i = 0; i < batch; ++i, item += dataset.keys) {
          script.word(item_name(item, dataset.item_bytes));
        }
      }
    }
    ones += target.play(script).ones;
  }
  return ones;
}

void create_dataset(const Target& target, const Dataset& dataset) {
  remove_dataset(target, dataset);
  if (!dataset.is_filters) {
    const std::string value = item_name(0, dataset.item_bytes);
    return for_each_key(target, dataset, [&](Script& script, const std::string& key) {
      script.command({"SET", key, value});
    });
  }
  if (dataset.capacity != 0) {
    for_each_key(target, dataset, [&](Script& script, const std::string& key) {
      script.command(
          {"BF.RESERVE", key, fmt::to_string(dataset.error), fmt::to_string(dataset.capacity)});
    });
  }
  sweep_items(target, dataset, "BF.MADD", 0, dataset.preloaded);
}

void remove_dataset(const Target& target, const Dataset& dataset) {
  for_each_key(target, dataset,
               [](Script& script, const std::string& key) { script.command({"DEL", key}); });
}

Script build_round(const Workload& workload, uint64_t round) {
  const Dataset& dataset = workload.dataset;
  Draws draws(workload.distribution, round);
  const uint64_t held_per_key = std::max<uint64_t>(1, dataset.preloaded / dataset.keys);
  // Queries miss with the items just above the preloaded ones, and adds bring those above these.
  uint64_t next_new = (2 * dataset.preloaded) + (round * workload.items_per_round);
  const auto next_item = [&](uint64_t key) {
    if (workload.adds() || !dataset.is_filters) return next_new++;
    return ((draws.next(held_per_key) + (draws.coin() ? 0 : held_per_key)) * dataset.keys) + key;
  };
  const size_t items = workload.command == "GET" ? 0 : workload.batch;
  Script script;
  for (uint64_t done = 0; done < workload.items_per_round; done += workload.batch) {
    const uint64_t key = draws.next(dataset.keys);
    script.begin(2 + items);
    script.word(workload.command);
    script.word(key_name(dataset, key));
    for (size_t i = 0; i < items; ++i) script.word(item_name(next_item(key), dataset.item_bytes));
  }
  return script;
}

}  // namespace winnow::bench
