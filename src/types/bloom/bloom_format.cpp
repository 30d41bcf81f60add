// The stored form of a Bloom filter; proto/chunks.md is its contract.
//
// A piece's position is 1 plus a count of blocks, through all layers. A cursor after the first is a
// position above the filter's serial number, so that a dump cannot go on in a filter that replaced
// it. Each piece names its layer's shape and the last one gives the item count, so a filter that
// takes adds and grows between pieces is still saved with all that it held at the start.
#include "types/bloom/bloom_format.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <string>

#include "base/xxh3.h"
#include "types/bloom/bloom_value.h"
#include "types/filter/shard_locks.h"

namespace winnow {
namespace {

using bloom::bad_data;
using bloom::get_shape;
using bloom::put_shape;

constexpr uint8_t kHashXxh3 = 1;
constexpr uint8_t kLayoutBlocked = 1;
constexpr uint32_t kSerialBits = 16;
constexpr uint64_t kBlockBytes = BloomLayerShape::kBlockBytes;

void put_params(ByteWriter& out, const BloomParams& params) {
  out.put(params.seed);
  out.put(params.capacity);
  out.put(params.error);
  out.put(params.expansion);
  out.put(params.shards);
}

BloomParams get_params(ByteReader& in) {
  BloomParams params;
  params.seed = in.get<uint64_t>();
  params.capacity = in.get<uint64_t>();
  params.error = in.get<double>();
  params.expansion = in.get<uint32_t>();
  params.shards = in.get<uint32_t>();
  return params;
}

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

// Tells a filter's pieces from those of another, such as one re-created under the same name.
uint64_t BloomValue::identity() const {
  std::string bytes;
  ByteWriter out(bytes);
  put_params(out, filter_.params());
  out.put(created_at());
  return xxh3_64(bytes);
}

void BloomValue::save_header(ByteWriter& out) const {
  out.put(kHashXxh3);
  out.put(kLayoutBlocked);
  put_params(out, filter_.params());
  out.put(created_at());
  out.put(static_cast<uint8_t>(stored_state()));
  put_shape(out, filter_.layer(0).shape);
}

Result<OwnedValue> BloomValue::load_header(ByteReader& in, MemoryBudget& budget) {
  const auto hash = in.get<uint8_t>();
  const auto layout = in.get<uint8_t>();
  const BloomParams params = get_params(in);
  const auto created_at = in.get<UnixMillis>();
  const auto state = in.get<uint8_t>();
  const BloomLayerShape first = get_shape(in);
  if (!in.ok() || !in.rest().empty()) return bad_data();
  if (hash != kHashXxh3) return Error{fmt::format("unknown hash algorithm {}", hash)};
  if (layout != kLayoutBlocked) return Error{fmt::format("unknown Bloom layout {}", layout)};
  if (state > static_cast<uint8_t>(FilterState::kDegraded)) {
    return Error{fmt::format("unknown filter state {}", state)};
  }
  for (const Status& valid : {validate(params), validate(first)}) {
    if (!valid) return valid.error();
  }
  if (first.capacity != params.capacity) return bad_data();
  return allocate(params, first, {created_at, static_cast<FilterState>(state), kFirstPiece},
                  budget);
}

Result<Value::Cursor> BloomValue::save_piece(Cursor cursor, ByteWriter& out) const {
  if (cursor != kFirstPiece && static_cast<uint16_t>(cursor) != serial()) {
    return Error{"the iterator is not of this filter: start the dump again from 0"};
  }
  const uint64_t position = cursor == kFirstPiece ? cursor : cursor >> kSerialBits;
  const Place place = locate(filter_, position);
  if (place.layer == filter_.layer_count()) return Error{"the iterator is past the filter's end"};
  const BloomLayer layer = filter_.layer(place.layer);
  const uint64_t end = std::min(layer.shape.blocks(), place.block + (kMaxPieceBytes / kBlockBytes));
  const bool is_last = end == layer.shape.blocks() && place.layer + 1 == filter_.layer_count();

  out.put(identity());
  out.put(position);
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
  if (!is_last) return ((position + end - place.block) << kSerialBits) | serial();
  // A filter that is itself loading has counted nothing yet.
  out.put(std::max(filter_.items(), filter_.capacity() - layer.shape.capacity));
  if (is_loading()) out.put(awaited_piece_);
  return kNoMorePieces;
}

Result<bool> BloomValue::load_piece(ByteReader& in, MemoryBudget& budget) {
  if (!is_loading()) return Error{"the filter is whole and takes no more chunks"};
  return write_piece(in, budget, true);
}

Result<bool> BloomValue::write_piece(ByteReader& in, MemoryBudget& budget, bool is_next) {
  const auto owner = in.get<uint64_t>();
  const auto position = in.get<Cursor>();
  const BloomLayerShape shape = get_shape(in);
  const auto blocks = in.get<uint64_t>();
  if (blocks == 0 || blocks > kMaxPieceBytes / kBlockBytes) return bad_data();
  const std::string_view bytes = in.get_bytes(blocks * kBlockBytes);
  const bool is_last = !in.rest().empty();
  const uint64_t items = is_last ? in.get<uint64_t>() : 0;
  Cursor next_awaited = is_last ? kNoMorePieces : position + blocks;
  if (!in.rest().empty()) next_awaited = in.get<Cursor>();
  if (!in.ok() || !in.rest().empty() || !validate(shape)) return bad_data();
  if (owner != identity()) return Error{"the chunk belongs to another filter"};
  if (is_next && position != awaited_piece_) {
    return Error{"chunks must be loaded once each, in the order of the dump"};
  }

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
  std::memcpy(block_bytes(filter_.layer(place.layer), place.block), bytes.data(), bytes.size());
  filter_.raise_count(items);
  awaited_piece_ = next_awaited;
  return is_last;
}

}  // namespace winnow
