// A t-digest in the keyspace. It is always saved in one piece. An add that compresses it records
// all of it; any other records its samples and the count before them, which tells replay whether it
// has them already.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "keyspace/key_access.h"
#include "types/sketch/sketch_value.h"
#include "winnow/t_digest.h"

namespace winnow {

class TDigestValue final : public SketchValue {
 public:
  static const ValueType kType;
  static constexpr std::string_view kMissing = "ERR T-Digest: key does not exist";

  explicit TDigestValue(TDigest digest) : digest_(std::move(digest)) {}
  static Result<OwnedValue> create(TDigest digest, MemoryBudget& budget);

  const TDigest& digest() const { return digest_; }
  Status add(TDigest::Samples samples, KeyAccess& keys, Key key);
  void reset(KeyAccess& keys, Key key);

  const ValueType& type() const override { return kType; }
  size_t memory_bytes() const override { return heap_size(sizeof *this) + digest_.memory_bytes(); }
  void add_stats(Stats& stats) const override;
  void prefetch(Items items) const override {
    if (!items.empty()) digest_.prefetch(false);
  }
  void save_header(ByteWriter& out) const override { out.put(digest_.compression()); }
  Result<Cursor> validate_part(Cursor cursor, Bookmark& bookmark) const override;
  Status apply_change(ByteReader& in, MemoryBudget& budget) override;

 private:
  static Result<OwnedValue> load_header(ByteReader& in, MemoryBudget& budget);
  Cursor save_part(Cursor cursor, ByteWriter& out) const override;
  Result<Cursor> load_part(Cursor cursor, ByteReader& in, MemoryBudget& budget) override;
  size_t growth_to(size_t bytes) const { return bytes - std::min(bytes, digest_.memory_bytes()); }
  void record_all(KeyAccess& keys, Key key) const;

  TDigest digest_;
};

}  // namespace winnow
