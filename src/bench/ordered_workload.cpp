#include "bench/ordered_workload.h"

#include <algorithm>
#include <random>

#include "bench/draws.h"

namespace winnow::bench {
namespace {

constexpr size_t kPrefixBytes = 3;

class RequestWriter {
 public:
  RequestWriter(const Dataset& dataset, Distribution distribution, uint64_t seed)
      : dataset_(dataset), draws_(distribution, seed), engine_(~seed) {}

  uint64_t draw(uint64_t count) { return draws_.next(std::max<uint64_t>(count, 1)); }

  // A command on `count` members, which next() gives.
  template <class Next>
  void write(Script& script, std::string_view command, uint64_t key, size_t count, Next next) {
    std::vector<std::string> words{std::string(command), key_name(dataset_, key)};
    const auto add = [&](std::initializer_list<std::string> more) {
      words.insert(words.end(), more);
    };
    if (command == "ZADDEX") add({"EX", "5"});
    const uint64_t first = next();
    const std::string name = member_name(dataset_, first);
    const std::string prefix =
        name.substr(0, dataset_.words != nullptr ? kPrefixBytes : name.size() - 2);
    if (command == "ZRANGE") {
      add({score(first), "+inf", "BYSCORE", "LIMIT", "0", "100", "WITHSCORES"});
    } else if (command == "ZRANGEBYLEX") {
      add({"[" + prefix, "(" + prefix + "\xff", "LIMIT", "0", "10"});
    } else if (command == "TRIE.PREFIX") {
      add({prefix, "LIMIT", "10"});
    } else if (command == "ZCOUNT") {
      add({score(first), "+inf"});
    } else if (command == "TRIE.SET" || command == "VMAP.PUT") {
      add({name, "1"});
    } else if (command != "ZPOPMIN") {
      for (size_t i = 0; i < count; ++i) {
        const uint64_t member = i == 0 ? first : next();
        if (command.starts_with("ZADD")) add({score(member)});
        if (command == "ZINCRBY") add({dataset_.scores == ScoreForm::kTies ? "1" : score(0)});
        add({member_name(dataset_, member)});
      }
    }
    script.begin(words.size());
    for (const std::string& word : words) script.word(word);
  }

 private:
  std::string score(uint64_t member) {
    switch (dataset_.scores) {
      case ScoreForm::kIntegers:
        return fmt::to_string(engine_() % 1'000'000'000);
      case ScoreForm::kFractions:
        return fmt::to_string(std::uniform_real_distribution<double>(0, 1000)(engine_));
      case ScoreForm::kTimestamps:
        return fmt::to_string(1'800'000'000'000 + (member * 3));
      default:
        return fmt::to_string(dataset_.scores == ScoreForm::kTies ? engine_() % 100 : 0);
    }
  }

  const Dataset& dataset_;
  Draws draws_;
  std::mt19937_64 engine_;
};

}  // namespace

// A factor that is prime to 10^7 scatters the numbers, as ids that arrive at random are.
std::string member_name(const Dataset& dataset, uint64_t number) {
  constexpr uint64_t kRun = 10'000'000;
  if (dataset.words != nullptr) return (*dataset.words)[number % dataset.words->size()];
  std::string name = item_name((number / kRun * kRun) + (number % kRun * 6'180'339 % kRun),
                               dataset.item_bytes + 1);
  return name.erase(name.size() - 8, number < kRun ? 1 : 0);
}

void fill_ordered(const Target& target, const Dataset& dataset) {
  constexpr uint64_t kSlice = 500'000;
  const bool is_set = dataset.kind == Kind::kSortedSet;
  const std::string_view other = dataset.kind == Kind::kTrie ? "TRIE.SET" : "VMAP.PUT";
  for (uint64_t key = 0; key < dataset.keys && dataset.shards != 0; ++key)
    target.call({"ZRESERVE", key_name(dataset, key), "SHARDS", fmt::to_string(dataset.shards)});
  RequestWriter writer(dataset, Distribution::kUniform, UINT64_MAX);
  for (uint64_t first = 0; first < dataset.preloaded; first += kSlice) {
    Script script;
    for (uint64_t member = first; member < std::min(dataset.preloaded, first + kSlice); ++member)
      writer.write(script, is_set ? "ZADD" : other, member % dataset.keys, 1,
                   [&] { return member; });
    target.play(script, {.connections = 2, .pipeline = 256});
  }
}

Script build_ordered_round(const Workload& workload, uint64_t round) {
  using Action = Operation::Action;
  const Dataset& dataset = workload.dataset;
  const Action action = operation_named(workload.command).action;
  RequestWriter writer(dataset, workload.distribution, round);
  uint64_t next = (action == Action::kAdd ? dataset.preloaded : 0) +
                  (workload.starts_empty_each_round ? 0 : round * workload.items_per_round);
  const bool is_in_turn =
      action == Action::kDelete || (action == Action::kAdd && dataset.universe == 0);
  const uint64_t per_key = std::max(dataset.universe, dataset.preloaded) / dataset.keys;
  Script script;
  for (uint64_t done = 0; done < workload.items_per_round; done += workload.batch) {
    const uint64_t key = is_in_turn ? next % dataset.keys : writer.draw(dataset.keys);
    writer.write(script, workload.command, key, workload.batch,
                 [&] { return is_in_turn ? next++ : (writer.draw(per_key) * dataset.keys) + key; });
  }
  return script;
}

}  // namespace winnow::bench
