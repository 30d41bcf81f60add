#include "types/count_min/count_min_value.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "types/item_batch.h"
#include "types/shard_locks.h"

namespace winnow {
namespace {

constexpr uint64_t kPieceWords = Value::kMaxPieceBytes / sizeof(uint64_t);

}  // namespace

const ValueType CountMinValue::kType{.name = "cms",
                                     .id = 6,
                                     .redis_name = "CMSk-TYPE",
                                     .family = kSketchFamily,
                                     .format_version = 1,
                                     .load_header = load_header,
                                     .make_stand_in = nullptr,
                                     .derive = derive};

Result<OwnedValue> CountMinValue::create(const Params& params, MemoryBudget& budget) {
  const auto bytes = CountMinSketch::array_bytes(params);
  if (!bytes) return bytes.error();
  return create_from<CountMinValue>(budget, *bytes,
                                    [&] { return std::move(*CountMinSketch::create(params)); });
}

std::string CountMinValue::recipe_of_sum(uint32_t shards, CountMinSketch::Counts weights) {
  std::string recipe;
  ByteWriter out(recipe);
  out.put(shards);
  for (const uint64_t weight : weights) out.put_varint(weight);
  return recipe;
}

Result<OwnedValue> CountMinValue::derive(ByteReader& recipe, std::span<const Value* const> sources,
                                         MemoryBudget& budget) {
  const auto sketch_of = [](const Value* value) {
    return &static_cast<const CountMinValue*>(value)->sketch_;
  };
  Params params = sketch_of(sources.front())->params();
  params.shards = recipe.get<uint32_t>();
  std::vector<CountMinSketch::Weighted> weighted;
  weighted.reserve(sources.size());
  for (const Value* source : sources) weighted.push_back({sketch_of(source), recipe.get_varint()});
  if (!recipe.ok() || !recipe.rest().empty()) return bad_data();
  const auto bytes = CountMinSketch::bytes_of_sum(params, weighted);
  if (!bytes) return bytes.error();
  return create_from<CountMinValue>(
      budget, *bytes, [&] { return std::move(*CountMinSketch::sum(params, weighted)); });
}

Status CountMinValue::widen(MemoryBudget& budget) {
  return sketch_.is_wide() ? Status{}
                           : budget.spend(sketch_.memory_bytes(), [&] { sketch_.widen(); });
}

Status CountMinValue::make_room(uint64_t sum, MemoryBudget& budget) {
  Status room = sketch_.needs_widening(sum) ? widen(budget) : Status{};
  if (room) sketch_.make_room(sum);
  return room;
}

bool CountMinValue::try_add(Items items, CountMinSketch::Counts increments, uint64_t sum,
                            std::span<uint64_t> estimates, KeyAccess& keys, Key key) {
  Answers<uint64_t> hashes(items.size());
  if (!sketch_.claim(sum)) return false;
  const ShardLocks locks(this);
  sketch_.add_claimed(items, increments, hashes.span(), estimates,
                      keys.is_exclusive() ? nullptr : &locks);
  keys.note_write(key);
  // Only now: a snapshot that began beside this add may have missed it.
  if (!keys.is_recording()) return true;
  std::string& change = change_buffer();
  change.resize(1 + ((items.size() + 1) * (sizeof(uint64_t) + kMaxVarintBytes)));
  change[0] = sketch_.is_wide() ? 1 : 0;
  char* at = write_varint(sketch_.total(), &change[1]);
  for (size_t i = 0; i < items.size(); ++i) {
    std::memcpy(at, &hashes.span()[i], sizeof(uint64_t));
    at = write_varint(estimates[i], at + sizeof(uint64_t));
  }
  keys.record_change(key, kType, {}, {change.data(), at});
  return true;
}

void CountMinValue::query(Items items, std::span<uint64_t> estimates, const KeyAccess& keys) const {
  const ShardLocks locks(this);
  sketch_.estimate(items, estimates, keys.is_exclusive() ? nullptr : &locks);
}

void CountMinValue::add_stats(Stats& stats) const {
  const Params& params = sketch_.params();
  add_sketch_stats(sketch_.total(), sketch_.error_bound(), stats);
  stats.insert(stats.end(), {{"error_probability", std::exp2(-static_cast<double>(params.depth))},
                             {"width", params.width},
                             {"depth", uint64_t{params.depth}},
                             {"counter_bits", uint64_t{sketch_.is_wide() ? 64U : 32U}},
                             {"shards", uint64_t{params.shards}},
                             {"hash", "xxh3-64"},
                             {"seed", params.seed}});
}

Result<Value::Cursor> CountMinValue::validate_part(Cursor cursor, Bookmark& /*bookmark*/) const {
  if (cursor > (sketch_.word_count() + kPieceWords - 1) / kPieceWords) return kNoMorePieces;
  const uint64_t first = (cursor - kFirstPiece) * kPieceWords;
  const ShardLocks locks(this);
  const uint64_t highest =
      sketch_.highest_count(first, std::min(kPieceWords, sketch_.word_count() - first), &locks);
  // An add raises the total first.
  if (highest > sketch_.total()) return Error{"a count is above the total"};
  return cursor + 1;
}

void CountMinValue::save_header(ByteWriter& out) const {
  const Params& params = sketch_.params();
  out.put(kXxh3Hash64);
  out.put(params.seed);
  out.put(params.width);
  out.put(params.depth);
  out.put(params.shards);
  out.put(sketch_.total());
}

Result<OwnedValue> CountMinValue::load_header(ByteReader& in, MemoryBudget& budget) {
  const auto hash = in.get<uint8_t>();
  const auto seed = in.get<uint64_t>();
  const Params params{in.get<uint64_t>(), in.get<uint32_t>(), in.get<uint32_t>(), seed};
  const auto total = in.get<uint64_t>();
  if (!in.ok() || !in.rest().empty() || total > CountMinSketch::kMaxTotal) return bad_data();
  if (hash != kXxh3Hash64) return unknown_hash(hash);
  auto value = awaiting_pieces(create(params, budget));
  if (value) static_cast<CountMinValue&>(**value).sketch_.raise_total(total);
  return value;
}

// A cursor is a piece's number.
Value::Cursor CountMinValue::save_part(Cursor cursor, ByteWriter& out) const {
  const uint64_t first = (cursor - kFirstPiece) * kPieceWords;
  const uint64_t count = std::min(kPieceWords, sketch_.word_count() - first);
  const size_t half_bytes = count * sizeof(uint32_t);
  out.put<uint8_t>(sketch_.is_wide() ? 1 : 0);
  char* low = out.extend(half_bytes * (sketch_.is_wide() ? 2 : 1));
  const ShardLocks locks(this);
  sketch_.copy_words(first, count, low, sketch_.is_wide() ? low + half_bytes : nullptr, &locks);
  return first + count < sketch_.word_count() ? cursor + 1 : kNoMorePieces;
}

Result<Value::Cursor> CountMinValue::load_part(Cursor cursor, ByteReader& in,
                                               MemoryBudget& budget) {
  const uint64_t first = (cursor - kFirstPiece) * kPieceWords;
  const uint64_t count = std::min(kPieceWords, sketch_.word_count() - first);
  const auto is_wide = in.get<uint8_t>();
  const std::string_view low = in.get_bytes(count * sizeof(uint32_t));
  const std::string_view high = in.get_bytes(is_wide * low.size());
  if (!in.ok() || !in.rest().empty() || is_wide > 1) return bad_data();
  if (const Status room = is_wide != 0 ? widen(budget) : Status{}; !room) return room.error();
  sketch_.load_words(first, low, high);
  return first + count < sketch_.word_count() ? cursor + 1 : kNoMorePieces;
}

Status CountMinValue::apply_change(ByteReader& in, MemoryBudget& budget) {
  const auto is_wide = in.get<uint8_t>();
  const uint64_t total = in.get_varint();
  const uint64_t most = is_wide != 0 ? total : std::min(total, CountMinSketch::kMaxNarrowCount);
  thread_local std::vector<uint64_t> hashes;
  thread_local std::vector<uint64_t> estimates;
  hashes.clear();
  estimates.clear();
  while (in.ok() && !in.rest().empty()) {
    hashes.push_back(in.get<uint64_t>());
    if (estimates.emplace_back(in.get_varint()) > most) return bad_data();
  }
  if (!in.ok() || is_wide > 1 || total > CountMinSketch::kMaxTotal) return bad_data();
  if (Status room = is_wide != 0 ? widen(budget) : Status{}; !room) return room;
  sketch_.raise_total(total);
  sketch_.raise(hashes, estimates);
  return {};
}

}  // namespace winnow
