// What a layered filter's header and its changes have in common.
#pragma once

#include <cstdint>

#include "base/byte_codec.h"
#include "winnow/layered_filter.h"

namespace winnow::layered {

struct StoredLayer {
  LayerShape shape;
  bool has_memory;
};

inline void put_layer(ByteWriter& out, const Layer& layer) {
  out.put(layer.shape.capacity);
  out.put(layer.shape.segments);
  for (const uint32_t number :
       {layer.shape.segment_bytes, layer.shape.limit, layer.shape.cells, layer.shape.step})
    out.put(number);
  out.put(layer.shape.bits);
  out.put<uint8_t>(layer.bytes ? 1 : 0);
}

inline StoredLayer get_layer(ByteReader& in) {
  return {{.capacity = in.get<uint64_t>(),
           .segments = in.get<uint64_t>(),
           .segment_bytes = in.get<uint32_t>(),
           .limit = in.get<uint32_t>(),
           .cells = in.get<uint32_t>(),
           .step = in.get<uint32_t>(),
           .bits = in.get<uint8_t>()},
          in.get<uint8_t>() != 0};
}

}  // namespace winnow::layered
