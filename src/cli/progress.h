// A line on a terminal's standard error, for work that takes more than a moment.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/clock.h"

namespace winnow::cli {

class Progress {
 public:
  // `unit` names what is counted.
  explicit Progress(std::string_view unit);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  // `done` of `total` is its share, in any measure. A total of 0 is unknown.
  void show(uint64_t count, uint64_t done, uint64_t total);
  void clear();
  double seconds() const { return static_cast<double>(steady_nanos() - start_nanos_) / 1e9; }

 private:
  std::string_view unit_;
  int64_t start_nanos_ = steady_nanos();
  double next_at_seconds_;
  bool is_shown_ = false;
};

// 1.25M
std::string short_count(double count);

}  // namespace winnow::cli
