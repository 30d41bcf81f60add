// A byte count with a limit. Whoever allocates charges it first, so that a refusal changes nothing.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/allocation.h"
#include "winnow/result.h"

namespace winnow {

class alignas(kCacheLineBytes) MemoryBudget {
 public:
  static constexpr std::atomic<uint64_t> kNoLimit = 0;
  static constexpr uint64_t kNoCeiling = UINT64_MAX;

  // `limit_bytes` may change at any time; 0 is no limit.
  explicit MemoryBudget(const std::atomic<uint64_t>& limit_bytes) : limit_(limit_bytes) {}

  // For stored data, which must load whatever the limit is today.
  void waive_limit(bool is_waived) { is_waived_ = is_waived; }
  // A second limit, for while the process holds much more than is charged here.
  void set_ceiling(uint64_t bytes) { ceiling_.store(bytes, std::memory_order_relaxed); }

  bool has_room(size_t bytes) const { return fits(used() + bytes); }

  [[nodiscard]] bool try_charge(size_t bytes) {
    uint64_t before = used();
    while (fits(before + bytes)) {
      if (used_.compare_exchange_weak(before, before + bytes, std::memory_order_relaxed)) {
        return true;
      }
    }
    return false;
  }

  // For bookkeeping that cannot be refused. It may pass the limit.
  void charge(size_t bytes) { used_.fetch_add(bytes, std::memory_order_relaxed); }
  void release(size_t bytes) { used_.fetch_sub(bytes, std::memory_order_relaxed); }
  uint64_t used() const { return used_.load(std::memory_order_relaxed); }

  // Runs `allocate` with `bytes` charged. The charge stays unless `allocate` throws.
  template <class Allocate>
  Status spend(size_t bytes, Allocate&& allocate) {
    if (!try_charge(bytes)) return refusal();
    try {
      std::forward<Allocate>(allocate)();
    } catch (...) {
      release(bytes);
      throw;
    }
    return {};
  }

  static Error refusal() {
    return {"command not allowed when used memory > 'maxmemory'.", Error::Kind::kOverMemoryLimit};
  }

 private:
  bool fits(uint64_t total) const {
    const uint64_t limit = limit_.load(std::memory_order_relaxed);
    return limit == 0 || total <= std::min(limit, ceiling_.load(std::memory_order_relaxed)) ||
           is_waived_;
  }

  const std::atomic<uint64_t>& limit_;
  std::atomic<uint64_t> used_ = 0;
  std::atomic<uint64_t> ceiling_ = kNoCeiling;
  std::atomic<bool> is_waived_ = false;
};

}  // namespace winnow
