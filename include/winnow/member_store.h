// A SortedSet's members, packed into pages with no padding and known by 32-bit references.
//
// A removed member leaves a hole for the next one of its size. When holes take over, tidy() empties
// a sparse page into the others, so memory follows what is held.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "winnow/member.h"
#include "winnow/prefetch.h"

namespace winnow {

class MemberStore {
 public:
  using Ref = uint32_t;
  static constexpr Ref kNoRef = UINT32_MAX;

  MemberStore() = default;
  MemberStore(const MemberStore&) = delete;
  MemberStore& operator=(const MemberStore&) = delete;
  ~MemberStore();

  // Both are for an empty store. Each member of the copy has the same reference.
  void copy_from(const MemberStore& other);
  void reserve(size_t members, size_t name_bytes);

  size_t memory_bytes() const;
  // The references reach 3.5 GiB. A long name lies outside of them.
  bool has_room_for(size_t members) const;

  // Views last until the store changes.
  double score(Ref ref) const { return load<double>(at(ref)); }
  std::string_view name(Ref ref) const {
    const char* record = at(ref);
    const size_t size = tag_of(record) & kSizeBits;
    return size != kOutside ? std::string_view(record + kHeadBytes, size)
                            : load<std::string_view>(record + kHeadBytes);
  }
  Member get(Ref ref) const {
    const char* record = at(ref);
    const bool is_timed = (tag_of(record) & kTimed) != 0;
    return {name(ref), score(ref),
            is_timed ? load<int64_t>(record + bytes_of(record) - sizeof(int64_t))
                     : Member::kNoDeadline};
  }
  void prefetch(Ref ref) const {
    prefetch_line(at(ref));
    prefetch_line(at(ref) + 24);
  }
  void prefetch_page_list() const { prefetch_line(pages_.data()); }
  // Of a store that has a few members.
  void prefetch_all() const {
    if (!pages_.empty() && pages_[0].bytes != nullptr)
      prefetch_lines(pages_[0].bytes, std::min(pages_[0].used, 512U));
  }

  // The name is no view of this store.
  Ref add(const Member& member);
  // False, with no change, if it has no room for a deadline.
  bool update(Ref ref, double score, int64_t deadline);
  void remove(Ref ref);
  // After remove(). moved() is called while both references are valid.
  using Moved = std::function<void(Ref from, Ref to)>;
  void tidy(std::span<const Ref> removed, const Moved& moved);
  // Moves a page and its long names to newly allocated memory. False if there is no such page.
  bool renew(size_t page);

 private:
  // A record is the score, a tag, the name and perhaps the deadline. A hole is the references of
  // its two neighbours among the holes of its size, kHole, and that size.
  static constexpr size_t kHeadBytes = sizeof(double) + 1;
  static constexpr size_t kMinBytes = kHeadBytes + 1;
  static constexpr size_t kTimed = 0x80;
  static constexpr size_t kSizeBits = 0x7f;
  // A view of the name stands in its place.
  static constexpr size_t kOutside = 0x7e;
  static constexpr size_t kHole = 0x7f;
  static constexpr uint32_t kPageBytes = 16384;
  // The largest block that shares its slab with others. A larger one takes a spare 4 KiB.
  static constexpr uint32_t kMaxUsedBytes = 14336;

  struct Page {
    // Null in a free one, whose `used` is the next free one.
    char* bytes = nullptr;
    uint32_t used = 0;
    uint16_t capacity = 0;
    uint16_t live = 0;
  };

  template <class T>
  static T load(const char* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
  }
  static size_t tag_of(const char* record) { return static_cast<uint8_t>(record[sizeof(double)]); }
  static size_t bytes_with(size_t tag) {
    const size_t size = tag & kSizeBits;
    const size_t bytes = kHeadBytes + (size != kOutside ? size : sizeof(std::string_view)) +
                         ((tag & kTimed) != 0 ? sizeof(int64_t) : 0);
    return bytes < kMinBytes ? kMinBytes : bytes;
  }
  static size_t bytes_of(const char* record) {
    return tag_of(record) == kHole ? static_cast<uint8_t>(record[kHeadBytes])
                                   : bytes_with(tag_of(record));
  }
  char* at(Ref ref) const { return pages_[ref / kPageBytes].bytes + (ref % kPageBytes); }

  Ref allocate(size_t bytes);
  void open_page();
  void grow(Page& page, size_t bytes);
  void tidy_page(uint32_t index, const Moved& moved);
  void unlink_hole(Ref ref);
  char* copy_name(Ref ref);
  void release_name(const char* record);
  template <class Visit>
  void for_each_in(uint32_t page, Visit visit) const;

  std::vector<Page> pages_;
  // By size, from kMinBytes.
  std::vector<Ref> first_holes_;
  // Of pages and long names.
  size_t heap_bytes_ = 0;
  uint32_t live_bytes_ = 0;
  uint32_t hole_bytes_ = 0;
  // The page that takes what no hole does.
  uint32_t open_page_ = kNoRef;
  uint32_t free_page_ = kNoRef;
  // Of the pages, those that are not free.
  uint32_t page_count_ = 0;
};

}  // namespace winnow
