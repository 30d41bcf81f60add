#include "server/heap.h"

#include <fmt/format.h>
#include <jemalloc/jemalloc.h>

#include <algorithm>

// With one arena, each thread can use the gaps that any other has left.
// NOLINTNEXTLINE(readability-identifier-naming): jemalloc's name.
const char* malloc_conf = "narenas:1,dirty_decay_ms:1000";

namespace winnow::heap {
namespace {

template <class T>
T control([[maybe_unused]] const char* name, [[maybe_unused]] T* given = nullptr) {
  T value{};
#ifndef WINNOW_SANITIZE
  size_t size = sizeof value;
  mallctl(name, &value, &size, given, given != nullptr ? size : 0);
#endif
  return value;
}

void tell_arenas([[maybe_unused]] const char* verb) {
#ifndef WINNOW_SANITIZE
  mallctl(fmt::format("arena.{}.{}", MALLCTL_ARENAS_ALL, verb).c_str(), nullptr, nullptr, nullptr,
          0);
#endif
}

}  // namespace

Waste waste() {
  uint64_t refresh = 1;
  control("epoch", &refresh);
  const auto allocated = control<size_t>("stats.allocated");
  const auto beyond = [&](const char* name) {
    return std::max(control<size_t>(name), allocated) - allocated;
  };
  return {beyond("stats.resident"), beyond("stats.active")};
}

void return_idle_pages() { tell_arenas("decay"); }

void return_free_pages() { tell_arenas("purge"); }

void fill_lowest_gaps_first() {
  bool has_cache = false;
  control("thread.tcache.enabled", &has_cache);
}

}  // namespace winnow::heap
