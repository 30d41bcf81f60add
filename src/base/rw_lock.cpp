#include "base/rw_lock.h"

#include <hwy/cache_control.h>

namespace winnow {
namespace {

// Some tens of microseconds: about what it costs to sleep and be woken.
constexpr uint32_t kSpinsBeforeSleep = 1024;

}  // namespace

bool RwLock::spin_for(bool (RwLock::*attempt)()) {
  for (uint32_t spins = 0; spins < kSpinsBeforeSleep; ++spins) {
    hwy::Pause();
    if ((this->*attempt)()) return true;
  }
  return false;
}

void RwLock::wait_to_write() {
  for (uint32_t attempt = 0;; ++attempt) {
    uint32_t state = state_.load(std::memory_order_relaxed);
    if ((state & (kWriter | kReaders)) == 0) {
      if (state_.compare_exchange_weak(state, kWriter | (state & kSleepers),
                                       std::memory_order_acquire)) {
        return;
      }
    } else if ((state & (kWriter | kWriterWaits)) == 0) {
      state_.compare_exchange_weak(state, state | kWriterWaits, std::memory_order_relaxed);
    } else {
      pause(state, attempt);
    }
  }
}

void RwLock::wait_to_read() {
  for (uint32_t attempt = 0; !try_lock_shared(); ++attempt) {
    const uint32_t state = state_.load(std::memory_order_relaxed);
    if ((state & (kWriter | kWriterWaits)) != 0) pause(state, attempt);
  }
}

void RwLock::pause(uint32_t seen, uint32_t attempt) {
  if (attempt < kSpinsBeforeSleep) {
    hwy::Pause();
  } else if (state_.compare_exchange_strong(seen, seen | kSleepers, std::memory_order_relaxed)) {
    state_.wait(seen | kSleepers, std::memory_order_relaxed);
  }
}

}  // namespace winnow
