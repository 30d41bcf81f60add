// The arithmetic that the layered filters' plans share.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

#include "structures/filter_math.h"
#include "winnow/layered_filter.h"

namespace winnow {

// The error rate of layer `index` with every segment at its limit. The layers together stay below
// the promised rate, so that a measurement does too.
inline double error_budget(const FilterParams& params, size_t index) {
  if (params.expansion == 0) return 0.9 * params.error;
  return params.error * (index == 0 ? 0.75 : 0.2 * later_layer_part(index));
}

// Shards need room for their share's spread, so small ones waste memory.
inline FilterParams with_shards(FilterParams params, uint64_t min_items_per_shard) {
  constexpr uint64_t kMaxDefaultShards = 8;
  if (params.shards == 0) {
    params.shards = static_cast<uint32_t>(std::bit_floor(
        std::clamp<uint64_t>(params.capacity / min_items_per_shard, 1, kMaxDefaultShards)));
  }
  return params;
}

// How `items` spread over the fewest segments that get at most `max_mean` each.
struct Spread {
  uint64_t segments;
  double mean;

  Spread(double items, uint32_t shards, double max_mean)
      : segments(shards * static_cast<uint64_t>(std::ceil(items / shards / max_mean))),
        mean(items / static_cast<double>(segments)) {}

  // What the unluckiest segment gets, at so many standard deviations.
  double most(double deviations) const {
    return segments == 1 ? mean : mean + (deviations * (std::sqrt(mean) + 1));
  }
};

template <class Filter>
Result<Filter> create_from(const Result<LayeredFilter::Blueprint>& blueprint) {
  if (!blueprint) return blueprint.error();
  if (const Status valid = blueprint->validate(); !valid) return valid.error();
  return Filter(*blueprint);
}

}  // namespace winnow
