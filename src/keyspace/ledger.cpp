#include "keyspace/ledger.h"

#include <utility>

#include "keyspace/value.h"

namespace winnow {
namespace {

void put_slots(ByteWriter& out, const SlotSet& slots) {
  const auto ranges = ranges_of(slots);
  out.put_varint(ranges.size());
  for (const auto& [first, last] : ranges) {
    out.put(first);
    out.put(last);
  }
}

bool read_slots(ByteReader& in, SlotSet& slots) {
  for (uint64_t left = in.get_varint(); left != 0 && in.ok(); --left) {
    const auto first = in.get<Slot>();
    if (!add_range(slots, first, in.get<Slot>())) return false;
  }
  return in.ok();
}

}  // namespace

Result<Ledger> Ledger::load(ByteReader in) {
  Ledger ledger;
  ledger.shard = in.get_bytes(in.get_varint());
  ledger.phase = static_cast<Phase>(in.get<uint8_t>());
  ledger.move = in.get_varint();
  if (!read_slots(in, ledger.held) || !read_slots(in, ledger.moving) || !in.rest().empty() ||
      ledger.phase > Phase::kImported)
    return bad_data();
  return ledger;
}

std::string Ledger::save() const {
  std::string bytes;
  ByteWriter out(bytes);
  out.put_varint(shard.size());
  out.put_bytes(shard);
  out.put(std::to_underlying(phase));
  out.put_varint(move);
  put_slots(out, held);
  put_slots(out, moving);
  return bytes;
}

}  // namespace winnow
