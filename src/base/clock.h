#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace winnow {

// Milliseconds since 1970, the unit of every stored time.
using UnixMillis = int64_t;

inline constexpr UnixMillis kNever = INT64_MAX;
inline constexpr int64_t kNanosPerMilli = 1'000'000;

inline int64_t unix_nanos() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

inline UnixMillis unix_millis() { return unix_nanos() / kNanosPerMilli; }

// For durations; it never steps.
inline int64_t steady_nanos() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// For leases: it also counts the time that the machine slept.
inline int64_t lease_nanos() {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return (time.tv_sec * 1000 * kNanosPerMilli) + time.tv_nsec;
}

}  // namespace winnow
