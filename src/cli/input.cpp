#include "cli/input.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "base/text.h"

namespace winnow::cli {
namespace {

struct stat status_of(int descriptor) {
  struct stat status{};
  fstat(descriptor, &status);
  return status;
}

// Gives its output, or -1 with errno set. Any step that fails ends it, also one within a pipeline.
int start_command(const std::string& command, pid_t& process) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return -1;
  const Descriptor writing(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, writing.get(), STDOUT_FILENO);
  std::array<std::string, 5> words{"bash", "-eo", "pipefail", "-c", command};
  std::array<char*, 6> arguments{};
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  errno = posix_spawnp(&process, "bash", &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return process != 0 ? ends[0] : -1;
}

}  // namespace

Input::Input(const Task& task) : name_(task.file), descriptor_(open_for(task)) {
  if (descriptor() < 0)
    throw std::runtime_error(
        fmt::format("{}: {}", printable(name_), std::generic_category().message(errno)));
}

Input::~Input() {
  if (command_ != 0) kill(command_, SIGTERM);
}

int Input::open_for(const Task& task) {
  if (!task.export_command.empty()) {
    name_ = "the command's output";
    return start_command(task.export_command, command_);
  }
  if (task.file != "-") return open(task.file.c_str(), O_RDONLY | O_CLOEXEC);
  name_ = "standard input";
  return dup(STDIN_FILENO);
}

void Input::finish() {
  int status = 0;
  if (command_ != 0 && waitpid(command_, &status, 0) < 0)
    throw std::runtime_error("the command's end is unknown");
  command_ = 0;
  if (status == 0) return;
  throw std::runtime_error(WIFEXITED(status)
                               ? fmt::format("the command exited with {}", WEXITSTATUS(status))
                               : "the command was killed");
}

bool Input::is_regular_file() const { return S_ISREG(status_of(descriptor()).st_mode); }

uint64_t Input::size() const {
  return is_regular_file() ? static_cast<uint64_t>(status_of(descriptor()).st_size) : 0;
}

// Lines are counted in up to 256 blocks, spread evenly.
uint64_t Input::capacity_for_items() const {
  constexpr uint64_t kBlockBytes = uint64_t{64} << 10U;
  constexpr uint64_t kMaxCapacity = uint64_t{1} << 30U;
  const uint64_t bytes = size();
  uint64_t sampled = 0;
  uint64_t lines = 1;
  std::string block(kBlockBytes, '\0');
  for (uint64_t at = 0; at < bytes; at += std::max(kBlockBytes, bytes / 256)) {
    const ssize_t got = pread(descriptor(), block.data(), block.size(), static_cast<off_t>(at));
    const std::string_view text(block.data(), static_cast<size_t>(std::max<ssize_t>(got, 0)));
    sampled += text.size();
    lines += static_cast<uint64_t>(
        std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r')));
  }
  const double all = static_cast<double>(lines) * static_cast<double>(bytes + 1) /
                     static_cast<double>(sampled + 1);
  return std::clamp<uint64_t>(static_cast<uint64_t>(1.25 * all), 100, kMaxCapacity);
}

}  // namespace winnow::cli
