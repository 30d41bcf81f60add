// A Bloom filter's changes, for the log; proto/chunks.md is their contract.
//
// An add names its layer and the count that it left, and a growth names the layer that it made. So
// adds commute, and a change that the filter already holds does nothing.
#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "types/bloom/bloom_format.h"
#include "types/bloom/bloom_value.h"

namespace winnow {
namespace {

using bloom::bad_data;

enum class Change : uint8_t { kAdds = 1, kGrowth = 2, kPiece = 3 };

constexpr size_t kHashesAtOnce = 256;
using Hashes = std::array<Hash128, kHashesAtOnce>;

std::string head_of(Change change) { return {static_cast<char>(change)}; }

std::string_view as_bytes(std::span<const Hash128> hashes) {
  return {reinterpret_cast<const char*>(hashes.data()), hashes.size_bytes()};
}

}  // namespace

void BloomValue::record_adds(std::span<const Hash128> hashes, std::span<const AddOutcome> outcomes,
                             bool all, KeyAccess& keys, Key key) const {
  if (!keys.is_recording()) return;
  std::string head = head_of(Change::kAdds);
  ByteWriter(head).put_varint(filter_.layer_count() - 1);
  ByteWriter(head).put_varint(filter_.items());
  Hashes kept;
  for (size_t at = 0; at < hashes.size();) {
    size_t count = 0;
    for (const size_t end = std::min(hashes.size(), at + kept.size()); at < end; ++at) {
      if (outcomes[at] == AddOutcome::kAdded || (all && filter_.newest_holds(hashes[at]))) {
        kept[count++] = hashes[at];
      }
    }
    if (count != 0) keys.record_change(key, kType, head, as_bytes({kept.data(), count}));
  }
}

void BloomValue::record_growth(KeyAccess& keys, Key key) const {
  std::string change = head_of(Change::kGrowth);
  ByteWriter out(change);
  out.put_varint(filter_.layer_count() - 1);
  bloom::put_shape(out, filter_.newest_layer().shape);
  keys.record_change(key, kType, change, {});
}

Status BloomValue::add_piece(std::string_view piece, KeyAccess& keys, Key key) {
  ByteReader in(piece);
  if (const auto loaded = load_piece(in, keys.budget()); !loaded) return loaded.error();
  keys.record_change(key, kType, head_of(Change::kPiece), piece);
  return {};
}

Status BloomValue::apply_change(ByteReader& in, MemoryBudget& budget) {
  switch (static_cast<Change>(in.get<uint8_t>())) {
    case Change::kAdds:
      return apply_adds(in);
    case Change::kGrowth:
      return apply_growth(in, budget);
    case Change::kPiece: {
      // It may wipe out later adds, but those are applied again after it.
      const auto written = write_piece(in, budget, false);
      return written ? Status{} : written.error();
    }
  }
  return bad_data();
}

Status BloomValue::apply_adds(ByteReader& in) {
  const uint64_t layer = in.get_varint();
  const uint64_t count = in.get_varint();
  if (!in.ok() || in.rest().size() % sizeof(Hash128) != 0 || layer >= filter_.layer_count() ||
      count > filter_.capacity()) {
    return bad_data();
  }
  Hashes hashes;
  while (!in.rest().empty()) {
    const std::string_view bytes = in.get_bytes(std::min(in.rest().size(), sizeof hashes));
    std::memcpy(hashes.data(), bytes.data(), bytes.size());
    filter_.set_bits(layer, {hashes.data(), bytes.size() / sizeof(Hash128)});
  }
  filter_.raise_count(count);
  return {};
}

Status BloomValue::apply_growth(ByteReader& in, MemoryBudget& budget) {
  const uint64_t layer = in.get_varint();
  const BloomLayerShape shape = bloom::get_shape(in);
  if (!in.ok() || !validate(shape)) return bad_data();
  if (layer < filter_.layer_count() && filter_.layer(layer).shape == shape) return {};
  if (layer != filter_.layer_count() || !can_grow()) return bad_data();
  filter_.raise_count(filter_.capacity());
  return grow(shape, budget);
}

}  // namespace winnow
