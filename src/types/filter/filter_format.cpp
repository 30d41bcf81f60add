// What the stored forms of all filters share; proto/chunks.md is its contract.
#include <fmt/format.h>

#include <string>

#include "base/xxh3.h"
#include "types/filter/filter_value.h"

namespace winnow {
namespace {

constexpr uint8_t kHashXxh3 = 1;
constexpr uint8_t kLayout = 1;
constexpr uint32_t kSerialBits = 16;

void put_params(ByteWriter& out, const FilterParams& params, UnixMillis created_at) {
  out.put(params.seed);
  out.put(params.capacity);
  out.put(params.error);
  out.put(params.expansion);
  out.put(params.shards);
  out.put(created_at);
}

}  // namespace

// Tells a filter's pieces from those of another, such as one re-created under the same name.
uint64_t FilterValue::identity() const {
  std::string bytes;
  ByteWriter out(bytes);
  put_params(out, params(), created_at());
  return xxh3_64(bytes);
}

void FilterValue::save_prelude(ByteWriter& out) const {
  out.put(kHashXxh3);
  out.put(kLayout);
  put_params(out, params(), created_at());
  out.put(static_cast<uint8_t>(stored_state()));
}

Result<FilterValue::Prelude> FilterValue::load_prelude(ByteReader& in) {
  const auto hash = in.get<uint8_t>();
  const auto layout = in.get<uint8_t>();
  FilterParams params;
  params.seed = in.get<uint64_t>();
  params.capacity = in.get<uint64_t>();
  params.error = in.get<double>();
  params.expansion = in.get<uint32_t>();
  params.shards = in.get<uint32_t>();
  const auto created_at = in.get<UnixMillis>();
  const auto state = in.get<uint8_t>();
  if (!in.ok()) return bad_data();
  if (hash != kHashXxh3) return Error{fmt::format("unknown hash algorithm {}", hash)};
  if (layout != kLayout) return Error{fmt::format("unknown filter layout {}", layout)};
  if (state > static_cast<uint8_t>(FilterState::kDegraded)) {
    return Error{fmt::format("unknown filter state {}", state)};
  }
  if (const Status valid = validate(params); !valid) return valid.error();
  return Prelude{params, {created_at, static_cast<FilterState>(state), kFirstPiece}};
}

Result<uint64_t> FilterValue::start_piece(Cursor cursor, ByteWriter& out) const {
  if (cursor != kFirstPiece && static_cast<uint16_t>(cursor) != serial_) {
    return Error{"the iterator is not of this filter: start the dump again from 0"};
  }
  const uint64_t position = cursor == kFirstPiece ? cursor : cursor >> kSerialBits;
  out.put(identity());
  out.put(position);
  return position;
}

Value::Cursor FilterValue::cursor_at(uint64_t position) const {
  return (position << kSerialBits) | serial_;
}

Result<bool> FilterValue::take_piece(ByteReader& in, MemoryBudget& budget, bool is_next) {
  const auto owner = in.get<uint64_t>();
  const auto position = in.get<uint64_t>();
  if (!in.ok()) return bad_data();
  if (owner != identity()) return Error{"the chunk belongs to another filter"};
  if (is_next && position != awaited_piece_) {
    return Error{"chunks must be loaded once each, in the order of the dump"};
  }
  const auto end = write_piece(position, in, budget);
  if (!end) return end.error();
  awaited_piece_ = end->awaited_piece;
  return end->is_last;
}

Result<bool> FilterValue::load_piece(ByteReader& in, MemoryBudget& budget) {
  if (!is_loading()) return Error{"the filter is whole and takes no more chunks"};
  return take_piece(in, budget, true);
}

Status FilterValue::add_piece(std::string_view piece, KeyAccess& keys, Key key) {
  ByteReader in(piece);
  if (const auto loaded = load_piece(in, keys.budget()); !loaded) return loaded.error();
  keys.record_change(key, type(), std::string(1, kPieceChange), piece);
  return {};
}

Status FilterValue::apply_change(ByteReader& in, MemoryBudget& budget) {
  const auto kind = in.get<uint8_t>();
  if (kind != kPieceChange) return apply_own_change(kind, in, budget);
  // It may wipe out later changes, but those are applied again after it.
  const auto taken = take_piece(in, budget, false);
  return taken ? Status{} : taken.error();
}

}  // namespace winnow
