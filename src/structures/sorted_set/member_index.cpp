#include "structures/sorted_set/member_index.h"

#include <algorithm>
#include <utility>

#include "base/allocation.h"

namespace winnow {
namespace {

// Members a segment, on average.
constexpr size_t kSplitAbove = 2048;
constexpr size_t kJoinBelow = 512;
// Members a bucket.
constexpr size_t kGrowAbove = 10;
constexpr double kRebuiltLoad = 7.25;
constexpr size_t kShrinkBelow = 3;

}  // namespace

SortedSet::Index::Index(const MemberStore& store, size_t room)
    : store_(store), segments_(2 * std::bit_ceil((room + kSplitAbove - 1) / kSplitAbove)) {
  const size_t count = segments_.size() / 2;
  for (size_t node = count; node < segments_.size(); ++node) allocate(node, room / count);
}

SortedSet::Index::Index(const Index& other, const MemberStore& store)
    : store_(store),
      segments_(other.segments_),
      size_(other.size_),
      bucket_count_(other.bucket_count_) {}

size_t SortedSet::Index::memory_bytes() const {
  return heap_size(sizeof *this) + heap_size(segments_.capacity() * sizeof(Segment)) +
         (bucket_count_ * sizeof(Bucket));
}

void SortedSet::Index::put(size_t node, Hashed member) {
  Place place = home_in(node, member.hash);
  ++place.segment->size;
  uint32_t free_slots = 0;
  for (; (free_slots = place.bucket->slots_with(0)) == 0; place.advance()) ++place.bucket->passed;
  const auto slot = static_cast<size_t>(std::countr_zero(free_slots));
  place.bucket->tags[slot] = tag_of(member.hash);
  place.bucket->refs[slot] = member.ref;
}

size_t SortedSet::Index::seek(Place& place, Hashed member, bool leaves) {
  for (;; place.advance()) {
    for (uint32_t slots = place.bucket->slots_with(tag_of(member.hash)); slots != 0;
         slots &= slots - 1) {
      const auto slot = static_cast<size_t>(std::countr_zero(slots));
      if (place.bucket->refs[slot] == member.ref) return slot;
    }
    if (leaves) --place.bucket->passed;
  }
}

void SortedSet::Index::insert(uint64_t hash, Ref ref) {
  const size_t node = node_of(hash);
  put(node, {hash, ref});
  if (segments_[node].size > kGrowAbove * segments_[node].buckets.size()) resize(node);
  if (++size_ > kSplitAbove * (segments_.size() / 2)) split();
}

void SortedSet::Index::erase(uint64_t hash, Ref ref) {
  const size_t node = node_of(hash);
  Place place = home_in(node, hash);
  const size_t slot = seek(place, {hash, ref}, true);
  place.bucket->tags[slot] = 0;
  if (--place.segment->size < kShrinkBelow * (place.segment->buckets.size() - 1)) resize(node);
  if (--size_ < kJoinBelow * (segments_.size() / 2) && segments_.size() > 2) join();
}

void SortedSet::Index::replace(uint64_t hash, Ref from, Ref to) {
  Place place = home_of(hash);
  const size_t slot = seek(place, {hash, from}, false);
  place.bucket->refs[slot] = to;
}

void SortedSet::Index::take_members(size_t node, std::vector<Hashed>& members) {
  constexpr size_t kAhead = 16;
  const Segment segment = std::exchange(segments_[node], {});
  bucket_count_ -= segment.buckets.size();
  const size_t first = members.size();
  const size_t end = first + segment.size;
  members.resize(end + 1);
  size_t next = first;
  for (const Bucket& bucket : segment.buckets) {
    for (size_t slot = 0; slot < kSlots; next += bucket.tags[slot++] != 0 ? 1U : 0U)
      members[next].ref = bucket.refs[slot];
  }
  members.pop_back();
  for (size_t i = first; i < end; ++i) {
    if (i + kAhead < end) store_.prefetch(members[i + kAhead].ref);
    members[i].hash = Name(store_.name(members[i].ref)).hash;
  }
}

void SortedSet::Index::allocate(size_t node, size_t room) {
  const auto wanted = 1 + static_cast<size_t>(static_cast<double>(room) / kRebuiltLoad);
  segments_[node].buckets.resize(heap_size(wanted * sizeof(Bucket)) / sizeof(Bucket));
  bucket_count_ += segments_[node].buckets.size();
}

void SortedSet::Index::rebuild(size_t node, std::span<const Hashed> members) {
  allocate(node, members.size());
  for (const Hashed& member : members) put(node, member);
}

void SortedSet::Index::resize(size_t node) {
  std::vector<Hashed> members;
  take_members(node, members);
  rebuild(node, members);
}

void SortedSet::Index::split() {
  const size_t node = segments_.size() / 2;
  std::vector<Hashed> members;
  take_members(node, members);
  segments_.resize(segments_.size() + 2);
  const auto upper = std::ranges::partition(
      members, [&](const Hashed& member) { return node_of(member.hash) == 2 * node; });
  rebuild(2 * node, {members.begin(), upper.begin()});
  rebuild((2 * node) + 1, upper);
}

void SortedSet::Index::join() {
  const size_t node = (segments_.size() / 2) - 1;
  std::vector<Hashed> members;
  take_members(2 * node, members);
  take_members((2 * node) + 1, members);
  segments_.resize(2 * node);
  if (segments_.size() < segments_.capacity() / 4) segments_.shrink_to_fit();
  rebuild(node, members);
}

void SortedSet::Index::for_each_near(uint32_t first, uint32_t last,
                                     const std::function<void(Ref)>& visit) const {
  for (uint64_t position = first; position <= last;) {
    const size_t node = node_of(position << 32U);
    const uint64_t end =
        std::min<uint64_t>(last, position | (uint64_t{UINT32_MAX} >> depth_of(node)));
    const Place start = home_in(node, position << 32U);
    const Bucket* last_home = home_in(node, end << 32U).bucket;
    Place place = start;
    for (bool is_past = false, goes_on = true; goes_on;) {
      for (size_t slot = 0; slot < kSlots; ++slot) {
        if (place.bucket->tags[slot] != 0) visit(place.bucket->refs[slot]);
      }
      is_past = is_past || place.bucket == last_home;
      goes_on = !is_past || place.bucket->passed != 0;
      place.advance();
      goes_on = goes_on && place.bucket != start.bucket;
    }
    position = end + 1;
  }
}

}  // namespace winnow
