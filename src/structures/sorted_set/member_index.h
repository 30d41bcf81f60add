// Finds a sorted set's members by name.
//
// The top bits of a hash pick a segment, by Litwin's linear hashing, and each segment is a small
// table that changes size by itself. So no step rehashes more than a few thousand members. A bucket
// is one cache line. Buckets lie in the order of their hashes, which lets a scan survive any
// change.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <vector>

#include "base/text.h"
#include "winnow/sorted_set.h"

namespace winnow {

class SortedSet::Index {
 public:
  // It takes `room` members without a change of size.
  Index(const MemberStore& store, size_t room);
  Index(const Index& other, const MemberStore& store);

  size_t size() const { return size_; }
  size_t memory_bytes() const;

  void prefetch(uint64_t hash) const { prefetch_line(home_of(hash).bucket); }
  void prefetch_segment(uint64_t hash) const { prefetch_line(&segments_[node_of(hash)]); }
  // Most likely the member with this hash, without a look at any.
  Ref guess(uint64_t hash) const {
    return find_if(hash, [](Ref) { return true; });
  }
  Ref find(const Name& name) const {
    return find_if(name.hash, [&](Ref ref) { return same_bytes(store_.name(ref), name.bytes); });
  }

  // Every member that it holds is in the store, also during these.
  void insert(uint64_t hash, Ref ref);
  void erase(uint64_t hash, Ref ref);
  void replace(uint64_t hash, Ref from, Ref to);

  // Visits at least the members whose Name::position() lies in [first, last], none of them twice.
  void for_each_near(uint32_t first, uint32_t last, const std::function<void(Ref)>& visit) const;

 private:
  static constexpr size_t kSlots = 12;

  struct Bucket {
    // 0 in a free slot.
    std::array<uint8_t, kSlots> tags;
    // Members that found it full, and lie further on.
    uint32_t passed;
    std::array<Ref, kSlots> refs;

    // A bit for each slot with this tag.
    uint32_t slots_with(uint8_t tag) const {
      constexpr uint64_t kEachByte = 0x0101010101010101;
      const auto matches = [&](size_t start) {
        uint64_t word = 0;
        std::memcpy(&word, reinterpret_cast<const char*>(this) + start, sizeof word);
        word ^= tag * kEachByte;
        const uint64_t zeros =
            ~(((word & (0x7f * kEachByte)) + (0x7f * kEachByte)) | word) & (0x80 * kEachByte);
        return static_cast<uint32_t>((zeros * 0x0002040810204081) >> 56U);
      };
      return (matches(0) | (matches(8) << 8U)) & ((1U << kSlots) - 1);
    }
  };
  struct Segment {
    std::vector<Bucket> buckets;
    size_t size = 0;
  };
  struct Hashed {
    uint64_t hash;
    Ref ref;
  };
  struct Place {
    Segment* segment;
    Bucket* bucket;

    void advance() {
      if (++bucket == segment->buckets.data() + segment->buckets.size())
        bucket = segment->buckets.data();
    }
  };

  static uint8_t tag_of(uint64_t hash) { return std::max<uint8_t>(static_cast<uint8_t>(hash), 1); }
  static uint32_t depth_of(size_t node) { return static_cast<uint32_t>(std::bit_width(node / 2)); }
  // Segments are the leaves of a complete binary tree, numbered as in a heap.
  size_t node_of(uint64_t hash) const {
    const uint32_t depth = depth_of(segments_.size() - 1);
    const size_t node = ((hash >> 32U) | (uint64_t{1} << 32U)) >> (32 - depth);
    return node < segments_.size() ? node : node / 2;
  }
  Place home_in(size_t node, uint64_t hash) const {
    auto& segment = const_cast<Segment&>(segments_[node]);
    const auto rest = static_cast<uint32_t>((hash >> 32U) << depth_of(node));
    return {&segment, &segment.buckets[(rest * segment.buckets.size()) >> 32U]};
  }
  Place home_of(uint64_t hash) const { return home_in(node_of(hash), hash); }

  template <class IsWanted>
  Ref find_if(uint64_t hash, IsWanted is_wanted) const {
    const Place home = home_of(hash);
    Place place = home;
    do {
      for (uint32_t slots = place.bucket->slots_with(tag_of(hash)); slots != 0;
           slots &= slots - 1) {
        const Ref ref = place.bucket->refs[static_cast<size_t>(std::countr_zero(slots))];
        if (is_wanted(ref)) return ref;
      }
      if (place.bucket->passed == 0) break;
      place.advance();
    } while (place.bucket != home.bucket);
    return MemberStore::kNoRef;
  }

  void put(size_t node, Hashed member);
  // Gives the slot that holds the member. With `leaves`, the buckets before it forget it.
  static size_t seek(Place& place, Hashed member, bool leaves);
  void take_members(size_t node, std::vector<Hashed>& members);
  void allocate(size_t node, size_t room);
  void rebuild(size_t node, std::span<const Hashed> members);
  void resize(size_t node);
  void split();
  void join();

  const MemberStore& store_;
  // The second half is in use.
  std::vector<Segment> segments_;
  size_t size_ = 0;
  size_t bucket_count_ = 0;
};

}  // namespace winnow
