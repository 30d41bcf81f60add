// Checks the invariants of values: one on request, and all of them on a schedule.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string_view>

#include "base/background.h"
#include "keyspace/key_access.h"

namespace winnow {

class Validator {
 public:
  explicit Validator(Keyspace& keyspace) : keyspace_(keyspace) {}
  Validator(const Validator&) = delete;
  Validator& operator=(const Validator&) = delete;
  ~Validator() { is_stopping_ = true; }

  // The key is locked. With `lets_go`, that is the shared lock, and writers get in between parts.
  Status check(KeyAccess& keys, Key key, bool lets_go);
  // Starts a round over all keys, on a thread of its own, if the last one ended so long ago. 0 is
  // never. Only one thread calls it.
  void tick(std::chrono::seconds interval);

  uint64_t checks() const { return checks_; }
  uint64_t failures() const { return failures_; }

 private:
  void run_round();

  Keyspace& keyspace_;
  std::atomic<uint64_t> checks_ = 0;
  std::atomic<uint64_t> failures_ = 0;
  std::atomic<bool> is_stopping_ = false;
  // Of the steady clock; INT64_MAX during a round.
  std::atomic<int64_t> idle_since_nanos_ = steady_nanos();
  Background thread_{1};
};

}  // namespace winnow
