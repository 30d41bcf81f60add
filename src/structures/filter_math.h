// How the filters share out their error rate among layers, and map hashes to places.
#pragma once

#include <cstdint>

namespace winnow {

// Of the error that the first layer leaves, the layers from `index` on get this much together.
inline double later_layer_parts_from(uint64_t index) { return 3 / static_cast<double>(index + 2); }

// The parts shrink far more slowly than a geometric series, so the late, large layers need few
// extra bits.
inline double later_layer_part(uint64_t index) {
  return later_layer_parts_from(index) - later_layer_parts_from(index + 1);
}

// Maps a hash to [0, count). The result for a multiple of `count` refines the one for `count`.
inline uint64_t multiply_high(uint64_t hash, uint64_t count) {
  return static_cast<uint64_t>((static_cast<__uint128_t>(hash) * count) >> 64U);
}

}  // namespace winnow
