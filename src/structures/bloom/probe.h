// Where an item's bits lie in a layer. proto/hashing.md states the same rules for other languages.
#pragma once

#include <cstdint>

#include "structures/filter_math.h"
#include "winnow/bloom_filter.h"

namespace winnow::bloom {

inline constexpr uint32_t kPatternBits = 51;
inline constexpr uint64_t kPatternMask = (uint64_t{1} << kPatternBits) - 1;

struct Probe {
  uint64_t* block;
  // Bits 6l to 6l+5 are the position in lane l. Bits 48 to 50 say which lanes are used.
  uint64_t pattern;
};

inline uint64_t fold(uint64_t a, uint64_t b) { return multiply_high(a, b) ^ (a * b); }

// The shard that owns every block of the item.
inline uint64_t shard_of(const BloomLayer& layer, Hash128 hash) {
  return multiply_high(hash.low, layer.shape.shards);
}

inline Probe first_probe(const BloomLayer& layer, Hash128 hash) {
  const uint64_t block = multiply_high(hash.low, layer.shape.blocks());
  return {layer.words + (block * BloomLayerShape::kLanes), hash.high};
}

struct Place {
  uint64_t block_in_shard;
  uint64_t pattern;
};

// Line 1 and up: another block of the same shard, with a pattern of its own.
inline Place later_place(uint64_t blocks_per_shard, Hash128 hash, uint64_t line) {
  // The first 64 bits of the fractions of the golden ratio, the root of 3 and the root of 5.
  constexpr uint64_t kLowStep = 0x9e3779b97f4a7c15;
  constexpr uint64_t kHighStep = 0xbb67ae8584caa73b;
  constexpr uint64_t kPatternFactor = 0x3c6ef372fe94f82b;
  const uint64_t mixed = fold(hash.low ^ (line * kLowStep), hash.high ^ (line * kHighStep));
  return {multiply_high(mixed * kLowStep, blocks_per_shard),
          fold(mixed ^ hash.high, kPatternFactor)};
}

inline Probe later_probe(const BloomLayer& layer, Hash128 hash, uint64_t line) {
  const uint64_t per_shard = layer.shape.blocks_per_shard;
  const Place place = later_place(per_shard, hash, line);
  const uint64_t block = (shard_of(layer, hash) * per_shard) + place.block_in_shard;
  return {layer.words + (block * BloomLayerShape::kLanes), place.pattern};
}

inline Probe probe(const BloomLayer& layer, Hash128 hash, uint64_t line) {
  return line == 0 ? first_probe(layer, hash) : later_probe(layer, hash, line);
}

}  // namespace winnow::bloom
