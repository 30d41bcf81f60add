// Error replies, by their first word. Thread-safe.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace winnow::resp {

class ErrorCounts {
 public:
  // The first also takes the errors that have no code, as some of RedisBloom's.
  static constexpr auto kCodes = std::to_array<std::string_view>(
      {"ERR", "WRONGTYPE", "OOM", "MISCONF", "LOADING", "NOAUTH", "WRONGPASS", "NOPROTO",
       "EXECABORT", "BUSYKEY", "READONLY", "NOREPLICAS", "MASTERDOWN", "MOVED", "CROSSSLOT",
       "TRYAGAIN", "CLUSTERDOWN"});

  void add(std::string_view message) {
    const auto* code = std::ranges::find(kCodes, message.substr(0, message.find(' ')));
    const auto index = static_cast<size_t>(code - kCodes.begin()) % kCodes.size();
    counts_[index].fetch_add(1, std::memory_order_relaxed);
  }
  uint64_t operator[](size_t index) const { return counts_[index]; }

 private:
  std::array<std::atomic<uint64_t>, kCodes.size()> counts_ = {};
};

}  // namespace winnow::resp
