// The stored form of a layered filter; proto/chunks.md is its contract.
//
// A piece holds whole segments of one layer. The layers go from the newest to the oldest, which is
// the only way in which an item ever moves. So a filter that is written between its pieces is still
// saved with all that it held at the start. Layers that the header lacks hold only later items.
#include "types/layered/layered_format.h"

#include <algorithm>
#include <cstring>
#include <shared_mutex>
#include <vector>

#include "types/layered/layered_value.h"

namespace winnow {
namespace {

constexpr size_t kTrailerBytes = 2 * sizeof(uint64_t);

struct Place {
  size_t layer;
  uint64_t segment;
};

// Positions start above kFirstPiece, which stands for the newest layer's start.
uint64_t position_of(Place place) {
  return ((place.layer + 1) * LayerShape::kMaxSegments) + place.segment;
}
Place place_at(uint64_t position) {
  return {(position / LayerShape::kMaxSegments) - 1, position % LayerShape::kMaxSegments};
}

struct StoredSegment {
  std::string_view bytes;
  std::vector<Tally> tallies = {};
};

bool are_sound(std::span<const Tally> tallies) {
  return std::ranges::count(tallies, uint64_t{0}, &Tally::count) == 0 &&
         std::ranges::adjacent_find(tallies, std::greater_equal{}, &Tally::key) == tallies.end();
}

bool read_tallies(ByteReader& in, std::vector<Tally>& tallies, uint32_t cells) {
  const uint64_t count = in.get_varint();
  if (count > std::min<uint64_t>(in.rest().size() / sizeof(Tally), 8 * uint64_t{cells}))
    return false;
  tallies.reserve(LayeredFilter::tally_bytes(count) / sizeof(Tally));
  for (uint64_t i = 0; i < count; ++i) tallies.push_back({in.get<uint64_t>(), in.get<uint64_t>()});
  return are_sound(tallies);
}

Result<std::vector<StoredSegment>> read_segments(ByteReader in, const LayeredFilter::Rules& rules,
                                                 const LayerShape& shape) {
  std::vector<StoredSegment> segments;
  while (!in.rest().empty()) {
    StoredSegment& segment =
        segments.emplace_back(StoredSegment{in.get_bytes(shape.segment_bytes)});
    if ((rules.has_tallies && !read_tallies(in, segment.tallies, shape.cells)) || !in.ok())
      return bad_data();
    const auto* bytes = reinterpret_cast<const uint8_t*>(segment.bytes.data());
    if (rules.is_sound != nullptr && !rules.is_sound(shape, bytes, bytes + rules.header_bytes))
      return bad_data();
  }
  return segments;
}

Status write_segments(LayeredFilter& filter, Place place, std::vector<StoredSegment>& segments,
                      FilterHost& host) {
  const Layer& layer = filter.layers()[place.layer];
  if (place.segment + segments.size() > layer.shape.segments) return bad_data();
  size_t tally_bytes = 0;
  for (const StoredSegment& segment : segments)
    tally_bytes += LayeredFilter::tally_bytes(segment.tallies.size());
  if (const Status charged = tally_bytes != 0 ? host.charge(tally_bytes) : Status{}; !charged)
    return charged;
  // The layer got its memory back after the header was saved.
  if (const Status made = layer.bytes || segments.empty()
                              ? Status{}
                              : filter.set_layer(place.layer, layer.shape, true, host);
      !made) {
    host.refund(tally_bytes);
    return made;
  }
  for (StoredSegment& segment : segments) {
    std::memcpy(layer.header(place.segment), segment.bytes.data(), layer.header_bytes);
    std::memcpy(layer.body(place.segment), &segment.bytes[layer.header_bytes], layer.body_bytes());
    if (!layer.tallies.empty())
      filter.replace_tallies(place.layer, place.segment, std::move(segment.tallies), host);
    ++place.segment;
  }
  return {};
}

}  // namespace

Result<Value::Cursor> LayeredValue::validate_layers(Cursor cursor) const {
  const Blueprint& blueprint = layered().blueprint();
  const LayeredFilter::Rules& rules = *blueprint.rules;
  const std::span<const Layer> layers = layered().layers();
  Place place = cursor == kFirstPiece ? Place{0, 0} : place_at(cursor);
  if (place.layer >= layers.size()) return kNoMorePieces;
  const Layer& layer = layers[place.layer];
  if (!rules.accepts(blueprint, layer.shape,
                     place.layer != 0 ? &layers[place.layer - 1].shape : nullptr))
    return Error{"a layer's shape does not fit the filter"};
  const ShardLocks locks(&layered());
  const uint64_t per_shard = layer.shape.segments / params().shards;
  for (size_t bytes = 0; layer.bytes && place.segment < layer.shape.segments; ++place.segment) {
    if (std::exchange(bytes, bytes + layer.shape.segment_bytes) > kMaxPieceBytes)
      return position_of(place);
    const std::shared_lock lock(locks[static_cast<uint32_t>(place.segment / per_shard)]);
    if (rules.is_sound != nullptr &&
        !rules.is_sound(layer.shape, layer.header(place.segment), layer.body(place.segment)))
      return Error{"a segment's header does not match its entries"};
    if (!layer.tallies.empty() && !are_sound(layer.tallies[place.segment]))
      return Error{"a segment's tallies are empty or out of order"};
  }
  return position_of({place.layer + 1, 0});
}

void LayeredValue::save_header(ByteWriter& out) const {
  save_prelude(out);
  for (const uint64_t option : stored_options()) out.put(option);
  out.put(layered().counter());
  for (const Layer& layer : layered().layers()) layered::put_layer(out, layer);
}

Result<OwnedValue> LayeredValue::load(ByteReader& in, const LayeredFilter::Rules& rules,
                                      Allocate allocate, MemoryBudget& budget) {
  const auto prelude = load_prelude(in);
  if (!prelude) return prelude.error();
  Blueprint blueprint{&rules, prelude->params};
  for (uint64_t& option : blueprint.options) option = in.get<uint64_t>();
  const auto counter = in.get<uint64_t>();
  blueprint.first = layered::get_layer(in).shape;
  if (!in.ok()) return bad_data();
  auto value = allocate(blueprint, prelude->origin, budget);
  if (!value) return value;

  LayeredFilter& filter = static_cast<LayeredValue&>(**value).layered();
  BudgetHost host(budget);
  filter.set_counter(counter, host);
  while (!in.rest().empty()) {
    const auto [shape, has_memory] = layered::get_layer(in);
    const Status added =
        in.ok() ? filter.set_layer(filter.layers().size(), shape, has_memory, host) : bad_data();
    if (!added) return added.error();
  }
  return with_life(std::move(value), *prelude, budget);
}

Result<Value::Cursor> LayeredValue::save_own_piece(Cursor cursor, ByteWriter& out) const {
  const auto position = start_piece(cursor, out);
  if (!position) return position.error();
  const std::span<const Layer> layers = layered().layers();
  Place place = *position == kFirstPiece ? Place{layers.size() - 1, 0} : place_at(*position);
  if (place.layer >= layers.size() || place.segment >= layers[place.layer].shape.segments) {
    return Error{"the iterator is past the filter's end"};
  }
  const Layer& layer = layers[place.layer];
  out.put(position_of(place));
  const ShardLocks locks(&layered());
  const uint64_t per_shard = layer.shape.segments / params().shards;
  for (size_t bytes = 0; layer.bytes && place.segment < layer.shape.segments; ++place.segment) {
    const std::shared_lock lock(locks[static_cast<uint32_t>(place.segment / per_shard)]);
    const std::span<const Tally> tallies =
        layer.tallies.empty() ? std::span<const Tally>() : layer.tallies[place.segment];
    bytes += layer.shape.segment_bytes + sizeof(uint32_t) + tallies.size_bytes();
    if (bytes > kMaxPieceBytes) break;
    out.put_bytes({reinterpret_cast<const char*>(layer.header(place.segment)), layer.header_bytes});
    out.put_bytes({reinterpret_cast<const char*>(layer.body(place.segment)), layer.body_bytes()});
    if (layer.tallies.empty()) continue;
    out.put_varint(tallies.size());
    out.put_bytes({reinterpret_cast<const char*>(tallies.data()), tallies.size_bytes()});
  }
  const bool ends_layer = !layer.bytes || place.segment == layer.shape.segments;
  const bool is_last = ends_layer && place.layer == 0;
  const uint64_t next =
      is_last ? kNoMorePieces : position_of(ends_layer ? Place{place.layer - 1, 0} : place);
  out.put(next);
  out.put(is_last ? awaited_piece() : next);
  return is_last ? kNoMorePieces : cursor_at(next);
}

Result<FilterValue::PieceEnd> LayeredValue::write_piece(uint64_t /*position*/, ByteReader& in,
                                                        MemoryBudget& budget) {
  const Place place = place_at(in.get<uint64_t>());
  const ByteReader body(in.get_bytes(in.rest().size() - kTrailerBytes));
  const PieceEnd end{in.get<uint64_t>() == kNoMorePieces, in.get<uint64_t>()};
  if (!in.ok() || (end.is_last ? place.layer != 0 : end.awaited_piece == kNoMorePieces))
    return bad_data();
  LayeredFilter& filter = layered();
  if (place.layer >= filter.layers().size()) return end;
  auto segments =
      read_segments(body, *filter.blueprint().rules, filter.layers()[place.layer].shape);
  if (!segments) return segments.error();
  BudgetHost host(budget);
  if (const Status written = write_segments(filter, place, *segments, host); !written)
    return written.error();
  return end;
}

}  // namespace winnow
