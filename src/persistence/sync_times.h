// How long the log's syncs take, as a histogram. Thread-safe.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

namespace winnow {

struct SyncTimes {
  static constexpr std::array<double, 10> kUpperSeconds = {1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3,
                                                           5e-3, 1e-2,   5e-2, 0.25, 1};

  void add(int64_t nanos) {
    const auto* bucket = std::ranges::lower_bound(kUpperSeconds, static_cast<double>(nanos) / 1e9);
    ++counts[static_cast<size_t>(bucket - kUpperSeconds.begin())];
    total_nanos += nanos;
  }

  // The last is for those above every bound.
  std::array<std::atomic<uint64_t>, kUpperSeconds.size() + 1> counts = {};
  std::atomic<int64_t> total_nanos = 0;
};

}  // namespace winnow
