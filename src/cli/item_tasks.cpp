#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "cli/item_stream.h"
#include "cli/output.h"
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

void reserve(Link& link, const Task& task, const Input& input) {
  constexpr uint64_t kCapacityForAPipe = 1'000'000;
  const uint64_t fitting = input.is_regular_file() ? input.capacity_for_items() : kCapacityForAPipe;
  const std::string capacity = std::to_string(task.capacity != 0 ? task.capacity : fitting);
  const std::string error = task.error.empty() ? "0.01" : task.error;
  std::vector<std::string_view> words{family_of(task.type).reserve, task.key, error, capacity};
  if (task.type == "cuckoo") words = {words[0], task.key, capacity, "ERROR", error};
  if (!task.seed.empty()) words.insert(words.end(), {"SEED", task.seed});
  if (!task.prefix_length.empty()) words.insert(words.end(), {"PREFIXLEN", task.prefix_length});
  link.send(words);
  checked(link.read());
}

}  // namespace

void load(const Task& task) {
  Input input(task);
  ItemReader reader(input.descriptor(), input.name(), task.format);
  Link link(task.server);
  const Progress clock("");
  if (!reader.read_ahead() && task.completes)
    throw std::runtime_error(
        printable(input.name()) +
        " has no items, as after a failed export: nothing is declared complete");
  Reply stats = filter_stats(link, task.key);
  const bool is_new = stats.is_null();
  if (!is_new &&
      (task.capacity != 0 || !(task.type + task.error + task.seed + task.prefix_length).empty()))
    throw std::runtime_error(printable(task.key) +
                             " exists: only rebuild can change its type or parameters");
  if (is_new) {
    reserve(link, task, input);
    stats = filter_stats(link, task.key);
  }
  std::vector<std::string_view> head{family_of(stats["type"].text).add, task.key};
  if (stats["type"].text == "cuckoo") head.emplace_back("ITEMS");
  uint64_t count = 0;
  try {
    count = stream_items(link, head, reader, input.size());
    input.finish();
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}\n{} holds only some of the items, or none",
                                         error.what(), printable(task.key)));
  }
  // An add makes a filter that was removed anew, without the earlier items.
  if (filter_stats(link, task.key)["created_at"].text != stats["created_at"].text)
    throw std::runtime_error(printable(task.key) +
                             " was replaced during the load, and lacks some items");
  if (task.completes) link.call({"FILTER.COMPLETE", task.key});
  print(fmt::format("Loaded {} items into {}{} in {:.1f} s{}\n", count,
                    is_new ? "the new filter " : "", printable(task.key), clock.seconds(),
                    task.completes ? "; it is complete" : ""));
}

void check(const Task& task) {
  Input input(task);
  ItemReader reader(input.descriptor(), input.name(), task.format);
  Link link(task.server);
  const Reply stats = filter_stats(link, task.key);
  if (stats.is_null()) throw std::runtime_error("there is no filter " + printable(task.key));
  if (stats["state"].text == "degraded")
    complain("the filter is degraded, so any item may be present");
  const std::string_view query =
      stats["state"].text == "complete" ? "FILTER.CHECK" : family_of(stats["type"].text).query;
  const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  stream_items(link, {query, task.key}, reader, input.size(),
               [&](const auto& items, const Reply& answers) {
                 std::string lines;
                 for (size_t i = 0; i < items.size(); ++i) {
                   if (answers.elements.at(i).is_yes() != task.wants_absent)
                     lines.append(is_terminal ? printable(items[i]) : items[i]).append("\n");
                 }
                 print(lines);
               });
  input.finish();
  if (filter_stats(link, task.key)["created_at"].text != stats["created_at"].text &&
      query != "FILTER.CHECK")
    throw std::runtime_error(printable(task.key) + " was replaced during the check");
}

}  // namespace winnow::cli
