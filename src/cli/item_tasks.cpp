#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/text.h"
#include "cli/item_stream.h"
#include "cli/output.h"
#include "cli/parts.h"
#include "cli/progress.h"

namespace winnow::cli {
namespace {

struct Family {
  std::string_view type;
  std::string_view reserve;
  std::string_view add;
  std::string_view query;
};

// The last stands for every other type too.
constexpr auto kFamilies =
    std::to_array<Family>({{"cuckoo", "CF.RESERVE", "CF.INSERT", "CF.MEXISTS"},
                           {"counting", "CBF.RESERVE", "CBF.MADD", "CBF.MEXISTS"},
                           {"range", "RF.RESERVE", "RF.ADD", "RF.MEXISTS"},
                           {"bloom", "BF.RESERVE", "BF.MADD", "BF.MEXISTS"}});

const Family& family_of(std::string_view type) {
  return *std::ranges::find(kFamilies.begin(), kFamilies.end() - 1, type, &Family::type);
}

uint64_t capacity_for(const Task& task, const Input& input) {
  if (task.capacity != 0) return task.capacity;
  return input.is_regular_file() ? input.capacity_for_items() : Input::kCapacityForAPipe;
}

void reserve(Router& router, const Task& task, const std::string& key, uint64_t whole_capacity) {
  const std::string capacity = std::to_string(part_capacity(whole_capacity, task.parts));
  const std::string error = task.error.empty() ? "0.01" : task.error;
  std::vector<std::string_view> words{family_of(task.type).reserve, key, error, capacity};
  if (task.type == "cuckoo") words = {words[0], key, capacity, "ERROR", error};
  if (!task.seed.empty()) words.insert(words.end(), {"SEED", task.seed});
  if (!task.prefix_length.empty()) words.insert(words.end(), {"PREFIXLEN", task.prefix_length});
  router.send(words);
  checked(router.read());
}

// What tells a filter from one that has taken its place.
std::string birth_of(const Reply& stats) { return stats["created_at"].text; }

}  // namespace

void load(const Task& task) {
  const std::vector<std::string> keys = keys_of(task);
  Input input(task);
  ItemReader reader(input.descriptor(), input.name(), task.format);
  Router router(task.server);
  const Progress clock("");
  if (!reader.read_ahead() && task.completes)
    throw std::runtime_error(
        printable(input.name()) +
        " has no items, as after a failed export: nothing is declared complete");
  const auto existing = static_cast<size_t>(std::ranges::count_if(
      keys, [&](const std::string& key) { return !filter_stats(router, key).is_null(); }));
  const bool has_design =
      task.capacity != 0 || !(task.type + task.error + task.seed + task.prefix_length).empty();
  if (existing != 0 && has_design)
    throw std::runtime_error(
        printable(task.key) +
        " exists: only rebuild can change its type or parameters, unless you DEL it");
  if (existing != 0 && existing != keys.size())
    throw std::runtime_error(fmt::format("only {} of the {} parts of {} exist: rebuild it",
                                         existing, keys.size(), printable(task.key)));
  const uint64_t capacity = existing == 0 ? capacity_for(task, input) : 0;
  Heads heads;
  std::vector<std::string> births;
  for (const std::string& key : keys) {
    if (existing == 0) reserve(router, task, key, capacity);
    const Reply stats = filter_stats(router, key);
    births.push_back(birth_of(stats));
    heads.push_back({family_of(stats["type"].text).add, key});
    if (stats["type"].text == "cuckoo") heads.back().emplace_back("ITEMS");
  }
  uint64_t count = 0;
  try {
    count = stream_items(router, heads, reader, input.size());
    input.finish();
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}\n{} holds only some of the items, or none",
                                         error.what(), printable(task.key)));
  }
  // An add makes a filter that was removed anew, without the earlier items.
  for (const auto& [key, birth] : std::views::zip(keys, births)) {
    if (birth_of(filter_stats(router, key)) != birth)
      throw std::runtime_error(printable(key) +
                               " was replaced during the load, and lacks some items");
  }
  for (const std::string& key : keys) {
    if (task.completes) router.call({"FILTER.COMPLETE", key});
  }
  print(fmt::format("Loaded {} items into {}{} in {:.1f} s{}\n", count,
                    existing == 0 ? "the new filter " : "", printable(task.key), clock.seconds(),
                    task.completes ? "; it is complete" : ""));
}

void check(const Task& task) {
  const std::vector<std::string> keys = keys_of(task);
  Input input(task);
  ItemReader reader(input.descriptor(), input.name(), task.format);
  Router router(task.server);
  Heads heads;
  std::vector<std::string> births;
  bool is_degraded = false;
  for (const std::string& key : keys) {
    const Reply stats = filter_stats(router, key);
    if (stats.is_null()) throw std::runtime_error("there is no filter " + printable(key));
    is_degraded |= stats["state"].text == "degraded";
    births.push_back(birth_of(stats));
    const bool is_complete = stats["state"].text == "complete";
    heads.push_back({is_complete ? "FILTER.CHECK" : family_of(stats["type"].text).query, key});
  }
  if (is_degraded) complain("the filter is degraded, so any item may be present");
  const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  stream_items(router, heads, reader, input.size(), [&](const auto& items, const auto& answers) {
    std::string lines;
    for (size_t i = 0; i < items.size(); ++i) {
      if (answers[i] != task.wants_absent)
        lines.append(is_terminal ? printable(items[i]) : items[i]).append("\n");
    }
    print(lines);
  });
  input.finish();
  for (const auto& [key, birth, head] : std::views::zip(keys, births, heads)) {
    if (birth_of(filter_stats(router, key)) != birth && head[0] != "FILTER.CHECK")
      throw std::runtime_error(printable(key) + " was replaced during the check");
  }
}

}  // namespace winnow::cli
