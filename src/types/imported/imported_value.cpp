// proto/chunks.md is the contract of its stored form. A piece's position is 1 plus a count of
// bytes, through all layers.
#include "types/imported/imported_value.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <vector>

namespace winnow {
namespace {

using Shape = ClassicFilter::Shape;

constexpr char kAddsChange = 1;
constexpr char kGrowthChange = 2;

void put_shape(ByteWriter& out, const Shape& shape) {
  for (const uint64_t number : {shape.capacity, shape.bytes, shape.bits}) out.put(number);
  out.put(shape.error);
  out.put(shape.probes);
}

Shape get_shape(ByteReader& in) {
  return {in.get<uint64_t>(), in.get<uint64_t>(), in.get<uint64_t>(), in.get<double>(),
          in.get<uint32_t>()};
}

// Calls use(hashes, index of the first) for each batch.
template <class Use>
void for_each_batch(Items items, Use use) {
  std::array<Hash128, ClassicFilter::kBatch> hashes;
  for (size_t start = 0; start < items.size(); start += hashes.size()) {
    const Items some = items.subspan(start, std::min(hashes.size(), items.size() - start));
    std::ranges::transform(some, hashes.begin(), ClassicFilter::hash_of);
    use(std::span(hashes).first(some.size()), start);
  }
}

}  // namespace

const ValueType ImportedValue::kType{
    .name = "imported",
    .id = 13,
    .redis_name = "MBbloom--",
    .family = kFilterFamily,
    .format_version = 1,
    .load_header = load_header,
    .make_stand_in = [](MemoryBudget& budget) {
      constexpr Shape kSmall{
          .capacity = 100, .bytes = 144, .bits = 1152, .error = 0.005, .probes = 8};
      return as_stand_in(allocate({}, {unix_millis()}, {&kSmall, 1}, 0, budget), budget);
    }};

Result<OwnedValue> ImportedValue::allocate(const FilterParams& params, const Origin& origin,
                                           std::span<const Shape> shapes, uint64_t items,
                                           MemoryBudget& budget) {
  if (shapes.empty() || shapes.size() > ClassicFilter::kMaxLayers ||
      !std::ranges::all_of(shapes, &Shape::is_valid))
    return Error{"a layer's shape is out of range"};
  OwnedValue value(nullptr, {&budget});
  Status made = budget.spend(heap_size(sizeof(ImportedValue)),
                             [&] { value.reset(new ImportedValue(params, origin)); });
  auto* imported = static_cast<ImportedValue*>(value.get());
  for (const Shape& shape : shapes) {
    if (made) made = imported->grow(shape, budget);
  }
  if (!made) return made.error();
  imported->filter_.raise_count(items);
  return value;
}

Status ImportedValue::grow(const Shape& shape, MemoryBudget& budget) {
  return budget.spend(ClassicFilter::bytes_for(shape), [&] { filter_.grow(shape); });
}

FilterValue::Figures ImportedValue::figures() const {
  return {.capacity = filter_.capacity(),
          .items = filter_.items(),
          .estimated_error = filter_.estimated_error(),
          .shards = 1,
          .layers = filter_.layers().size(),
          .reserved_capacity = params_.capacity,
          .occupancy = filter_.items()};
}

size_t ImportedValue::own_bytes() const {
  return heap_size(sizeof(ImportedValue)) + filter_.memory_bytes();
}

bool ImportedValue::is_slow_to_take(size_t items) const {
  constexpr size_t kMaxLoopProbes = 32'768;
  const uint64_t bytes = filter_.layers().back().shape.bytes;
  const bool may_grow = filter_.items() + items > filter_.capacity();
  return items * item_cost() > kMaxLoopProbes ||
         (bytes >= kColdArrayBytes && warm_layers_ != filter_.layers().size()) ||
         (may_grow && bytes * params_.expansion >= kColdArrayBytes);
}

void ImportedValue::warm_up_layers() const {
  const auto& [shape, bytes] = filter_.layers().back();
  if (shape.bytes >= kColdArrayBytes && warm_layers_ != filter_.layers().size())
    fault_in(bytes.get(), shape.bytes);
  warm_layers_ = filter_.layers().size();
}

size_t ImportedValue::find(Company /*company*/, Items items, std::span<bool> found) const {
  size_t count = 0;
  for_each_batch(items, [&](auto hashes, size_t start) {
    count += filter_.contains(hashes, found.subspan(start, hashes.size()));
  });
  return count;
}

Status ImportedValue::add(const Additions& additions, const FilterWrite& write) {
  Status room;
  for_each_batch(additions.items, [&](auto hashes, size_t start) {
    Status added = add_batch(hashes, additions.outcomes.subspan(start, hashes.size()), write);
    if (!added) room = std::move(added);
  });
  return room;
}

Status ImportedValue::add_batch(std::span<const Hash128> hashes, std::span<AddOutcome> outcomes,
                                const FilterWrite& write) {
  std::array<bool, ClassicFilter::kBatch> found;
  filter_.contains(hashes, std::span(found).first(hashes.size()));
  const size_t first_written = filter_.layers().size() - 1;
  std::string added;
  const auto record = [&](char kind, std::string_view rest) {
    std::string head{kind};
    ByteWriter(head).put_varint(filter_.layers().size() - 1);
    ByteWriter(head).put_varint(filter_.items());
    if (!rest.empty()) write.record(head, rest);
  };
  Status room;
  for (size_t i = 0; i < hashes.size(); ++i) {
    // An earlier item of the batch may have been the same.
    for (size_t layer = first_written; !found[i] && layer < filter_.layers().size(); ++layer)
      found[i] = filter_.holds(layer, hashes[i]);
    if (!found[i] && room && filter_.items() == filter_.capacity()) {
      record(kAddsChange, std::exchange(added, {}));
      const auto shape = filter_.next_shape(params_.expansion);
      room = shape ? grow(*shape, write.keys.budget()) : shape.error();
      std::string grown;
      if (ByteWriter out(grown); room) put_shape(out, *shape);
      record(kGrowthChange, grown);
    }
    outcomes[i] = found[i] ? AddOutcome::kPresent : AddOutcome::kNoRoom;
    if (found[i] || !room) continue;
    outcomes[i] = AddOutcome::kAdded;
    filter_.set_bits(filter_.layers().size() - 1, hashes[i]);
    filter_.raise_count(filter_.items() + 1);
    added.append(reinterpret_cast<const char*>(&hashes[i]), sizeof(Hash128));
  }
  record(kAddsChange, added);
  return room;
}

Status ImportedValue::apply_own_change(uint8_t kind, ByteReader& in, MemoryBudget& budget) {
  const uint64_t layer = in.get_varint();
  const uint64_t count = in.get_varint();
  const std::span<const ClassicFilter::Layer> layers = filter_.layers();
  if (kind == kGrowthChange) {
    const Shape shape = get_shape(in);
    if (!in.ok() || !shape.is_valid() || layer > layers.size() ||
        layer == ClassicFilter::kMaxLayers)
      return bad_data();
    if (layer == layers.size()) return grow(shape, budget);
    return layers[layer].shape == shape ? Status{} : bad_data();
  }
  if (kind != kAddsChange || !in.ok() || layer >= layers.size() ||
      in.rest().size() % sizeof(Hash128) != 0)
    return bad_data();
  while (!in.rest().empty()) filter_.set_bits(layer, {in.get<uint64_t>(), in.get<uint64_t>()});
  filter_.raise_count(count);
  return {};
}

// Any bits are a sound filter.
Result<Value::Cursor> ImportedValue::validate_layers(Cursor /*cursor*/) const {
  const bool is_sound =
      std::ranges::all_of(filter_.layers(), &Shape::is_valid, &ClassicFilter::Layer::shape);
  return is_sound ? Result<Cursor>(kNoMorePieces) : Error{"a layer's shape is out of range"};
}

void ImportedValue::save_header(ByteWriter& out) const {
  save_prelude(out);
  out.put(filter_.items());
  for (const ClassicFilter::Layer& layer : filter_.layers()) put_shape(out, layer.shape);
}

Result<OwnedValue> ImportedValue::load_header(ByteReader& in, MemoryBudget& budget) {
  const auto prelude = load_prelude(in, kMurmur);
  if (!prelude) return prelude.error();
  const auto items = in.get<uint64_t>();
  std::vector<Shape> shapes;
  while (in.ok() && !in.rest().empty() && shapes.size() <= ClassicFilter::kMaxLayers)
    shapes.push_back(get_shape(in));
  if (!in.ok()) return bad_data();
  return with_life(allocate(prelude->params, prelude->origin, shapes, items, budget), *prelude,
                   budget);
}

std::span<uint8_t> ImportedValue::bytes_at(uint64_t position) const {
  uint64_t offset = position - kFirstPiece;
  for (const auto& [shape, bytes] : filter_.layers()) {
    if (offset < shape.bytes) return {bytes.get() + offset, shape.bytes - offset};
    offset -= shape.bytes;
  }
  return {};
}

void ImportedValue::end_piece(uint64_t next_position, std::string_view bytes,
                              uint64_t awaited_at_end, ByteWriter& out) const {
  const bool is_last = bytes_at(next_position).empty();
  out.put<uint8_t>(is_last ? 1 : 0);
  out.put(is_last ? awaited_at_end : next_position);
  out.put_bytes(bytes);
}

Result<Value::Cursor> ImportedValue::save_own_piece(Cursor cursor, ByteWriter& out) const {
  const auto position = start_piece(cursor, out);
  if (!position) return position.error();
  const std::span<const uint8_t> rest = bytes_at(*position);
  if (rest.empty()) return Error{"the iterator is past the filter's end"};
  const size_t size = std::min(rest.size(), kMaxPieceBytes);
  end_piece(*position + size, {reinterpret_cast<const char*>(rest.data()), size}, awaited_piece(),
            out);
  return bytes_at(*position + size).empty() ? kNoMorePieces : cursor_at(*position + size);
}

// A layer that the header lacks holds only later items, and comes with the changes.
Result<FilterValue::PieceEnd> ImportedValue::write_piece(uint64_t position, ByteReader& in,
                                                         MemoryBudget& /*budget*/) {
  const PieceEnd end{in.get<uint8_t>() != 0, in.get<uint64_t>()};
  const std::string_view bytes = in.rest();
  const std::span<uint8_t> rest = bytes_at(position);
  const uint64_t next = position + bytes.size();
  // The last piece may be replayed over a filter that has grown since.
  const bool follows_on = end.is_last ? position != awaited_piece() || bytes_at(next).empty()
                                      : end.awaited_piece == next;
  if (!in.ok() || bytes.empty() || next < position || !follows_on ||
      (!rest.empty() && bytes.size() > rest.size()))
    return bad_data();
  if (!rest.empty()) std::memcpy(rest.data(), bytes.data(), bytes.size());
  return end;
}

}  // namespace winnow
