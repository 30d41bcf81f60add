// Calls and time for each command. Every thread counts by itself, and a reader sums them.
#pragma once

#include <array>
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
  // The first takes up to 1 us, each later one four times as much, and the last all the rest.
  static constexpr size_t kBuckets = 13;
  static constexpr uint64_t upper_nanos(size_t bucket) { return uint64_t{1000} << (2 * bucket); }

  struct Total {
    uint64_t calls = 0;
    uint64_t nanos = 0;
    // The timed calls, by the time that each took.
    std::array<uint64_t, kBuckets> by_time = {};
  };

  explicit CommandCounters(size_t command_count);

  // Calls that were timed together each count with their mean.
  void add(size_t command_id, uint64_t calls, uint64_t nanos);
  void add_untimed(size_t command_id);
  // By command id, since the last reset.
  std::vector<Total> totals() const;
  uint64_t calls() const;
  void reset();
  // Likewise since the start.
  std::vector<Total> lifetime_totals() const;

 private:
  struct Cell {
    std::atomic<uint64_t> calls;
    std::atomic<uint64_t> nanos;
    std::array<std::atomic<uint64_t>, kBuckets> by_time;
  };

  Cell& cell(size_t command_id);
  std::vector<Total> sum() const;

  // Unlike its address, never that of an earlier object.
  uint64_t identity_;
  mutable std::mutex mutex_;
  std::map<std::thread::id, std::vector<Cell>> cells_;
  std::vector<Total> at_reset_;
};

}  // namespace winnow
