#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace winnow {

// The figures of one or more skip lists.
struct SkipListCensus {
  // How many keys each level has, from level 0.
  std::vector<uint64_t> keys_by_level;
  // How many keys are found with each count of comparisons.
  std::vector<uint64_t> keys_by_comparisons;
  size_t pool_used_bytes = 0;
  size_t pool_bytes = 0;

  // So many find this share of the keys.
  size_t comparisons_for(double share) const {
    const uint64_t all = keys_by_level.empty() ? 0 : keys_by_level[0];
    double missing = share * static_cast<double>(all);
    size_t comparisons = 0;
    for (; comparisons + 1 < keys_by_comparisons.size(); ++comparisons) {
      missing -= static_cast<double>(keys_by_comparisons[comparisons]);
      if (missing <= 0) break;
    }
    return comparisons;
  }
};

}  // namespace winnow
