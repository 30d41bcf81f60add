// The stored form of a filter's life. The header of a rebuild's next version lies within it.
#include <fmt/format.h>

#include <algorithm>

#include "keyspace/chunks.h"
#include "types/catalog.h"
#include "types/filter/filter_value.h"

namespace winnow {
namespace {

Result<OwnedValue> load_next_version(ByteReader& in, MemoryBudget& budget) {
  static const auto kTypes = full_catalog().types;
  const auto id = in.get<uint8_t>();
  const auto format_version = in.get<uint8_t>();
  const auto type = std::ranges::find(kTypes, id, &ValueType::id);
  if (type == kTypes.end() || (*type)->family != kFilterFamily)
    return Error{fmt::format("unknown filter type {}", id)};
  // A next version with one of its own could nest without end.
  thread_local bool is_within = false;
  if (is_within) return bad_data();
  const auto leave = [](bool* flag) { *flag = false; };
  const std::unique_ptr<bool, decltype(leave)> within(&(is_within = true), leave);
  return start_value(**type, format_version, ByteReader(in.get_bytes(in.rest().size())), budget);
}

}  // namespace

void save_life(const Life& life, ByteWriter& out) {
  if (life.newest_version == 1 && !life.is_stand_in) return;
  for (const uint64_t number :
       {life.version, life.newest_version, life.watermark, life.last_rebuild_millis})
    out.put_varint(number);
  out.put<uint8_t>(life.is_stand_in ? 1 : 0);
  if (!life.rebuild) return;
  const Rebuild& rebuild = *life.rebuild;
  out.put_varint(rebuild.target_watermark);
  out.put_varint(rebuild.watermark);
  out.put(rebuild.marks);
  out.put(rebuild.next->type().id);
  out.put(rebuild.next->type().format_version);
  rebuild.next->save_header(out);
}

Status load_life(ByteReader& in, Life& life, MemoryBudget& budget) {
  // Far more than there can be, and room to count on within a signed reply.
  constexpr uint64_t kMaxVersion = uint64_t{1} << 62U;
  const uint64_t version = in.get_varint();
  const uint64_t newest_version = in.get_varint();
  const uint64_t watermark = in.get_varint();
  const uint64_t last_rebuild_millis = in.get_varint();
  const auto is_stand_in = in.get<uint8_t>();
  if (!in.ok() || version == 0 || newest_version < version || newest_version > kMaxVersion ||
      is_stand_in > 1)
    return bad_data();
  if (newest_version == 1 && is_stand_in == 0) return bad_data();
  if (!in.rest().empty()) {
    const uint64_t target_watermark = in.get_varint();
    const uint64_t backfill_watermark = in.get_varint();
    const auto marks = in.get<uint8_t>();
    if (!in.ok() || marks > Rebuild::kAllMarks || newest_version == version) return bad_data();
    auto next = load_next_version(in, budget);
    if (!next) return next.error();
    if (static_cast<FilterValue&>(**next).life() != nullptr) return bad_data();
    Rebuild& rebuild = life.rebuild.emplace();
    rebuild.next.reset(static_cast<FilterValue*>(next->release()));
    rebuild.target_watermark = target_watermark;
    rebuild.watermark = backfill_watermark;
    rebuild.marks = marks;
  }
  life.version = version;
  life.newest_version = newest_version;
  life.watermark = watermark;
  life.last_rebuild_millis = last_rebuild_millis;
  life.is_stand_in = is_stand_in != 0;
  return {};
}

}  // namespace winnow
