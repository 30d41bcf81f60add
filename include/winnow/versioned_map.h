// Every version of each field's value, in a skip list ordered by field and then by version.
//
// Views last until the map changes. Const members may run beside each other. If memory runs out,
// the process ends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "winnow/result.h"
#include "winnow/skip_list.h"

namespace winnow {

class VersionedMap {
 public:
  static constexpr uint64_t kLatest = UINT64_MAX;
  // Of the rows' count, and of each field's and value's bytes.
  static constexpr size_t kMaxSize = UINT32_MAX - 1;
  static constexpr size_t kMaxBatch = 32;

  struct Row {
    std::string_view field;
    uint64_t version = 0;
    // Empty: the field was deleted.
    std::optional<std::string_view> value = std::nullopt;
  };
  using Visit = std::function<bool(const Row&)>;

  explicit VersionedMap(SkipListParams params = {}) : list_(params) {}
  VersionedMap(const VersionedMap&) = delete;
  VersionedMap& operator=(const VersionedMap&) = delete;
  ~VersionedMap();

  // Rows.
  size_t size() const { return list_.size(); }
  size_t memory_bytes() const { return list_.pool().memory_bytes() + row_bytes_; }

  // Replaces the row of the same field and version. Refused beyond kMaxSize.
  Status put(const Row& row) noexcept;
  // The field may be a view of this map.
  bool erase(std::string_view field, uint64_t version) noexcept;
  // Moves some rows from the rank `first` on to newly allocated memory, which lets the heap close
  // its gaps. Gives the rank after them.
  size_t renew(size_t first) noexcept;

  // The field's last row up to that version.
  std::optional<Row> find(std::string_view field, uint64_t version = kLatest) const;
  // The ranks of rows: how many come before this one, or with `or_equal` not after it.
  size_t count_below(std::string_view field, uint64_t version, bool or_equal) const;
  Row at(size_t rank) const;
  // Visits the ranks [first, end) until visit() gives false, and gives the rank after the last one.
  size_t for_each(size_t first, size_t end, const Visit& visit) const;
  // As find(), for the fields and versions of up to kMaxBatch rows. Their cache misses overlap.
  void find(std::span<const Row> wanted, std::optional<Row>* found) const;

  void add_to(SkipListCensus& census) const { list_.add_to(census); }
  // As SkipList::for_each_node.
  void for_each_node(const std::function<void(size_t level, std::span<const Row>,
                                              std::span<const uint32_t> spans)>& visit) const;
  // Checks the list at the ranks [first, end), and names what is broken.
  Status validate(size_t first = 0, size_t end = SIZE_MAX) const;

 private:
  struct Stored;
  struct Probe;
  struct Key {
    // The field's first bytes, as a number that orders as they do.
    uint64_t start;
    Stored* row;
  };
  struct Order {
    template <class A, class B>
    bool operator()(const A& a, const B& b) const;
  };

  void release(Stored* row);

  SkipList<Key, Order> list_;
  size_t row_bytes_ = 0;
};

}  // namespace winnow
