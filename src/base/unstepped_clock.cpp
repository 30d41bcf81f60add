#include "base/unstepped_clock.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

namespace winnow {
namespace {

constexpr int64_t kLeastStepNanos = 50 * kNanosPerMilli;
// About 70 years. A stored lag may come from a client.
constexpr int64_t kMaxLagMillis = int64_t{1} << 41U;

// The wall clock less the steady one, as of the last step that was noticed.
std::atomic<int64_t>& wall_offset_nanos() {
  static std::atomic<int64_t> offset = unix_nanos() - steady_nanos();
  return offset;
}

std::atomic<uint64_t>& clock_count() {
  static std::atomic<uint64_t> count = 0;
  return count;
}

}  // namespace

UnsteppedClock::UnsteppedClock(int64_t lag_millis)
    : offset_nanos_(wall_offset_nanos() -
                    (std::clamp(lag_millis, -kMaxLagMillis, kMaxLagMillis) * kNanosPerMilli)) {
  ++clock_count();
}

UnsteppedClock::~UnsteppedClock() { --clock_count(); }

int64_t UnsteppedClock::lag() const {
  return (wall_offset_nanos() - offset_nanos_) / kNanosPerMilli;
}

bool UnsteppedClock::notice_step() {
  const int64_t before = steady_nanos();
  const int64_t offset = unix_nanos() - before;
  // A pause of this thread between the readings would look like a step.
  if (steady_nanos() - before > kNanosPerMilli) return false;
  if (std::abs(offset - wall_offset_nanos()) < kLeastStepNanos) return false;
  wall_offset_nanos() = offset;
  return clock_count() != 0;
}

}  // namespace winnow
