// The error model of the blocked Bloom filter, and the sizes that follow from it.
// Nothing here allocates a filter. Every function is thread-safe.
#pragma once

#include <cstdint>

#include "winnow/filter.h"

namespace winnow {

// One array of 512-bit blocks. Each shard owns an equal, contiguous part of it.
struct BloomLayerShape {
  static constexpr uint64_t kBlockBytes = 64;
  static constexpr uint32_t kLanes = 8;
  static constexpr uint32_t kMaxLines = 32;

  uint64_t capacity = 0;
  uint64_t blocks_per_shard = 0;
  uint32_t shards = 0;
  // Blocks, and so cache lines, that an item touches.
  uint8_t lines = 0;
  uint8_t bits_per_line = 0;

  uint64_t blocks() const { return blocks_per_shard * shards; }
  uint64_t bytes() const { return blocks() * kBlockBytes; }
  bool operator==(const BloomLayerShape&) const = default;
};

Status validate(const BloomLayerShape& shape);

// The shape of layer `index`, counted from 0, for valid `params`.
BloomLayerShape plan_bloom_layer(const FilterParams& params, uint64_t index, uint64_t capacity);

// The expected false positive rate of a layer that has taken `items`.
double bloom_layer_error(const BloomLayerShape& shape, uint64_t items);

// What the layers from `index` on may add to the filter's error rate.
double bloom_error_of_growth(const FilterParams& params, uint64_t index);

// The bits that so many distinct items are expected to set, and the inverse.
double bloom_bits_set(const BloomLayerShape& shape, double items);
double bloom_items_seen(const BloomLayerShape& shape, uint64_t bits_set);

}  // namespace winnow
