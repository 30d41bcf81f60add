// The stored form of a Bloom filter; proto/chunks.md is its contract.
//
// A piece's position is 1 plus a count of blocks, through all layers. Each piece names its layer's
// shape and the last one gives the item count, so a filter that takes adds and grows between pieces
// is still saved with all that it held at the start.
#include "types/bloom/bloom_format.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "types/bloom/bloom_value.h"
#include "types/shard_locks.h"

namespace winnow {
namespace {

using bloom::get_shape;
using bloom::put_shape;

constexpr uint64_t kBlockBytes = BloomLayerShape::kBlockBytes;

struct Place {
  size_t layer;
  uint64_t block;
};

// Past the last layer, it gives the layer count and how far past.
Place locate(const BloomFilter& filter, uint64_t position) {
  Place place{0, position - Value::kFirstPiece};
  while (place.layer < filter.layer_count() &&
         place.block >= filter.layer(place.layer).shape.blocks()) {
    place.block -= filter.layer(place.layer++).shape.blocks();
  }
  return place;
}

char* block_bytes(const BloomLayer& layer, uint64_t block) {
  return reinterpret_cast<char*>(layer.words) + (block * kBlockBytes);
}

}  // namespace

// Any bits are a sound filter.
Result<Value::Cursor> BloomValue::validate_layers(Cursor /*cursor*/) const {
  for (size_t i = 0; i < filter_.layer_count(); ++i) {
    if (const Status valid = validate(filter_.layer(i).shape); !valid) return valid.error();
  }
  if (filter_.items() > filter_.capacity())
    return Error{"it counts more items than its layers hold"};
  return kNoMorePieces;
}

void BloomValue::save_header(ByteWriter& out) const {
  save_prelude(out);
  put_shape(out, filter_.layer(0).shape);
}

Result<OwnedValue> BloomValue::load_header(ByteReader& in, MemoryBudget& budget) {
  const auto prelude = load_prelude(in);
  if (!prelude) return prelude.error();
  const BloomLayerShape first = get_shape(in);
  if (!in.ok() || !in.rest().empty()) return bad_data();
  if (const Status valid = validate(first); !valid) return valid.error();
  return with_life(allocate(prelude->params, first, prelude->origin, budget), *prelude, budget);
}

Result<Value::Cursor> BloomValue::save_own_piece(Cursor cursor, ByteWriter& out) const {
  const auto started = start_piece(cursor, out);
  if (!started) return started.error();
  const uint64_t position = *started;
  const Place place = locate(filter_, position);
  if (place.layer == filter_.layer_count()) return Error{"the iterator is past the filter's end"};
  const BloomLayer layer = filter_.layer(place.layer);
  const uint64_t end = std::min(layer.shape.blocks(), place.block + (kMaxPieceBytes / kBlockBytes));
  const bool is_last = end == layer.shape.blocks() && place.layer + 1 == filter_.layer_count();

  put_shape(out, layer.shape);
  out.put(end - place.block);
  const uint64_t per_shard = layer.shape.blocks_per_shard;
  for (uint64_t block = place.block; block < end;) {
    const uint64_t shard = block / per_shard;
    const uint64_t count = std::min(end, (shard + 1) * per_shard) - block;
    const std::scoped_lock lock(ShardLocks(this)[static_cast<uint32_t>(shard)]);
    out.put_bytes({block_bytes(layer, block), count * kBlockBytes});
    block += count;
  }
  if (!is_last) return cursor_at(position + end - place.block);
  // A filter that is itself loading has counted nothing yet.
  out.put(std::max(filter_.items(), filter_.capacity() - layer.shape.capacity));
  if (awaited_piece() != kNoMorePieces) out.put(awaited_piece());
  return kNoMorePieces;
}

Result<FilterValue::PieceEnd> BloomValue::write_piece(uint64_t position, ByteReader& in,
                                                      MemoryBudget& budget) {
  const BloomLayerShape shape = get_shape(in);
  const auto blocks = in.get<uint64_t>();
  if (blocks == 0 || blocks > kMaxPieceBytes / kBlockBytes) return bad_data();
  const std::string_view bytes = in.get_bytes(blocks * kBlockBytes);
  const bool is_last = !in.rest().empty();
  const uint64_t items = is_last ? in.get<uint64_t>() : 0;
  Cursor next_awaited = is_last ? kNoMorePieces : position + blocks;
  if (!in.rest().empty()) next_awaited = in.get<Cursor>();
  if (!in.ok() || !in.rest().empty() || !validate(shape)) return bad_data();

  const Place place = locate(filter_, position);
  const bool starts_layer = place.layer == filter_.layer_count();
  const bool fits_filter =
      starts_layer ? place.block == 0 && can_grow() : shape == filter_.layer(place.layer).shape;
  if (!fits_filter || blocks > shape.blocks() - place.block) return bad_data();
  if (is_last) {
    uint64_t older = 0;
    for (size_t i = 0; i < place.layer; ++i) older += filter_.layer(i).shape.capacity;
    const bool counts_fit = items >= older && items - older <= shape.capacity;
    if (!counts_fit || place.block + blocks != shape.blocks()) return bad_data();
  }
  if (starts_layer) {
    if (const Status grown = grow(shape, budget); !grown) return grown.error();
  }
  char* target = block_bytes(filter_.layer(place.layer), place.block);
  // One call is quicker than a fault for each page.
  if (bytes.size() >= kMaxPieceBytes / 16) fault_in(target, bytes.size());
  std::memcpy(target, bytes.data(), bytes.size());
  filter_.raise_count(items);
  return PieceEnd{is_last, next_awaited};
}

}  // namespace winnow
