// A clock that starts at the wall clock's time and does not follow its steps.
//
// Across a restart only the wall clock tells how much time has passed. So the owner stores lag(),
// and has it stored again when notice_step() says so.
#pragma once

#include <cstdint>

#include "base/clock.h"

namespace winnow {

class UnsteppedClock {
 public:
  explicit UnsteppedClock(int64_t lag_millis);
  UnsteppedClock(const UnsteppedClock&) = delete;
  UnsteppedClock& operator=(const UnsteppedClock&) = delete;
  ~UnsteppedClock();

  UnixMillis now() const { return (steady_nanos() + offset_nanos_) / kNanosPerMilli; }
  // How far it is behind the wall clock, in milliseconds.
  int64_t lag() const;

  // Several times a second, from one thread. Gives whether the lag of any clock has changed.
  static bool notice_step();

 private:
  // From the steady clock.
  int64_t offset_nanos_;
};

}  // namespace winnow
