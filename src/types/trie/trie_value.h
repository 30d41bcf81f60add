// A trie in the keyspace.
#pragma once

#include <string_view>

#include "types/ordered/ordered_value.h"
#include "winnow/trie.h"

namespace winnow {

class TrieValue final : public OrderedValue {
 public:
  static const ValueType kType;

  static Result<OwnedValue> create(MemoryBudget& budget);

  const Trie& trie() const { return trie_; }
  // Changes the trie. At its end it settles the memory and records the changes.
  class Writer {
   public:
    Writer(TrieValue& value, KeyAccess& keys, Key key) : value_(value), keys_(keys), key_(key) {}
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;
    ~Writer();

    // The caller holds an Allowance.
    Result<bool> set(std::string_view field, std::string_view value) noexcept;
    bool erase(std::string_view field) noexcept;

   private:
    TrieValue& value_;
    KeyAccess& keys_;
    Key key_;
    std::string& change_ = change_buffer();
    size_t bytes_before_ = value_.trie_.memory_bytes();
    bool has_changed_ = false;
  };

  const ValueType& type() const override { return kType; }
  void add_stats(Stats& stats) const override;
  Result<Cursor> validate_part(Cursor cursor, Bookmark& bookmark) const override;
  Cursor renew_part(Cursor cursor, Bookmark& bookmark) override;
  void save_header(ByteWriter& /*out*/) const override {}
  Status apply_change(ByteReader& in, MemoryBudget& budget) override;

 private:
  static Result<OwnedValue> load_header(ByteReader& in, MemoryBudget& budget);
  bool save_entries(bool is_first, Bookmark& bookmark, ByteWriter& out) const override;

  Trie trie_;
};

}  // namespace winnow
