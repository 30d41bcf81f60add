// What the stored forms of all filters share; proto/chunks.md is its contract.
#include <fmt/format.h>

#include <string>
#include <utility>

#include "base/xxh3.h"
#include "types/filter/filter_value.h"

namespace winnow {
namespace {

constexpr uint8_t kLayout = 1;
constexpr uint32_t kSerialBits = 16;
// Beside the state.
constexpr uint8_t kLifeFollows = 0x80;

// Goes through the version that serves and then through the next. step(version) gives a cursor.
template <class Step>
Result<Value::Cursor> step_through_versions(const FilterValue& filter, Value::Bookmark& bookmark,
                                            Step step) {
  const Rebuild* rebuild = filter.rebuild();
  if (!bookmark.empty()) return rebuild != nullptr ? step(*rebuild->next) : Value::kNoMorePieces;
  auto next = step(filter);
  if (!next || *next != Value::kNoMorePieces || rebuild == nullptr) return next;
  bookmark = "next";
  return Value::kFirstPiece;
}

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
  out.put(hash_algorithm().id);
  out.put(kLayout);
  put_params(out, params(), created_at());
  std::string lived;
  if (ByteWriter life_out(lived); life() != nullptr) save_life(*life(), life_out);
  out.put<uint8_t>(static_cast<uint8_t>(stored_state()) | (lived.empty() ? 0 : kLifeFollows));
  if (lived.empty()) return;
  out.put_varint(lived.size());
  out.put_bytes(lived);
}

Result<FilterValue::Prelude> FilterValue::load_prelude(ByteReader& in, HashAlgorithm expected) {
  const auto hash = in.get<uint8_t>();
  const auto layout = in.get<uint8_t>();
  FilterParams params;
  params.seed = in.get<uint64_t>();
  params.capacity = in.get<uint64_t>();
  params.error = in.get<double>();
  params.expansion = in.get<uint32_t>();
  params.shards = in.get<uint32_t>();
  const auto created_at = in.get<UnixMillis>();
  const auto marked_state = in.get<uint8_t>();
  const auto state = static_cast<uint8_t>(marked_state & ~kLifeFollows);
  const std::string_view life = state != marked_state ? in.get_bytes(in.get_varint()) : "";
  if (!in.ok()) return bad_data();
  if (hash != expected.id) return Error{fmt::format("unknown hash algorithm {}", hash)};
  if (layout != kLayout) return Error{fmt::format("unknown filter layout {}", layout)};
  if (state > std::to_underlying(FilterState::kComplete)) {
    return Error{fmt::format("unknown filter state {}", state)};
  }
  if (const Status valid = validate(params); !valid) return valid.error();
  return Prelude{params, {created_at, static_cast<FilterState>(state), kFirstPiece}, life};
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
  if (is_next && position != awaited_piece()) {
    return Error{"chunks must be loaded once each, in the order of the dump"};
  }
  const auto end = write_piece(position, in, budget);
  if (!end) return end.error();
  await_piece(end->awaited_piece);
  return end->is_last;
}

Result<Value::Cursor> FilterValue::save_piece(Cursor cursor, Bookmark& bookmark,
                                              ByteWriter& out) const {
  return step_through_versions(*this, bookmark, [&](const FilterValue& version) {
    return version.save_own_piece(cursor, out);
  });
}

Result<Value::Cursor> FilterValue::validate_part(Cursor cursor, Bookmark& bookmark) const {
  return step_through_versions(
      *this, bookmark, [&](const FilterValue& version) { return version.validate_layers(cursor); });
}

Result<bool> FilterValue::load_piece(ByteReader& in, MemoryBudget& budget) {
  if (!is_loading()) return Error{"the filter is whole and takes no more chunks"};
  if (rebuild() == nullptr) return take_piece(in, budget, true);
  FilterValue& version = awaited_piece() != kNoMorePieces ? *this : *rebuild()->next;
  auto was_last = version.take_piece(in, budget, true);
  if (!was_last) return was_last;
  // No rebuild begins on a filter that is half loaded.
  if (*was_last != (version.awaited_piece() == kNoMorePieces)) return bad_data();
  return !is_loading();
}

void FilterValue::skip_pieces() {
  await_piece(kNoMorePieces);
  if (rebuild() != nullptr) rebuild()->next->await_piece(kNoMorePieces);
}

Status FilterValue::add_piece(std::string_view piece, const FilterWrite& write) {
  ByteReader in(piece);
  if (const auto loaded = load_piece(in, write.keys.budget()); !loaded) return loaded.error();
  write.record(std::string(1, static_cast<char>(FilterChange::kPiece)), piece);
  return {};
}

Status FilterValue::apply_change(ByteReader& in, MemoryBudget& budget) {
  const auto kind = in.get<uint8_t>();
  switch (static_cast<FilterChange>(kind)) {
    case FilterChange::kPiece: {
      // It may wipe out later changes, but those are applied again after it.
      const auto taken = rebuild() == nullptr ? take_piece(in, budget, false) : bad_data();
      return taken ? Status{} : taken.error();
    }
    case FilterChange::kState:
      return apply_state(in);
    case FilterChange::kWatermark:
      if (rebuild() == nullptr) return bad_data();
      rebuild()->raise_watermark(in.get_varint());
      return {};
    case FilterChange::kOfNextVersion:
      if (rebuild() == nullptr) return bad_data();
      return rebuild()->next->apply_own_change(in.get<uint8_t>(), in, budget);
  }
  return apply_own_change(kind, in, budget);
}

}  // namespace winnow
