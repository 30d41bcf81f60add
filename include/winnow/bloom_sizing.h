// The error model of the blocked Bloom filter, and the sizes that follow from it.
// Nothing here allocates a filter. Every function is thread-safe.
#pragma once

#include <cstdint>

#include "winnow/hash.h"
#include "winnow/result.h"

namespace winnow {

struct BloomParams {
  // Well above the chance that two 128-bit hashes collide, at any size that fits a machine.
  static constexpr double kMinError = 1e-20;
  static constexpr double kMaxError = 0.25;
  static constexpr uint64_t kMaxCapacity = uint64_t{1} << 46;
  static constexpr uint32_t kMaxExpansion = 32768;
  static constexpr uint32_t kMaxShards = 256;

  // Items that the first layer takes.
  uint64_t capacity = 100;
  // Bound on the false positive rate of the whole filter, however far it grows.
  double error = 0.01;
  // Each layer takes this many times the items of the one before. 0: the filter never grows.
  uint32_t expansion = 2;
  // 0: each layer's size decides.
  uint32_t shards = 0;
  uint64_t seed = kDefaultSeed;

  bool operator==(const BloomParams&) const = default;
};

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

Status validate(const BloomParams& params);
Status validate(const BloomLayerShape& shape);

// The shape of layer `index`, counted from 0, for valid `params`.
BloomLayerShape plan_bloom_layer(const BloomParams& params, uint64_t index, uint64_t capacity);

// The expected false positive rate of a layer that has taken `items`.
double bloom_layer_error(const BloomLayerShape& shape, uint64_t items);

}  // namespace winnow
