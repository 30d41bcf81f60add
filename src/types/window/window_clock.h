// A window filter's time: the wall clock's, less a lag that is stored and replicated with the
// filter.
//
// A step of the wall clock is no time that has passed. So a primary adds it to every lag, and
// journals those. A replica takes its lags from there, and follows its own clock's steps.
#pragma once

#include <cstdint>

#include "base/clock.h"
#include "keyspace/keyspace.h"

namespace winnow {

class WindowClock {
 public:
  explicit WindowClock(int64_t lag_millis) { set_lag(lag_millis); }

  UnixMillis now() const;
  int64_t lag() const;
  void set_lag(int64_t millis);

 private:
  // From the time that all clocks of the process share.
  int64_t offset_millis_ = 0;
};

// A server has one.
class ClockWatch {
 public:
  // Several times a second, from one thread. Gives whether record_window_lags() is due.
  bool tick(bool is_replica, bool may_write);

 private:
  // Steps that are in the lags, but not yet in the journal.
  int64_t unrecorded_millis_ = 0;
  // When no correction was last waiting.
  int64_t calm_nanos_ = steady_nanos();
};

// It visits every key, and so belongs on a background thread.
void record_window_lags(Keyspace& keyspace);

}  // namespace winnow
