// What a command may do just now. Every command reads it, and few events change it.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/allocation.h"

namespace winnow::replication {

// As a time of lease_nanos().
inline constexpr int64_t kForever = INT64_MAX;

// A lease is used for less than it is honoured, since two clocks may run at different rates.
constexpr int64_t usable_part(int64_t lease) { return lease / 10 * 9; }

struct alignas(kCacheLineBytes) Gate {
  // Until then this server has every acknowledged write.
  std::atomic<int64_t> reads_until = kForever;
  std::atomic<int64_t> writes_until = kForever;
  // Whether the keys are as at some position, and not half loaded.
  std::atomic<bool> has_whole_data = true;

  // Replication lets writes be acknowledged up to this position.
  std::atomic<uint64_t> replicated = UINT64_MAX;
  // It cannot get any further just now.
  std::atomic<bool> is_stalled = false;
  // Rises when the server stops leading. Positions of different reigns cannot be compared.
  std::atomic<uint64_t> reign = 0;
};

}  // namespace winnow::replication
