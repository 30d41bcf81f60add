#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <exception>
#include <memory>

#include "base/numbers.h"
#include "persistence/maintenance.h"
#include "server/instances.h"
#include "server/options.h"
#include "server/server.h"
#include "settings/setting_table.h"
#include "types/catalog.h"
#include "winnow/simd.h"

namespace winnow {
namespace {

void raise_descriptor_limit(uint64_t max_clients) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max < max_clients) {
    spdlog::warn("maxclients is {}, but the process may open only {} files", max_clients,
                 limit.rlim_max);
  }
}

Result<int> inspect(Directory& directory, ServerState& state, Task task) {
  if (!directory.lock(false)) return Error{directory.path_of("") + " does not exist"};
  // Or the next start would create a lost filter anew, and trust it.
  const auto add_declared = [&] {
    const Status created = create_declared_instances(state);
    if (!created) throw StorageError(created.error().message);
  };
  fmt::print("{}\n", task == Task::kCheck
                         ? check_directory(directory, state.keyspace, state.types)
                         : repair_directory(directory, state.keyspace, state.types, add_declared));
  return 0;
}

Result<int> run(int argc, const char* const* argv) {
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
  // A closed log pipe must not end the server.
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  // Nor must a file size limit: the log treats it as a full disk.
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  static Settings settings;
  const auto task = read_options(argc, argv, settings);
  if (!task) return task.error();
  if (*task == Task::kExit || *task == Task::kExitWithFailure) return *task == Task::kExit ? 0 : 1;
  if (settings.dir.empty()) return Error{"dir must not be empty"};
  auto state = std::make_unique<ServerState>(settings, full_catalog(), directory_at(settings.dir));
  if (*task != Task::kServe) return inspect(*directory_at(settings.dir), *state, *task);

  const uint64_t max_memory = settings.max_memory_bytes;
  spdlog::info("Winnow {}, SIMD target {}, threads {}, maxmemory {}, durability {}",
               winnow_version(), simd_target(), settings.threads,
               max_memory == 0 ? "unlimited" : format_byte_size(max_memory),
               find_setting("durability")->show(settings));
  raise_descriptor_limit(settings.max_clients);
  if (const Status outcome = run_server(*state); !outcome) return outcome.error();
  spdlog::info("Stopped");
#ifndef __SANITIZE_ADDRESS__
  // Freeing every key would only delay the exit, unless leaks are being looked for.
  std::ignore = state.release();
#endif
  return 0;
}

}  // namespace
}  // namespace winnow

int main(int argc, char** argv) {
  std::string complaint;
  try {
    const auto exit_code = winnow::run(argc, argv);
    if (exit_code) return *exit_code;
    complaint = exit_code.error().message;
  } catch (const std::exception& error) {
    complaint = error.what();
  }
  std::ignore = std::fprintf(stderr, "winnow-server: %s\n", complaint.c_str());
  return 1;
}
