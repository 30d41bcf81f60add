// Ends the sleep of a request that waits for something else than a key. Thread-safe.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <utility>

namespace winnow {

class Alarm {
 public:
  using Time = std::chrono::steady_clock::time_point;

  Alarm(Time deadline, std::function<void()> wake) : deadline_(deadline), wake_(std::move(wake)) {}

  Time deadline() const { return deadline_; }
  bool is_late() const { return deadline_ <= std::chrono::steady_clock::now(); }
  bool has_rung() const { return has_rung_ || is_late(); }
  void reset() { has_rung_ = false; }
  void ring() {
    if (!has_rung_.exchange(true)) wake_();
  }

 private:
  Time deadline_;
  std::function<void()> wake_;
  std::atomic<bool> has_rung_ = false;
};

}  // namespace winnow
