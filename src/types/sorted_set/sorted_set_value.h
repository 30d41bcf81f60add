// A sorted set in the keyspace. One that ZRESERVE made has shards, and stays when it is empty.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "types/ordered/ordered_value.h"
#include "types/sorted_set/shards.h"

namespace winnow {

class SortedSetValue final : public OrderedValue {
 public:
  static const ValueType kType;
  // As for the fields of Redis's hashes.
  static constexpr UnixMillis kMaxDeadline = (UnixMillis{1} << 46U) - 1;
  // Redis keeps a set in a compact form until it has passed either.
  static constexpr size_t kMaxCompactMembers = 128;
  static constexpr size_t kMaxCompactNameBytes = 64;

  // 0 shards is a plain set.
  static Result<OwnedValue> create(MemoryBudget& budget, uint32_t shards = 0);

  const Shards& shards() const { return shards_; }
  bool is_reserved() const { return shards_.has_locks(); }
  uint32_t reserved_shards() const { return is_reserved() ? shards_.count() : 0; }
  // Whether Redis would hold it in that form, which stores -0 as 0 and is scanned in one call.
  bool is_compact() const { return is_compact_; }
  void set_compact(bool is_compact) { is_compact_ = is_compact; }

  // For all that takes the shards as one sequence.
  Shards::ReadLock lock_ranks(const KeyAccess& keys) const {
    return {shards_, *this, !keys.is_exclusive()};
  }
  // Looks the names up, and calls take(index, member or nothing) for each, in any order.
  template <class NameOf, class Take>
  void find(const KeyAccess& keys, size_t count, NameOf name_of, Take take) const {
    const auto locking = keys.is_exclusive() ? Shards::Locking::kNone : Shards::Locking::kToRead;
    shards_.for_each_group(count, name_of, locking, *this, [&](const Shards::Group& group) {
      std::array<std::optional<Member>, SortedSet::kMaxBatch> found;
      group.set.find(group.names, found.data());
      for (size_t i = 0; i < group.names.size(); ++i) take(group.indexes[i], found[i]);
    });
  }

  // Changes the set, and settles its memory and records the changes. Under the shared lock, which
  // needs a reserved set that is not compact, each shard's changes are committed before it is let
  // go.
  class Writer {
   public:
    // With no `keys` nothing is recorded.
    Writer(SortedSetValue& value, MemoryBudget& budget, KeyAccess* keys = nullptr, Key key = {});
    Writer(SortedSetValue& value, KeyAccess& keys, Key key)
        : Writer(value, keys.budget(), &keys, key) {}
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;
    ~Writer();

    // As Shards::for_each_group. Only work() may call put() and erase(), for its group's set.
    template <class NameOf, class Work>
    void for_each_group(size_t count, NameOf name_of, Work work) {
      value_.shards_.for_each_group(count, name_of, locking(), value_,
                                    [&](const Shards::Group& group) {
                                      const size_t bytes = group.set.memory_bytes();
                                      is_recording_ = keys_ != nullptr && keys_->is_recording();
                                      work(group);
                                      growth_ += group.set.memory_bytes() - bytes;
                                      if (is_shared_ || change_.size() > kPieceBytes) record();
                                    });
    }
    // The score as the set would keep it.
    double kept_score(std::string_view name, double score, bool is_new);
    void put(SortedSet& set, const SortedSet::Name& name, double score, UnixMillis deadline,
             SortedSet::Hint hint = {}) noexcept;
    bool erase(SortedSet& set, const SortedSet::Name& name, SortedSet::Hint hint = {}) noexcept;
    // These need the exclusive lock. The members are new, and their deadlines are left out.
    void add(Members members);
    // So many new members are about to come, with names of so many bytes in all.
    void expect(size_t members, size_t name_bytes);
    void erase(Ranks ranks);

    // Whether the set has room for so many more members in any shard.
    Status check_room(size_t members) const;

   private:
    Shards::Locking locking() const;
    void record();

    SortedSetValue& value_;
    MemoryBudget& budget_;
    KeyAccess* keys_;
    Key key_;
    std::string& change_ = change_buffer();
    size_t growth_ = 0;
    bool is_shared_;
    bool is_recording_ = false;
    bool has_changed_ = false;
  };

  const ValueType& type() const override { return kType; }
  Result<OwnedValue> clone(MemoryBudget& budget) const override;
  bool inherit(const Value& original, MemoryBudget& budget) override;
  void add_stats(Stats& stats) const override;
  void prefetch(Items items) const override;
  bool prefetch_deeper(Items items, size_t step) const override;
  Result<std::string> draw_layers() const override;
  Result<Cursor> validate_part(Cursor cursor, Bookmark& bookmark) const override;
  Cursor renew_part(Cursor cursor, Bookmark& bookmark) override;
  UnixMillis first_deadline() const override;
  bool has_expired(UnixMillis now) const override;

  // sorted_set_format.cpp
  size_t remove_expired(UnixMillis now, size_t most, MemoryBudget& budget,
                        ByteWriter& change) override;
  void save_header(ByteWriter& out) const override { out.put(reserved_shards()); }
  Status apply_change(ByteReader& in, MemoryBudget& budget) override;

 private:
  explicit SortedSetValue(uint32_t shards) : shards_(shards, list_params()) {}
  static Result<OwnedValue> load_header(ByteReader& in, MemoryBudget& budget);
  bool save_entries(bool is_first, Bookmark& bookmark, ByteWriter& out) const override;
  size_t part_count() const override { return shards_.count(); }
  size_t erase_due(UnixMillis time, size_t most, MemoryBudget& budget);
  size_t bytes_of_shards() const {
    return shards_.sum([](const SortedSet& set) { return set.memory_bytes(); });
  }

  bool is_compact_ = true;
  Shards shards_;
};

}  // namespace winnow
