// A rebuild in the safe order: begin, wait for the writes in flight, read the source, commit.
// Whatever goes wrong before the commit aborts it, and the old version goes on serving.
#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <optional>
#include <ranges>
#include <utility>

#include "base/text.h"
#include "cli/item_stream.h"
#include "cli/output.h"
#include "cli/parts.h"
#include "cli/progress.h"

namespace winnow::cli {
namespace {

volatile std::sig_atomic_t is_interrupted = 0;  // NOLINT(*-avoid-non-const-global-variables)

// Without SA_RESTART, a wait or a read then fails. A second signal ends the program.
void note_signals() {
  struct sigaction action{};
  action.sa_handler = [](int) { is_interrupted = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // As under nohup, one that is ignored stays so.
    struct sigaction before{};
    sigaction(signal, nullptr, &before);
    if (before.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
}

void stop_if_interrupted() {
  if (is_interrupted != 0) throw std::runtime_error("interrupted");
}

// Gives the new version's number.
std::string begin(Router& router, const Task& task, const std::string& key, const Reply& old,
                  uint64_t fitting_capacity) {
  uint64_t wanted =
      part_capacity(task.capacity != 0 ? task.capacity : fitting_capacity, task.parts);
  if (task.capacity == 0 && std::cmp_less_equal(wanted, old["reserved_capacity"].integer()))
    wanted = 0;
  const std::string capacity = wanted != 0 ? std::to_string(wanted) : "";
  std::vector<std::string_view> words{"FILTER.BEGIN", key, "WATERMARK", "1"};
  for (const auto& [name, value] : {std::pair{"TYPE", &task.type},
                                    {"CAPACITY", &capacity},
                                    {"ERROR", &task.error},
                                    {"SEED", &task.seed},
                                    {"PREFIXLEN", &task.prefix_length}}) {
    if (!value->empty()) words.insert(words.end(), {name, *value});
  }
  router.send(words);
  return checked(router.read()).text;
}

// Its writer starts only once it is opened. Those of /dev/stdin and of <(...) run already.
bool is_named_pipe(const std::string& path) {
  return std::filesystem::is_fifo(path) && !path.starts_with("/dev/") &&
         !path.starts_with("/proc/");
}

// Its writer has read the source too early to see the rows that were in flight.
void refuse_early_data(Router& router, const std::vector<std::string>& keys, const Input& input) {
  pollfd waiting{.fd = input.descriptor(), .events = POLLIN, .revents = 0};
  const auto takes_adds = [&](const std::string& key) {
    return filter_stats(router, key)["rebuild_items"].integer() != 0;
  };
  if (poll(&waiting, 1, 0) > 0 && std::ranges::any_of(keys, takes_adds))
    throw std::runtime_error(
        "the pipe's data is older than the rebuild, and the filter is taking adds: use --exec");
}

// A pipe ends alike whether its writer is done or dead, so only its content can tell.
void refuse_if_short(uint64_t count, uint64_t held, bool is_pipe, const ItemReader& reader) {
  // A writer that dies has mostly sent whole buffers, and so ends within a line.
  constexpr uint64_t kLeastBufferBytes = 4096;
  std::string sign;
  if (count < (is_pipe ? held : std::min<uint64_t>(held, 1)))
    sign = fmt::format("has {} items, and the filter {}", count, held);
  if (is_pipe && reader.bytes_read() >= kLeastBufferBytes && reader.has_ended_within_a_line())
    sign = "ends within a line";
  if (!sign.empty())
    throw std::runtime_error(
        fmt::format("the input {}, so it may have been cut short: if not, give --whole", sign));
}

using Names = std::vector<std::string>;

// One shard's failure must not leave the other shards' parts as they are.
void end_each(const Task& task, std::string_view command, const Names& keys,
              const Names& versions) {
  std::optional<Router> router;
  size_t failures = 0;
  for (const auto& [key, version] : std::views::zip(keys, versions)) {
    try {
      if (!router) router.emplace(task.server);
      router->call({command, key, version});
    } catch (const std::runtime_error& error) {
      if (failures++ == 0)
        complain(fmt::format("{} {}: {}", command, printable(key), error.what()));
      router.reset();
    }
  }
  if (failures != 0)
    throw std::runtime_error(fmt::format(
        "{} of {} keys may be left in their rebuild, which --abort ends", failures, keys.size()));
}

void abort_any(const Task& task, const Names& keys) {
  Router router(task.server);
  size_t count = 0;
  for (const std::string& key : keys) {
    const Reply version = filter_stats(router, key)["rebuild_version"];
    if (version.is_null()) continue;
    router.call({"FILTER.ABORT", key, version.text});
    ++count;
  }
  print(count == 0 ? fmt::format("{} is in no rebuild\n", printable(task.key))
                   : fmt::format("Aborted the rebuild of {} of {} keys\n", count, keys.size()));
}

void require_complete(Router& router, const Names& keys) {
  for (const std::string& key : keys) {
    if (filter_stats(router, key)["state"].text != "complete")
      throw std::runtime_error(
          "the filter was degraded during the rebuild, and still is: rebuild it again");
  }
}

}  // namespace

void rebuild(const Task& task) {
  const Names keys = keys_of(task);
  if (task.aborts) return abort_any(task, keys);
  // These two start their writer when they are opened, which must be after the wait.
  std::optional<Input> input;
  if (task.export_command.empty() && !is_named_pipe(task.file)) input.emplace(task);
  const bool is_file = input && input->is_regular_file();
  if (is_file && !task.is_source_unchanged) {
    throw std::runtime_error(
        "a file lacks the rows that were added since it was made: export with --exec, or give "
        "--unchanged if there are none");
  }
  Router router(task.server);
  const Progress clock("");
  const uint64_t fitting = is_file ? input->capacity_for_items() : 0;
  note_signals();
  Names versions;
  uint64_t held = 0;
  uint64_t count = 0;
  try {
    for (const std::string& key : keys) {
      const Reply old = filter_stats(router, key);
      held += static_cast<uint64_t>(old["items"].integer());
      const bool has_no_guide = !is_file && old.is_null();
      versions.push_back(
          begin(router, task, key, old, has_no_guide ? Input::kCapacityForAPipe : fitting));
    }
    if (!task.is_source_unchanged) poll(nullptr, 0, static_cast<int>(task.settle_seconds * 1000));
    stop_if_interrupted();
    if (input && !task.is_source_unchanged) refuse_early_data(router, keys, *input);
    if (!input) input.emplace(task);
    ItemReader reader(input->descriptor(), input->name(), task.format);
    Heads heads;
    for (const auto& [key, version] : std::views::zip(keys, versions))
      heads.push_back({"FILTER.BACKFILL", key, version, "ITEMS"});
    count = stream_items(router, heads, reader, input->size(), {}, stop_if_interrupted);
    input->finish();
    stop_if_interrupted();
    if (!task.is_input_whole)
      refuse_if_short(count, held, !is_file && task.export_command.empty(), reader);
    for (const auto& [key, version] : std::views::zip(keys, versions))
      router.call({"FILTER.BACKFILL", key, version, "WATERMARK", "1", "ITEMS"});
  } catch (const std::runtime_error& error) {
    if (versions.empty()) throw;
    complain(is_interrupted != 0 ? "interrupted" : error.what());
    end_each(task, "FILTER.ABORT", keys, versions);
    throw std::runtime_error("the rebuild is aborted, and the old version serves");
  }
  end_each(task, "FILTER.COMMIT", keys, versions);
  require_complete(router, keys);
  print(fmt::format("Version {} of {} serves, after {} items in {:.1f} s\n", versions.front(),
                    printable(task.key), count, clock.seconds()));
}

}  // namespace winnow::cli
