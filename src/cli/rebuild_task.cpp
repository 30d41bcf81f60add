// A rebuild in the safe order: begin, wait for the writes in flight, read the source, commit.
// Whatever goes wrong before the commit aborts it, and the old version goes on serving.
#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <optional>
#include <utility>

#include "base/text.h"
#include "cli/item_stream.h"
#include "cli/output.h"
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

std::string begin(Link& link, const Task& task, uint64_t fitting_capacity) {
  const uint64_t wanted = task.capacity != 0 ? task.capacity : fitting_capacity;
  const std::string capacity = wanted != 0 ? std::to_string(wanted) : "";
  std::vector<std::string_view> words{"FILTER.BEGIN", task.key, "WATERMARK", "1"};
  for (const auto& [name, value] : {std::pair{"TYPE", &task.type},
                                    {"CAPACITY", &capacity},
                                    {"ERROR", &task.error},
                                    {"SEED", &task.seed},
                                    {"PREFIXLEN", &task.prefix_length}}) {
    if (!value->empty()) words.insert(words.end(), {name, *value});
  }
  link.send(words);
  return checked(link.read()).text;
}

// Its writer starts only once it is opened. Those of /dev/stdin and of <(...) run already.
bool is_named_pipe(const std::string& path) {
  return std::filesystem::is_fifo(path) && !path.starts_with("/dev/") &&
         !path.starts_with("/proc/");
}

// Its writer has read the source too early to see the rows that were in flight.
void refuse_early_data(Link& link, const Task& task, const Input& input) {
  pollfd waiting{.fd = input.descriptor(), .events = POLLIN, .revents = 0};
  if (poll(&waiting, 1, 0) > 0 && filter_stats(link, task.key)["rebuild_items"].integer() != 0)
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

}  // namespace

void rebuild(const Task& task) {
  // These two start their writer when they are opened, which must be after the wait.
  std::optional<Input> input;
  if (task.export_command.empty() && !is_named_pipe(task.file)) input.emplace(task);
  const bool is_file = input && input->is_regular_file();
  if (is_file && !task.is_source_unchanged) {
    throw std::runtime_error(
        "a file lacks the rows that were added since it was made: export with --exec, or give "
        "--unchanged if there are none");
  }
  Link link(task.server);
  const Progress clock("");
  const Reply old = filter_stats(link, task.key);
  const uint64_t fitting = is_file ? input->capacity_for_items() : 0;
  note_signals();
  const std::string version = begin(
      link, task, std::cmp_greater(fitting, old["reserved_capacity"].integer()) ? fitting : 0);
  uint64_t count = 0;
  try {
    if (!task.is_source_unchanged) poll(nullptr, 0, static_cast<int>(task.settle_seconds * 1000));
    stop_if_interrupted();
    if (input && !task.is_source_unchanged) refuse_early_data(link, task, *input);
    if (!input) input.emplace(task);
    ItemReader reader(input->descriptor(), input->name(), task.format);
    count = stream_items(link, {"FILTER.BACKFILL", task.key, version, "ITEMS"}, reader,
                         input->size(), {}, stop_if_interrupted);
    input->finish();
    stop_if_interrupted();
    if (!task.is_input_whole) {
      refuse_if_short(count, static_cast<uint64_t>(old["items"].integer()),
                      !is_file && task.export_command.empty(), reader);
    }
    link.call({"FILTER.BACKFILL", task.key, version, "WATERMARK", "1", "ITEMS"});
  } catch (const std::runtime_error& error) {
    complain(is_interrupted != 0 ? "interrupted" : error.what());
    Link(task.server).call({"FILTER.ABORT", task.key, version});
    throw std::runtime_error("the rebuild is aborted, and the old version serves");
  }
  link.call({"FILTER.COMMIT", task.key, version});
  if (filter_stats(link, task.key)["state"].text != "complete")
    throw std::runtime_error(
        "the filter was degraded during the rebuild, and still is: rebuild it again");
  print(fmt::format("Version {} of {} serves, after {} items in {:.1f} s\n", version,
                    printable(task.key), count, clock.seconds()));
}

}  // namespace winnow::cli
