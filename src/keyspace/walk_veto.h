// Lets a replica end its own snapshot early, where it could otherwise only wait for it.
// Thread-safe.
#pragma once

#include <atomic>

namespace winnow {

class WalkVeto {
 public:
  void start_walk() { earlier_casts_ = is_cast_.exchange(false) ? earlier_casts_ + 1 : 0; }
  bool is_cast() const { return is_cast_; }
  void cast() { is_cast_ = true; }
  // It fails after a few walks in a row, so that one of them ends.
  bool try_to_cast() {
    if (earlier_casts_ < kMaxInARow) cast();
    return is_cast();
  }

 private:
  static constexpr int kMaxInARow = 2;

  std::atomic<bool> is_cast_ = false;
  std::atomic<int> earlier_casts_ = 0;
};

}  // namespace winnow
