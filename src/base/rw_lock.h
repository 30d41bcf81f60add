// A reader-writer lock in four bytes, for sections that mostly last nanoseconds.
//
// It spins briefly and then sleeps. A waiting writer holds new readers back, so the readers of a
// hot key cannot starve it, as they do with std::shared_mutex. It is not reentrant.
#pragma once

#include <atomic>
#include <cstdint>

namespace winnow {

class RwLock {
 public:
  bool try_lock() {
    uint32_t idle = 0;
    return state_.compare_exchange_strong(idle, kWriter, std::memory_order_acquire);
  }

  void lock() {
    if (!try_lock()) wait_to_write();
  }

  void unlock() {
    if ((state_.exchange(0, std::memory_order_release) & kSleepers) != 0) state_.notify_all();
  }

  bool try_lock_shared() {
    uint32_t state = state_.load(std::memory_order_relaxed);
    while ((state & (kWriter | kWriterWaits)) == 0) {
      if (state_.compare_exchange_weak(state, state + 1, std::memory_order_acquire)) return true;
    }
    return false;
  }

  void lock_shared() {
    if (!try_lock_shared()) wait_to_read();
  }

  void unlock_shared() {
    const uint32_t before = state_.fetch_sub(1, std::memory_order_release);
    if ((before & (kSleepers | kReaders)) == (kSleepers | 1U)) state_.notify_all();
  }

  // They spin as lock() and lock_shared() do, but give up where those would sleep.
  bool lock_if_soon() { return try_lock() || spin_for(&RwLock::try_lock); }
  bool lock_shared_if_soon() { return try_lock_shared() || spin_for(&RwLock::try_lock_shared); }

 private:
  static constexpr uint32_t kWriter = 1U << 31U;
  static constexpr uint32_t kWriterWaits = 1U << 30U;
  // Stays set until a writer unlocks, which wakes everyone.
  static constexpr uint32_t kSleepers = 1U << 29U;
  static constexpr uint32_t kReaders = kSleepers - 1;

  bool spin_for(bool (RwLock::*attempt)());
  void wait_to_write();
  void wait_to_read();
  void pause(uint32_t seen, uint32_t attempt);

  std::atomic<uint32_t> state_ = 0;
};

}  // namespace winnow
