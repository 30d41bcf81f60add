#include "server/memory_keeper.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/numbers.h"
#include "keyspace/renewal.h"
#include "server/heap.h"

namespace winnow {
namespace {

using std::chrono::milliseconds;

// Near the limit, writes could pass the allowance within the longer one.
constexpr milliseconds kCalmInterval{100};
constexpr milliseconds kWatchfulInterval{5};
constexpr milliseconds kFirstRetryPause{100};
constexpr milliseconds kMaxRetryPause{300'000};

// Of what the allocator may hold beyond the limit. The program itself takes the rest of a tenth.
uint64_t allowance(uint64_t limit) { return std::max(limit / 24, 16 * Settings::kMiB); }

class Keeper {
 public:
  explicit Keeper(ServerState& server) : server_(server) {}

  // Gives how long it may rest.
  milliseconds step() {
    heap::return_idle_pages();
    const uint64_t limit = server_.settings.max_memory_bytes;
    const uint64_t used = budget_.used();
    heap::Waste waste = limit != 0 ? heap::waste() : heap::Waste{};
    if (used + waste.bytes > limit && limit != 0) {
      heap::return_free_pages();
      waste = heap::waste();
    }
    const bool is_over =
        waste.bytes > allowance(limit) && used + waste.bytes > limit + allowance(limit);
    budget_.set_ceiling(is_over ? used : MemoryBudget::kNoCeiling);
    if (is_over && used < limit / 10 * 9) warn(used, waste.bytes);

    const bool is_near = limit != 0 && used + waste.bytes > limit / 4 * 3;
    if (is_near && !is_in_pass_ && is_pass_due(waste.gap_bytes, allowance(limit) / 2, is_over))
      is_in_pass_ = true;
    lasting_gap_bytes_ = std::min(lasting_gap_bytes_, waste.gap_bytes);
    const bool has_changed = std::exchange(last_used_, used) != used;
    if (!is_in_pass_ || server_.is_loading)
      return is_near && has_changed ? kWatchfulInterval : kCalmInterval;
    renew_some();
    // The clients get a share of the core, if they have no other.
    return is_over ? milliseconds(0) : kWatchfulInterval;
  }

 private:
  // A pass misses the gaps that open behind it, so what it has left is tried again while writes
  // are refused. Some gaps never close, so that is ever less often.
  bool is_pass_due(uint64_t gap_bytes, uint64_t harmless_bytes, bool is_over) {
    if (gap_bytes <= harmless_bytes) retry_pause_ = kFirstRetryPause;
    if (gap_bytes > lasting_gap_bytes_ + harmless_bytes) return true;
    if (!is_over || gap_bytes <= harmless_bytes ||
        std::chrono::steady_clock::now() < last_pass_end_ + retry_pause_)
      return false;
    retry_pause_ = std::min(2 * retry_pause_, kMaxRetryPause);
    return true;
  }

  void warn(uint64_t used, uint64_t waste_bytes) {
    const auto now = std::chrono::steady_clock::now();
    if (now < quiet_until_) return;
    quiet_until_ = now + std::chrono::minutes(1);
    spdlog::warn(
        "Keys take {}, and the gaps between them {} more. Writes that need memory are refused "
        "until those close",
        format_byte_size(used), format_byte_size(waste_bytes));
  }

  void renew_some() {
    const auto end = std::chrono::steady_clock::now() + kWatchfulInterval;
    while (renewal_.step()) {
      std::this_thread::yield();
      if (std::chrono::steady_clock::now() >= end) return;
    }
    is_in_pass_ = false;
    last_pass_end_ = std::chrono::steady_clock::now();
    lasting_gap_bytes_ = heap::waste().gap_bytes;
    spdlog::debug("Moved the keys together; gaps of {} are left",
                  format_byte_size(lasting_gap_bytes_));
  }

  ServerState& server_;
  MemoryBudget& budget_ = server_.keyspace.budget();
  bool is_in_pass_ = false;
  Renewal renewal_{server_.keyspace};
  // What the last pass could not close.
  uint64_t lasting_gap_bytes_ = 0;
  std::chrono::steady_clock::time_point last_pass_end_;
  milliseconds retry_pause_ = kFirstRetryPause;
  uint64_t last_used_ = 0;
  std::chrono::steady_clock::time_point quiet_until_;
};

}  // namespace

std::jthread keep_memory(ServerState& server) {
  return std::jthread([&server](const std::stop_token& stop) {
    heap::fill_lowest_gaps_first();
    Keeper keeper(server);
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    while (!stop.stop_requested()) {
      milliseconds rest = kCalmInterval;
      try {
        rest = keeper.step();
      } catch (const std::bad_alloc&) {
        spdlog::warn("The system refused the memory to move a key");
      }
      stopped.wait_for(lock, stop, rest, [] { return false; });
    }
  });
}

}  // namespace winnow
