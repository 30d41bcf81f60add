// winnow-fuzz --target=NAME CORPUS [libFuzzer's flags] puts the target's seeds into CORPUS, and
// then mutates them. Files in the place of CORPUS are checked once each.
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <ranges>

#include "fuzz/targets.h"

namespace {

using winnow::fuzz::Target;

const Target* chosen = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  using namespace winnow::fuzz;
  spdlog::set_level(spdlog::level::off);
  const std::vector<std::string> words(*argv, *argv + *argc);
  std::string names;
  for (const Target& target :
       std::array{request_targets(), value_targets(), record_targets()} | std::views::join) {
    names += fmt::format("{}\n", target.name);
    if (words.size() > 2 && words[1] == fmt::format("--target={}", target.name)) chosen = &target;
  }
  if (chosen == nullptr) {
    fmt::print("{}", names);
    std::exit(words.size() == 1 ? 0 : 2);  // NOLINT(concurrency-mt-unsafe): no thread yet
  }
  if (!std::filesystem::is_directory(words[2])) return 0;
  for (const auto& [number, seed] : std::views::enumerate(chosen->seeds()))
    std::ofstream(fmt::format("{}/seed-{}", words[2], number), std::ios::binary) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  chosen->check({data, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)
