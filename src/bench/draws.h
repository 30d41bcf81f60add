// Which key or item a request names.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>

#include "bench/workload.h"

namespace winnow::bench {

class Draws {
 public:
  Draws(Distribution distribution, uint64_t seed) : distribution_(distribution), engine_(seed) {}

  // From [0, count).
  uint64_t next(uint64_t count) {
    const double u = std::uniform_real_distribution<double>()(engine_);
    if (distribution_ == Distribution::kSkewed) {
      const auto rank = static_cast<uint64_t>(std::pow(static_cast<double>(count + 1), u));
      return std::min(rank, count) - 1;
    }
    return distribution_ == Distribution::kHot && u < 0.9 ? 0 : engine_() % count;
  }
  bool coin() { return engine_() % 2 == 0; }

 private:
  Distribution distribution_;
  std::mt19937_64 engine_;
};

}  // namespace winnow::bench
