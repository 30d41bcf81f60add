#include "server/memory_keeper.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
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
    lasting_gap_bytes_ = std::min(lasting_gap_bytes_, waste.gap_bytes);
    if (!cursor_ && is_near && waste.gap_bytes > lasting_gap_bytes_ + (allowance(limit) / 2))
      cursor_ = 0;
    const bool has_changed = std::exchange(last_used_, used) != used;
    if (!cursor_ || server_.is_loading)
      return is_near && has_changed ? kWatchfulInterval : kCalmInterval;
    renew_some();
    // The clients get a share of the core, if they have no other.
    return is_over ? milliseconds(0) : kWatchfulInterval;
  }

 private:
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
    do {
      cursor_ = renew_keys(server_.keyspace, *cursor_);
      std::this_thread::yield();
    } while (cursor_ != 0 && std::chrono::steady_clock::now() < end);
    if (cursor_ != 0) return;
    cursor_.reset();
    lasting_gap_bytes_ = heap::waste().gap_bytes;
    spdlog::debug("Moved the keys together; gaps of {} are left",
                  format_byte_size(lasting_gap_bytes_));
  }

  ServerState& server_;
  MemoryBudget& budget_ = server_.keyspace.budget();
  // Of the pass over the keys that is under way.
  std::optional<uint64_t> cursor_;
  // What the last pass could not close.
  uint64_t lasting_gap_bytes_ = 0;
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
