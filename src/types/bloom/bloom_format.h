// What a Bloom filter's pieces and its changes have in common.
#pragma once

#include <cstdint>

#include "base/byte_codec.h"
#include "winnow/bloom_sizing.h"

namespace winnow::bloom {

inline void put_shape(ByteWriter& out, const BloomLayerShape& shape) {
  out.put(shape.capacity);
  out.put(shape.blocks_per_shard);
  out.put(shape.shards);
  out.put(shape.lines);
  out.put(shape.bits_per_line);
}

inline BloomLayerShape get_shape(ByteReader& in) {
  return {.capacity = in.get<uint64_t>(),
          .blocks_per_shard = in.get<uint64_t>(),
          .shards = in.get<uint32_t>(),
          .lines = in.get<uint8_t>(),
          .bits_per_line = in.get<uint8_t>()};
}

}  // namespace winnow::bloom
