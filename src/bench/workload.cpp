#include "bench/workload.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <set>

#include "base/xxh3.h"
#include "bench/draws.h"
#include "bench/ordered_workload.h"

namespace winnow::bench {
namespace {

using Action = Operation::Action;

constexpr auto kOperations = std::to_array<Operation>({
    {"SET", Kind::kStrings, Action::kSet, false},
    {"GET", Kind::kStrings, Action::kGet, false},
    {"BF.ADD", Kind::kBloom, Action::kAdd, false},
    {"BF.MADD", Kind::kBloom, Action::kAdd, true},
    {"BF.EXISTS", Kind::kBloom, Action::kQuery, false},
    {"BF.MEXISTS", Kind::kBloom, Action::kQuery, true},
    {"CF.ADD", Kind::kCuckoo, Action::kAdd, false},
    {"CF.ADDNX", Kind::kCuckoo, Action::kAdd, false},
    {"CF.INSERT", Kind::kCuckoo, Action::kAdd, true},
    {"CF.INSERTNX", Kind::kCuckoo, Action::kAdd, true},
    {"CF.EXISTS", Kind::kCuckoo, Action::kQuery, false},
    {"CF.MEXISTS", Kind::kCuckoo, Action::kQuery, true},
    {"CF.COUNT", Kind::kCuckoo, Action::kQuery, false},
    {"CF.DEL", Kind::kCuckoo, Action::kDelete, false},
    {"CBF.ADD", Kind::kCounting, Action::kAdd, false},
    {"CBF.MADD", Kind::kCounting, Action::kAdd, true},
    {"CBF.EXISTS", Kind::kCounting, Action::kQuery, false},
    {"CBF.MEXISTS", Kind::kCounting, Action::kQuery, true},
    {"CBF.COUNT", Kind::kCounting, Action::kQuery, false},
    {"CBF.DEL", Kind::kCounting, Action::kDelete, false},
    {"RF.ADD", Kind::kRange, Action::kAdd, true},
    {"RF.EXISTS", Kind::kRange, Action::kQuery, false},
    {"RF.MEXISTS", Kind::kRange, Action::kQuery, true},
    {"RF.RANGE", Kind::kRange, Action::kQueryRange, false},
    {"CMS.INCRBY", Kind::kCountMin, Action::kAdd, true},
    {"CMS.QUERY", Kind::kCountMin, Action::kQuery, true},
    {"PFADD", Kind::kHyperLogLog, Action::kAdd, true},
    {"PFCOUNT", Kind::kHyperLogLog, Action::kCountUnion, true},
    {"TOPK.ADD", Kind::kTopK, Action::kAdd, true},
    {"TOPK.INCRBY", Kind::kTopK, Action::kAdd, true},
    {"TOPK.QUERY", Kind::kTopK, Action::kQuery, true},
    {"TOPK.COUNT", Kind::kTopK, Action::kQuery, true},
    {"TDIGEST.ADD", Kind::kTDigest, Action::kAdd, true},
    {"TDIGEST.CDF", Kind::kTDigest, Action::kQuery, true},
    {"TDIGEST.QUANTILE", Kind::kTDigest, Action::kQuantile, true},
    {"ZADD", Kind::kSortedSet, Action::kAdd, true},
    {"ZADDEX", Kind::kSortedSet, Action::kAdd, true},
    {"ZINCRBY", Kind::kSortedSet, Action::kSet, false},
    {"ZSCORE", Kind::kSortedSet, Action::kQuery, false},
    {"ZMSCORE", Kind::kSortedSet, Action::kQuery, true},
    {"ZRANK", Kind::kSortedSet, Action::kQuery, false},
    {"ZCOUNT", Kind::kSortedSet, Action::kQuery, false},
    {"ZRANGE", Kind::kSortedSet, Action::kQuery, false},
    {"ZRANGEBYLEX", Kind::kSortedSet, Action::kQueryRange, false},
    {"ZREM", Kind::kSortedSet, Action::kDelete, true},
    {"ZPOPMIN", Kind::kSortedSet, Action::kDelete, false},
    {"TRIE.SET", Kind::kTrie, Action::kAdd, false},
    {"TRIE.GET", Kind::kTrie, Action::kQuery, false},
    {"TRIE.PREFIX", Kind::kTrie, Action::kQueryRange, false},
    {"VMAP.PUT", Kind::kVersionedMap, Action::kAdd, false},
    {"VMAP.GET", Kind::kVersionedMap, Action::kQuery, false},
});

constexpr uint64_t kMaxRange = 1024;
constexpr uint64_t kSetupBatch = 100;
// Bounds the memory of requests that are not timed.
constexpr uint64_t kSetupSlice = 1'000'000;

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

const Operation& operation_for(Kind kind, Action action, bool takes_batch) {
  return *std::ranges::find_if(kOperations, [&](const Operation& operation) {
    return operation.kind == (kind == Kind::kWindow ? Kind::kBloom : kind) &&
           operation.action == action && operation.takes_batch == takes_batch;
  });
}

// A command on `count` items, which next_item() gives.
template <class NextItem>
void write_command(Script& script, std::string_view command, std::string_view key, size_t count,
                   NextItem next_item) {
  const bool names_items = command.starts_with("CF.INSERT");
  const bool has_increments = command.ends_with(".INCRBY");
  script.begin((names_items ? 3 : 2) + (has_increments ? 2 * count : count));
  script.word(command);
  script.word(key);
  if (names_items) script.word("ITEMS");
  for (size_t i = 0; i < count; ++i) {
    script.word(next_item());
    if (has_increments) script.word("1");
  }
}

// Both forms have 13 digits, as many bytes as the shortest name.
uint64_t integer_item(const Dataset& dataset, uint64_t number) {
  constexpr uint64_t kLeast = 1'000'000'000'000;
  const bool is_scattered = dataset.form == ItemForm::kScatteredIntegers;
  return kLeast + (is_scattered ? (number * 0x9e3779b97f4a7c15) % (uint64_t{1} << 43U) : number);
}

std::string item_of(const Dataset& dataset, uint64_t number) {
  if (dataset.form == ItemForm::kLatencies) {
    // Log-logistic, with a median of 20.
    const double share =
        (static_cast<double>(xxh3_64(fmt::to_string(number)) >> 12U) + 0.5) * 0x1p-52;
    return fmt::format("{:.{}g}", 20 * std::sqrt(share / (1 - share)), dataset.item_bytes - 1);
  }
  return dataset.form == ItemForm::kNames ? item_name(number, dataset.item_bytes)
                                          : fmt::to_string(integer_item(dataset, number));
}

void reserve(Script& script, const Dataset& dataset, const std::string& key) {
  const std::string error = fmt::to_string(dataset.error);
  const std::string capacity = fmt::to_string(dataset.capacity);
  switch (dataset.kind) {
    case Kind::kCountMin:
      return script.command({"CMS.INITBYDIM", key, capacity, "5"});
    case Kind::kHyperLogLog:
      return script.command({"PFADD", key});
    case Kind::kTopK:
      return script.command({"TOPK.RESERVE", key, fmt::to_string((dataset.capacity + 19) / 20),
                             capacity, "7", "0.9"});
    case Kind::kTDigest:
      return script.command({"TDIGEST.CREATE", key, "COMPRESSION", capacity});
    case Kind::kCuckoo:
      // RedisBloom's has no error rate, and cannot grow far by equal layers.
      return script.command({"CF.RESERVE", key, capacity, "EXPANSION", "2"});
    case Kind::kWindow:
      return script.command({"BF.RESERVE", key, error, capacity, "WINDOW", "3600"});
    case Kind::kCounting:
      return script.command({"CBF.RESERVE", key, error, capacity});
    case Kind::kRange:
      return script.command(
          {"RF.RESERVE", key, error, capacity, "MAXRANGE", fmt::to_string(kMaxRange)});
    default:
      return script.command({"BF.RESERVE", key, error, capacity});
  }
}

}  // namespace

std::span<const Operation> operations() { return kOperations; }

const Operation& operation_named(std::string_view command) {
  return *std::ranges::find(kOperations, command, &Operation::command);
}

Dataset Dataset::for_peer() const {
  Dataset dataset = *this;
  if (kind > Kind::kCuckoo) dataset.kind = is_ordered() ? Kind::kSortedSet : Kind::kBloom;
  if (kind > Kind::kSortedSet) dataset.scores = ScoreForm::kEqual;
  dataset.shards = 0;
  return dataset;
}

Workload Workload::for_peer() const {
  Workload workload = *this;
  workload.dataset = dataset.for_peer();
  if (command == "ZADDEX") workload.command = "ZADD";
  if (workload.dataset.kind == dataset.kind) return workload;
  const Action action = operation_named(command).action;
  if (dataset.is_ordered()) {
    workload.command = operation_for(Kind::kSortedSet, action, action == Action::kAdd).command;
    return workload;
  }
  const bool writes = action == Action::kAdd || action == Action::kDelete;
  workload.command =
      operation_for(Kind::kBloom, writes ? Action::kAdd : Action::kQuery, batch > 1).command;
  return workload;
}

std::vector<std::string> read_words(const std::string& path) {
  std::ifstream file(path);
  std::set<std::string> distinct;
  for (std::string word; file >> word;) distinct.insert(word);
  std::vector<std::string> words(distinct.begin(), distinct.end());
  std::ranges::shuffle(words, std::mt19937_64(words.size()));
  return words;
}

std::string item_name(uint64_t number, size_t bytes) {
  const fmt::format_int digits(10'000'000 + number);
  std::string name = "user:";
  name.resize(bytes - std::min<size_t>(bytes, 8), '-');
  return name.append(digits.data(), digits.size());
}

std::string key_name(const Dataset& dataset, uint64_t number) {
  return fmt::format("{}{}:{}", kKeyPrefix, dataset.kind == Kind::kStrings ? "s" : "f", number);
}

uint64_t sweep_items(const Target& target, const Dataset& dataset, Action action, uint64_t first,
                     uint64_t count) {
  const std::string_view command = operation_for(dataset.kind, action, true).command;
  uint64_t ones = 0;
  for (uint64_t start = first; start < first + count; start += kSetupSlice) {
    const uint64_t end = std::min(first + count, start + kSetupSlice);
    Script script;
    for (uint64_t lead = start; lead < std::min(end, start + dataset.keys); ++lead) {
      const std::string key = key_name(dataset, lead % dataset.keys);
      for (uint64_t item = lead; item < end;) {
        const uint64_t batch =
            std::min(kSetupBatch, (end - item + dataset.keys - 1) / dataset.keys);
        write_command(script, command, key, batch,
                      [&] { return item_of(dataset, std::exchange(item, item + dataset.keys)); });
      }
    }
    ones += target.play(script).ones;
  }
  return ones;
}

void create_dataset(const Target& target, const Dataset& dataset) {
  remove_dataset(target, dataset);
  if (dataset.is_ordered()) return fill_ordered(target, dataset);
  if (dataset.kind == Kind::kStrings) {
    const std::string value = item_name(0, dataset.item_bytes);
    return for_each_key(target, dataset, [&](Script& script, const std::string& key) {
      script.command({"SET", key, value});
    });
  }
  if (dataset.capacity != 0) {
    for_each_key(target, dataset,
                 [&](Script& script, const std::string& key) { reserve(script, dataset, key); });
  }
  sweep_items(target, dataset, Action::kAdd, 0, dataset.preloaded);
}

void remove_dataset(const Target& target, const Dataset& dataset) {
  for_each_key(target, dataset,
               [](Script& script, const std::string& key) { script.command({"DEL", key}); });
}

Script build_round(const Workload& workload, uint64_t round) {
  const Dataset& dataset = workload.dataset;
  if (dataset.is_ordered()) return build_ordered_round(workload, round);
  Draws draws(workload.distribution, round);
  const uint64_t held_per_key = std::max<uint64_t>(1, dataset.preloaded / dataset.keys);
  // Queries miss with the items just above the preloaded ones, and adds bring those above these.
  const Action action = operation_named(workload.command).action;
  uint64_t next =
      (action == Action::kDelete ? 0 : 2 * dataset.preloaded) + (round * workload.items_per_round);
  const auto next_item = [&](uint64_t key) {
    if (dataset.universe != 0) return draws.next(dataset.universe);
    if (action != Action::kQuery && action != Action::kQueryRange) return next++;
    return ((draws.next(held_per_key) + (draws.coin() ? 0 : held_per_key)) * dataset.keys) + key;
  };
  const size_t items = action == Action::kGet ? 0 : workload.batch;
  Script script;
  for (uint64_t done = 0; done < workload.items_per_round; done += workload.batch) {
    const uint64_t key = draws.next(dataset.keys);
    if (action == Action::kQueryRange) {
      // It starts right after a value.
      const uint64_t value = integer_item(dataset, next_item(key));
      script.command({workload.command, key_name(dataset, key), fmt::to_string(value + 1),
                      fmt::to_string(value + kMaxRange)});
      continue;
    }
    uint64_t last_key = key;
    if (action == Action::kCountUnion) {
      write_command(script, workload.command, key_name(dataset, key), items - 1,
                    [&] { return key_name(dataset, ++last_key % dataset.keys); });
      continue;
    }
    write_command(script, workload.command, key_name(dataset, key), items, [&] {
      return action == Action::kQuantile ? fmt::format("0.{:03}", draws.next(1000))
                                         : item_of(dataset, next_item(key));
    });
  }
  return script;
}

}  // namespace winnow::bench
