#include "types/hyperloglog/hyperloglog_value.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "types/item_batch.h"

namespace winnow {
namespace {

using Register = HyperLogLog::Register;

constexpr uint8_t kMurmurHash = 3;
constexpr size_t kRegisterBytes = 3;

}  // namespace

const ValueType HyperLogLogValue::kType{.name = "hll",
                                        .id = 7,
                                        .redis_name = kBytesTypeName,
                                        .family = kSketchFamily,
                                        .format_version = 1,
                                        .load_header = load_header,
                                        .make_stand_in = nullptr};

Result<OwnedValue> HyperLogLogValue::create(HyperLogLog sketch, MemoryBudget& budget) {
  return create_from<HyperLogLogValue>(budget, sketch.memory_bytes(),
                                       [&] { return std::move(sketch); });
}

Result<bool> HyperLogLogValue::add(Items items, KeyAccess& keys, Key key) {
  Answers<Register> room(items.size());
  std::span<Register> raised;
  const Status added = change_within(keys.budget(), growth_with(items.size()),
                                     [&] { raised = sketch_.add(items, room.span().data()); });
  if (!added) return added.error();
  if (raised.empty()) return false;
  keys.note_write(key);
  if (!keys.is_recording()) return true;
  std::string& change = change_buffer();
  for (const Register& one : raised)
    change.append(reinterpret_cast<const char*>(&one), kRegisterBytes);
  keys.record_change(key, kType, {}, change);
  return true;
}

void HyperLogLogValue::add_stats(Stats& stats) const {
  const uint64_t count = sketch_.count();
  const double error = HyperLogLog::standard_error(sketch_.precision());
  add_sketch_stats(count, static_cast<uint64_t>(std::round(3 * error * static_cast<double>(count))),
                   stats);
  stats.insert(stats.end(), {{"standard_error", error},
                             {"precision", uint64_t{sketch_.precision()}},
                             {"encoding", sketch_.is_sparse() ? "sparse" : "dense"},
                             {"hash", "murmur64a"}});
}

bool HyperLogLogValue::write_as_string(std::string& out) const {
  sketch_.to_string(out);
  return true;
}

Result<Value::Cursor> HyperLogLogValue::validate_part(Cursor /*cursor*/,
                                                      Bookmark& /*bookmark*/) const {
  const HyperLogLog rebuilt = HyperLogLog::unite(std::array{&sketch_});
  if (rebuilt.is_sparse() != sketch_.is_sparse())
    return Error{"its form does not match its registers"};
  if (rebuilt.count() != sketch_.count()) return Error{"its count does not match its registers"};
  return kNoMorePieces;
}

void HyperLogLogValue::save_header(ByteWriter& out) const {
  out.put(kMurmurHash);
  out.put(static_cast<uint8_t>(sketch_.precision()));
}

Result<OwnedValue> HyperLogLogValue::load_header(ByteReader& in, MemoryBudget& budget) {
  const auto hash = in.get<uint8_t>();
  HyperLogLog sketch(static_cast<uint8_t>(in.rest().empty() ? 0 : in.rest()[0]));
  if (in.get<uint8_t>() != sketch.precision() || !in.rest().empty()) return bad_data();
  if (hash != kMurmurHash) return unknown_hash(hash);
  return awaiting_pieces(create(std::move(sketch), budget));
}

Value::Cursor HyperLogLogValue::save_part(Cursor /*cursor*/, ByteWriter& out) const {
  std::string& bytes = change_buffer();
  sketch_.to_string(bytes, false);
  out.put_bytes(bytes);
  return kNoMorePieces;
}

Result<Value::Cursor> HyperLogLogValue::load_part(Cursor /*cursor*/, ByteReader& in,
                                                  MemoryBudget& budget) {
  auto loaded = HyperLogLog::from_string(in.rest());
  if (!loaded || loaded->precision() != sketch_.precision()) return bad_data();
  const size_t growth =
      loaded->memory_bytes() - std::min(loaded->memory_bytes(), sketch_.memory_bytes());
  const Status taken = change_within(budget, growth, [&] { sketch_ = std::move(*loaded); });
  return taken ? Result<Cursor>(kNoMorePieces) : taken.error();
}

Status HyperLogLogValue::apply_change(ByteReader& in, MemoryBudget& budget) {
  std::vector<Register> raised(in.rest().size() / kRegisterBytes);
  for (Register& one : raised) {
    in.get_bytes(kRegisterBytes).copy(reinterpret_cast<char*>(&one), kRegisterBytes);
    if (one % 64 == 0 || (one / 64) >> sketch_.precision() != 0) return bad_data();
  }
  if (!in.rest().empty()) return bad_data();
  return change_within(budget, growth_with(raised.size()), [&] {
    for (const Register one : raised) sketch_.raise(one);
  });
}

}  // namespace winnow
