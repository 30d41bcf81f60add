#include "cli/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

namespace winnow::cli {
namespace {

constexpr double kIntervalSeconds = 0.2;
constexpr const char* kEraseLine = "\r\x1b[K";

}  // namespace

Progress::Progress(std::string_view unit)
    : unit_(unit), next_at_seconds_(isatty(STDERR_FILENO) != 0 ? kIntervalSeconds : HUGE_VAL) {}

void Progress::show(uint64_t count, uint64_t done, uint64_t total) {
  const double now = seconds();
  if (now < next_at_seconds_) return;
  next_at_seconds_ = now + kIntervalSeconds;
  std::string line = fmt::format("{} {}, {} a second", short_count(static_cast<double>(count)),
                                 unit_, short_count(static_cast<double>(count) / now));
  if (total != 0 && done != 0) {
    constexpr size_t kWidth = 20;
    const double share = std::min(static_cast<double>(done) / static_cast<double>(total), 1.0);
    const auto left = static_cast<uint64_t>(std::ceil(now * (1 - share) / share));
    line = fmt::format("[{:{}}] {:3.0f}%  {}, {}:{:02} left",
                       std::string(static_cast<size_t>(share * kWidth), '#'), kWidth, 100 * share,
                       line, left / 60, left % 60);
  }
  fmt::print(stderr, "{}{}", kEraseLine, line);
  is_shown_ = true;
}

void Progress::clear() {
  if (std::exchange(is_shown_, false)) std::ignore = std::fputs(kEraseLine, stderr);
}

std::string short_count(double count) {
  if (count < 999.5) return fmt::format("{:.0f}", count);
  std::string_view units = "kMGTPE";
  count /= 1000;
  while (count >= 999.5 && units.size() > 1) {
    count /= 1000;
    units.remove_prefix(1);
  }
  return fmt::format("{:.3g}{}", count, units.front());
}

}  // namespace winnow::cli
