// Calls and time for each command. Every thread counts by itself, and a reader sums them.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace winnow {

class CommandCounters {
 public:
  struct Total {
    uint64_t calls = 0;
    uint64_t nanos = 0;
  };

  explicit CommandCounters(size_t command_count);

  void add(size_t command_id, uint64_t calls, uint64_t nanos);
  // By command id, since the last reset.
  std::vector<Total> totals() const;
  void reset();

 private:
  struct Cell {
    std::atomic<uint64_t> calls;
    std::atomic<uint64_t> nanos;
  };

  std::vector<Total> sum() const;

  // Unlike its address, never that of an earlier object.
  uint64_t identity_;
  mutable std::mutex mutex_;
  std::map<std::thread::id, std::vector<Cell>> cells_;
  std::vector<Total> at_reset_;
};

}  // namespace winnow
