#include "types/t_digest/t_digest_value.h"

#include <string>
#include <vector>

namespace winnow {
namespace {

constexpr char kWholeChange = 1;
constexpr char kSamplesChange = 2;

std::string_view bytes_of(TDigest::Samples samples) {
  return {reinterpret_cast<const char*>(samples.data()), samples.size_bytes()};
}

// All that is left.
std::optional<std::vector<double>> get_samples(ByteReader& in) {
  if (!in.ok() || in.rest().size() % sizeof(double) != 0) return std::nullopt;
  std::vector<double> samples(in.rest().size() / sizeof(double));
  for (double& sample : samples) sample = in.get<double>();
  return samples;
}

}  // namespace

const ValueType TDigestValue::kType{.name = "tdigest",
                                    .id = 9,
                                    .redis_name = "TDIS-TYPE",
                                    .family = kSketchFamily,
                                    .format_version = 1,
                                    .load_header = load_header,
                                    .make_stand_in = nullptr};

Result<OwnedValue> TDigestValue::create(TDigest digest, MemoryBudget& budget) {
  return create_from<TDigestValue>(budget, digest.memory_bytes(),
                                   [&] { return std::move(digest); });
}

Status TDigestValue::add(TDigest::Samples samples, KeyAccess& keys, Key key) {
  const uint64_t count_before = digest_.count();
  const bool compresses = samples.size() > digest_.room();
  Status added;
  const Status room =
      change_within(keys.budget(), growth_to(digest_.memory_bytes_after(samples.size())),
                    [&] { added = digest_.add(samples); });
  if (!room || !added) return room ? added : room;
  keys.note_write(key);
  if (compresses) {
    record_all(keys, key);
  } else if (keys.is_recording()) {
    std::string head(1, kSamplesChange);
    ByteWriter(head).put_varint(count_before);
    keys.record_change(key, kType, head, bytes_of(samples));
  }
  return {};
}

void TDigestValue::reset(KeyAccess& keys, Key key) {
  std::ignore = change_within(keys.budget(), 0, [&] { digest_ = TDigest(digest_.compression()); });
  keys.note_write(key);
  record_all(keys, key);
}

void TDigestValue::record_all(KeyAccess& keys, Key key) const {
  if (!keys.is_recording()) return;
  std::string& change = change_buffer();
  ByteWriter out(change);
  save_part(kFirstPiece, out);
  keys.record_change(key, kType, {&kWholeChange, 1}, change);
}

void TDigestValue::add_stats(Stats& stats) const {
  add_sketch_stats(digest_.count(), digest_.error_bound(), stats);
  stats.insert(stats.end(), {{"compression", uint64_t{digest_.compression()}},
                             {"centroids", uint64_t{digest_.centroids().size()}},
                             {"exact_samples", uint64_t{digest_.samples().size()}}});
}

Result<OwnedValue> TDigestValue::load_header(ByteReader& in, MemoryBudget& budget) {
  const auto compression = in.get<uint32_t>();
  TDigest digest(compression);
  if (digest.compression() != compression || !in.rest().empty()) return bad_data();
  return awaiting_pieces(create(std::move(digest), budget));
}

Result<Value::Cursor> TDigestValue::validate_part(Cursor /*cursor*/, Bookmark& /*bookmark*/) const {
  const auto loaded =
      TDigest::load(digest_.compression(), 0, digest_.centroids(), digest_.samples());
  return loaded ? Result<Cursor>(kNoMorePieces) : loaded.error();
}

Value::Cursor TDigestValue::save_part(Cursor /*cursor*/, ByteWriter& out) const {
  out.put_varint(digest_.compressions());
  out.put_varint(digest_.centroids().size());
  uint64_t start = 0;
  for (const TDigest::Centroid& centroid : digest_.centroids()) {
    out.put(centroid.mean);
    out.put_varint((2 * (centroid.end - start)) + centroid.is_point);
    start = centroid.end;
  }
  out.put_bytes(bytes_of(digest_.samples()));
  return kNoMorePieces;
}

Result<Value::Cursor> TDigestValue::load_part(Cursor /*cursor*/, ByteReader& in,
                                              MemoryBudget& budget) {
  const uint64_t compressions = in.get_varint();
  std::vector<TDigest::Centroid> centroids;
  uint64_t end = 0;
  for (uint64_t left = in.get_varint(); left != 0 && in.ok(); --left) {
    const auto mean = in.get<double>();
    const uint64_t word = in.get_varint();
    end += word / 2;
    if (end > TDigest::kMaxCount) return bad_data();
    centroids.push_back({mean, end & INT64_MAX, word & 1U});
  }
  const auto samples = get_samples(in);
  auto loaded = samples ? TDigest::load(digest_.compression(), compressions, centroids, *samples)
                        : bad_data();
  const Status taken = loaded ? change_within(budget, growth_to(loaded->memory_bytes()),
                                              [&] { digest_ = std::move(*loaded); })
                              : loaded.error();
  return taken ? Result<Cursor>(kNoMorePieces) : taken.error();
}

// Samples may meet the right count in the wrong digest, one that was saved after a reset. But then
// that reset's change follows, and replaces it.
Status TDigestValue::apply_change(ByteReader& in, MemoryBudget& budget) {
  const auto kind = in.get<char>();
  if (kind == kWholeChange) {
    const auto loaded = load_part(kFirstPiece, in, budget);
    return loaded ? Status{} : loaded.error();
  }
  const uint64_t count_before = in.get_varint();
  const auto samples = get_samples(in);
  if (kind != kSamplesChange || !samples) return bad_data();
  if (count_before != digest_.count()) return {};
  Status added;
  const Status room = change_within(budget, growth_to(digest_.memory_bytes_after(samples->size())),
                                    [&] { added = digest_.add(*samples); });
  return room ? added : room;
}

}  // namespace winnow
