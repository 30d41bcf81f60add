#include "types/versioned_map/versioned_map_value.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace winnow {
namespace {

using Row = VersionedMap::Row;

enum class Kind : uint8_t { kValue = 1, kDeletion = 2, kDrop = 3, kHorizon = 4 };

struct Edit {
  Kind kind;
  Row row;
};

void write_edit(ByteWriter out, Kind kind, const Row& row) {
  out.put(std::to_underlying(kind));
  out.put_varint(row.version);
  if (kind != Kind::kHorizon) put_text(out, row.field);
  if (kind == Kind::kValue) put_text(out, *row.value);
}

void write_row(ByteWriter out, const Row& row) {
  write_edit(out, row.value ? Kind::kValue : Kind::kDeletion, row);
}

// Empty if it is not sound.
std::optional<Edit> read_edit(ByteReader& in) {
  Edit edit{static_cast<Kind>(in.get<uint8_t>()), {{}, in.get_varint()}};
  if (edit.kind != Kind::kHorizon) edit.row.field = get_text(in);
  if (edit.kind == Kind::kValue) edit.row.value = get_text(in);
  const bool is_sound = in.ok() && edit.kind >= Kind::kValue && edit.kind <= Kind::kHorizon &&
                        edit.row.version <= VersionedMapValue::kMaxVersion;
  return is_sound ? std::optional(edit) : std::nullopt;
}

}  // namespace

const ValueType VersionedMapValue::kType{.name = "vmap",
                                         .id = 11,
                                         .redis_name = "vmap",
                                         .family = kOrderedFamily,
                                         .format_version = 1,
                                         .load_header = load_header,
                                         .make_stand_in = nullptr};

Result<OwnedValue> VersionedMapValue::create(MemoryBudget& budget) {
  return allocate(budget, heap_size(sizeof(VersionedMapValue)),
                  [] { return new VersionedMapValue; });
}

Status VersionedMapValue::store(const Row& row, MemoryBudget& budget) {
  const size_t bytes = map_.memory_bytes();
  Status stored = map_.put(row);
  if (stored) version_ = std::max(version_, row.version);
  settle(budget, map_.memory_bytes() - bytes);
  return stored;
}

void VersionedMapValue::drop(const Row& row, MemoryBudget& budget) {
  const size_t bytes = map_.memory_bytes();
  map_.erase(row.field, row.version);
  settle(budget, map_.memory_bytes() - bytes);
}

Status VersionedMapValue::put(const Row& row, KeyAccess& keys, Key key) {
  std::string& change = change_buffer();
  if (keys.is_recording()) write_row(ByteWriter(change), row);
  Status stored = store(row, keys.budget());
  if (stored) note_change(change, keys, key);
  return stored;
}

void VersionedMapValue::raise_horizon(uint64_t version, KeyAccess& keys, Key key) {
  if (version <= horizon_) return;
  std::string& change = change_buffer();
  write_edit(ByteWriter(change), Kind::kHorizon, {{}, version});
  horizon_ = version;
  note_change(change, keys, key);
}

// In order, so a deletion goes only after the rows that it hides.
VersionedMapValue::Trimmed VersionedMapValue::trim_some(size_t first, KeyAccess& keys, Key key) {
  std::vector<Row> rows;
  map_.for_each(first, first + kMaxLoopEdits + 1, [&](const Row& row) {
    rows.push_back(row);
    return true;
  });
  const size_t count = std::min(rows.size(), kMaxLoopEdits);
  std::vector<Row> needless;
  std::string& change = change_buffer();
  for (size_t i = 0; i < count; ++i) {
    const bool is_hidden = i + 1 < rows.size() && rows[i + 1].version <= horizon_ &&
                           rows[i + 1].field == rows[i].field;
    if (!is_hidden && (rows[i].value || rows[i].version > horizon_)) continue;
    needless.push_back(rows[i]);
    if (keys.is_recording()) write_edit(ByteWriter(change), Kind::kDrop, rows[i]);
  }
  for (const Row& row : needless) drop(row, keys.budget());
  if (!needless.empty()) note_change(change, keys, key);
  return {needless.size(), first + count - needless.size()};
}

void VersionedMapValue::add_stats(Stats& stats) const {
  stats.insert(stats.end(),
               {{"items", uint64_t{map_.size()}}, {"version", version_}, {"trimmed_to", horizon_}});
  SkipListCensus census;
  map_.add_to(census);
  add_list_stats(census, stats);
}

Result<std::string> VersionedMapValue::draw_layers() const {
  if (const Status fits = LayerDrawing::check_size(map_.size()); !fits) return fits.error();
  LayerDrawing drawing;
  map_.for_each_node([&](size_t level, std::span<const Row> rows, std::span<const uint32_t> spans) {
    std::vector<std::string> labels;
    for (const Row& row : rows)
      labels.push_back(fmt::format("{}@{}", LayerDrawing::shown(row.field), row.version));
    drawing.add_node(level, labels, spans);
  });
  return drawing.take();
}

// A cursor is a rank.
Value::Cursor VersionedMapValue::renew_part(Cursor cursor, Bookmark& /*bookmark*/) {
  const size_t next = map_.renew(cursor - kFirstPiece);
  return next < map_.size() ? kFirstPiece + next : kNoMorePieces;
}

Result<Value::Cursor> VersionedMapValue::validate_part(Cursor cursor,
                                                       Bookmark& /*bookmark*/) const {
  const size_t first = cursor - kFirstPiece;
  if (const Status valid = map_.validate(first, first + kMaxLoopEdits); !valid)
    return valid.error();
  uint64_t highest = 0;
  const size_t next = map_.for_each(first, first + kMaxLoopEdits, [&](const Row& row) {
    highest = std::max(highest, row.version);
    return true;
  });
  if (highest > version_) return Error{"a row is newer than the map's version"};
  return next < map_.size() ? next + kFirstPiece : kNoMorePieces;
}

void VersionedMapValue::save_header(ByteWriter& out) const {
  out.put(version_);
  out.put(horizon_);
}

Result<OwnedValue> VersionedMapValue::load_header(ByteReader& in, MemoryBudget& budget) {
  const auto version = in.get<uint64_t>();
  const auto horizon = in.get<uint64_t>();
  if (!in.ok() || !in.rest().empty() || version > kMaxVersion || horizon > version)
    return bad_data();
  auto value = awaiting_pieces(create(budget));
  if (!value) return value;
  static_cast<VersionedMapValue&>(**value).version_ = version;
  static_cast<VersionedMapValue&>(**value).horizon_ = horizon;
  return value;
}

// The bookmark is an edit that names the last row that was saved.
bool VersionedMapValue::save_entries(bool is_first, Bookmark& bookmark, ByteWriter& out) const {
  ByteReader marked(bookmark);
  const Row after = is_first ? Row{} : read_edit(marked)->row;
  size_t bytes = 0;
  const size_t next =
      map_.for_each(is_first ? 0 : map_.count_below(after.field, after.version, true), SIZE_MAX,
                    [&](const Row& row) {
                      write_row(out, row);
                      bytes += row.field.size() + row.value.value_or("").size() + sizeof(Row);
                      if (bytes < kPieceBytes) return true;
                      bookmark.clear();
                      write_edit(ByteWriter(bookmark), Kind::kDrop, row);
                      return false;
                    });
  return next < map_.size();
}

Status VersionedMapValue::apply_change(ByteReader& in, MemoryBudget& budget) {
  size_t puts = 0;
  for (ByteReader rehearsal = in; !rehearsal.rest().empty();) {
    const auto edit = read_edit(rehearsal);
    if (!edit) return bad_data();
    if (edit->kind <= Kind::kDeletion) ++puts;
  }
  const Allowance allowance(budget, puts, puts != 0 ? in.rest().size() : 0, memory_bytes());
  if (!allowance) return MemoryBudget::refusal();
  Status applied;
  while (applied && !in.rest().empty()) {
    const auto [kind, row] = *read_edit(in);
    if (kind <= Kind::kDeletion) applied = store(row, budget);
    if (kind == Kind::kDrop) drop(row, budget);
    if (kind == Kind::kHorizon) horizon_ = std::max(horizon_, row.version);
  }
  version_ = std::max(version_, horizon_);
  return applied;
}

}  // namespace winnow
