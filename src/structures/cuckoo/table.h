// A layer of fingerprints in buckets of four slots, after Fan, Andersen, Kaminsky and Mitzenmacher,
// "Cuckoo Filter: Practically Better Than Bloom". It departs from the paper in three ways.
//
// A slot says whether it is in its item's home bucket. So an entry names one home and one print,
// and a layer with a multiple of the buckets and prints refines it: what matches in the finer layer
// matches in the coarser one. Both buckets lie in one segment. An insert searches breadth first
// before it moves anything, so one that fails has changed nothing.
//
// A slot is 0, or from its high bits down: the print, 1 if away from home, and the tag, if any.
#pragma once

#include <array>
#include <bit>
#include <boost/container/static_vector.hpp>
#include <cstdint>
#include <cstring>

#include "structures/filter_math.h"
#include "structures/kernel.h"
#include "winnow/layered_filter.h"
#include "winnow/prefetch.h"

namespace winnow::cuckoo {

inline constexpr uint32_t kSlots = 4;
inline constexpr uint32_t kBucketIndexBits = 12;
inline constexpr uint32_t kMaxBuckets = 1U << kBucketIndexBits;
inline constexpr uint32_t kMaxTagBits = 3;
inline constexpr uint32_t kNoSlot = UINT32_MAX;

struct Header {
  uint32_t load;
  uint32_t unused;
  // A cuckoo filter's sum of tallies, or a window's generation.
  uint64_t number;
  std::array<uint16_t, 1U << kMaxTagBits> slots_by_tag;
};

// Where a hash belongs in one layer.
struct Spot {
  Header* head;
  uint8_t* body;
  uint64_t segment;
  uint32_t home;
  uint32_t away;
  // As a slot in the home bucket has it, with a tag of 0.
  uint64_t key;

  Header& header() const { return *head; }
};

// One set bit for each slot of a bucket that passed a test.
using SlotSet = uint64_t;

// A view of a layer. Its constants let a few integer operations compare all slots of a bucket.
class Table {
 public:
  Table(const LayeredFilter& filter, size_t layer, uint32_t tag_bits);

  size_t layer() const { return layer_; }
  uint64_t tag_of(uint64_t slot) const { return slot & (away_bit_ - 1); }

  // Without its second bucket.
  Spot home_spot(Hash128 hash) const {
    Spot spot = spot_in(multiply_high(hash.low, segments_));
    spot.home = static_cast<uint32_t>(multiply_high(hash.low * segments_, buckets_));
    spot.key = (1 + multiply_high(hash.high, prints_)) * (2 * away_bit_);
    return spot;
  }
  Spot spot(Hash128 hash) const {
    Spot spot = home_spot(hash);
    spot.away = wrap(spot.home + distance(spot.key));
    return spot;
  }
  // For work on a segment as a whole.
  Spot spot_in(uint64_t segment) const {
    return {headers_ + segment, bodies_ + (segment * body_bytes_), segment, 0, 0, 0};
  }
  // A hash whose entry is the one in that slot, here and in every coarser layer.
  Hash128 hash_of(const Spot& at, uint32_t index) const;

  void prefetch(const Spot& spot) const {
    prefetch(spot, spot.home);
    prefetch(spot, spot.away);
  }
  void prefetch(const Spot& at, uint32_t bucket) const {
    const uint8_t* start = at.body + (bucket * bits_ / 2);
    prefetch_line(start);
    prefetch_line(start + last_byte_);
  }

  bool fits_the_cache() const { return segments_ * body_bytes_ <= kCachedLayerBytes; }
  // If both buckets are full: those that an insert looks at first.
  void prefetch_moves(const Spot& spot) const {
    if ((match(spot, spot.home, 0) | match(spot, spot.away, 0)) != 0) return;
    for (uint32_t i = 0; i < kSlots; ++i)
      prefetch(spot, other_bucket(spot.home, read(spot, (spot.home * kSlots) + i)));
  }

  SlotSet at_home(const Spot& spot) const { return match(spot, spot.home, spot.key); }
  SlotSet away(const Spot& spot) const { return match(spot, spot.away, spot.key | away_bit_); }
  bool holds(const Spot& spot) const { return (at_home(spot) | away(spot)) != 0; }
  uint32_t copies(const Spot& spot) const {
    const SlotSet home = at_home(spot);
    const SlotSet other = away(spot);
    return (home | other) == 0 ? 0
                               : static_cast<uint32_t>(std::popcount(home) + std::popcount(other));
  }
  // The index in the segment of a slot that holds the entry, or kNoSlot.
  uint32_t find(const Spot& spot) const { return first_of(spot, at_home(spot), away(spot)); }

  bool is_at_limit(const Spot& at) const { return at.header().load >= limit_; }
  bool insert(const Spot& spot, uint64_t tag, FilterHost& host) const {
    if (is_at_limit(spot)) return false;
    const SlotSet home = match(spot, spot.home, 0);
    const uint32_t index = first_of(spot, home, match(spot, spot.away, 0));
    if (index == kNoSlot) return insert_by_moving(spot, tag, host);
    write(spot, index, spot.key | tag | (home != 0 ? 0 : away_bit_), host);
    return true;
  }

  // The usual insert, where a slot has no tag: into a home bucket that has a free slot and no copy.
  // It reads one cache line, and the address of its store does not depend on that read, which would
  // hold up the next item's loads.
  template <uint32_t kLoads>
  bool insert_at_home(const Spot& spot, FilterHost& host) const {
    uint32_t first = spot.home * kSlots;
    uint64_t vacant = 0;
    uint64_t copies = 0;
    for (uint32_t part = 0; part < kLoads; ++part) {
      // With several loads it looks for room until one has some.
      if (vacant == 0) first = (spot.home * kSlots) + (part * (kSlots / kLoads));
      if (vacant == 0) vacant = zero_fields(load(spot, first));
      copies |= zero_fields(load(spot, (spot.home * kSlots) + (part * (kSlots / kLoads))) ^
                            (spot.key * each_slot_));
    }
    if (vacant == 0 || copies != 0 || is_at_limit(spot)) return false;
    const uint32_t offset = static_cast<uint32_t>(std::countr_zero(vacant)) + 1 - bits_;
    const uint32_t bit = first * bits_;
    uint64_t word = 0;
    std::memcpy(&word, spot.body + (bit / 8), sizeof word);
    word |= spot.key << (offset + (bit % 8));
    std::memcpy(spot.body + (bit / 8), &word, sizeof word);
    ++spot.header().load;
    host.record({Edit::Kind::kSlot, layer_, spot.segment, first + ((offset * reciprocal_) >> 16U),
                 spot.key});
    return true;
  }
  uint32_t loads_per_bucket() const { return kSlots / slots_per_load_; }

  uint64_t read(const Spot& at, uint32_t index) const { return load(at, index) & slot_mask_; }
  void write(const Spot& at, uint32_t index, uint64_t slot, FilterHost& host) const {
    const uint32_t bit = index * bits_;
    uint8_t* address = at.body + (bit / 8);
    uint64_t word = 0;
    std::memcpy(&word, address, sizeof word);
    const uint64_t old = (word >> (bit % 8)) & slot_mask_;
    word ^= (old ^ slot) << (bit % 8);
    std::memcpy(address, &word, sizeof word);
    count(at.header(), old, UINT32_MAX);
    count(at.header(), slot, 1);
    host.record({Edit::Kind::kSlot, layer_, at.segment, index, slot});
  }
  Status apply_write(const Edit& edit) const;
  // Empties the slots whose tags are the set bits of `tags`.
  void clear_tags(const Spot& at, uint64_t tags) const;

  uint32_t slots() const { return buckets_ * kSlots; }
  double error_at(uint64_t entries) const;

 private:
  uint32_t wrap(uint32_t bucket) const { return bucket >= buckets_ ? bucket - buckets_ : bucket; }
  // From the home bucket to the other one; never 0.
  uint32_t distance(uint64_t key) const {
    return 1 + static_cast<uint32_t>(multiply_high(key * 0x9e3779b97f4a7c15, buckets_ - 1));
  }
  uint32_t other_bucket(uint32_t bucket, uint64_t slot) const {
    const uint32_t step = distance(slot & ~((2 * away_bit_) - 1));
    return wrap(bucket + ((slot & away_bit_) != 0 ? buckets_ - step : step));
  }

  // The bits from that slot on.
  uint64_t load(const Spot& at, uint32_t index) const {
    const uint32_t bit = index * bits_;
    uint64_t word = 0;
    std::memcpy(&word, at.body + (bit / 8), sizeof word);
    return word >> (bit % 8);
  }
  // The top bit of each field that is zero.
  uint64_t zero_fields(uint64_t word) const {
    return ~(((word & low_bits_) + low_bits_) | word) & top_bits_;
  }
  // A wide bucket takes several loads. Each one's bits lie lower by the index of its first slot.
  SlotSet match(const Spot& at, uint32_t bucket, uint64_t key) const {
    const uint64_t keys = key * each_slot_;
    SlotSet slots = zero_fields((load(at, bucket * kSlots) ^ keys) & key_bits_);
    for (uint32_t first = slots_per_load_; first < kSlots; first += slots_per_load_) {
      slots |= zero_fields((load(at, (bucket * kSlots) + first) ^ keys) & key_bits_) >> first;
    }
    return slots;
  }
  uint32_t first_slot(uint32_t bucket, SlotSet slots) const {
    const auto bit = static_cast<uint32_t>(std::countr_zero(slots));
    const uint32_t field = (bit * reciprocal_) >> 16U;
    return (bucket * kSlots) + field + (((field + 1) * bits_) - 1 - bit);
  }
  uint32_t first_of(const Spot& spot, SlotSet home, SlotSet other) const {
    if ((home | other) == 0) return kNoSlot;
    return first_slot(home != 0 ? spot.home : spot.away, home != 0 ? home : other);
  }
  void count(Header& header, uint64_t slot, uint32_t change) const {
    if (slot == 0) return;
    header.load += change;
    if (away_bit_ != 1) header.slots_by_tag[tag_of(slot)] += static_cast<uint16_t>(change);
  }
  bool insert_by_moving(const Spot& spot, uint64_t tag, FilterHost& host) const;

  Header* headers_;
  uint8_t* bodies_;
  uint64_t segments_;
  uint64_t prints_;
  uint64_t away_bit_;
  uint64_t slot_mask_;
  // For the slots of one load: the lowest bit of each, the highest, all but that, and all but the
  // tag.
  uint64_t each_slot_;
  uint64_t top_bits_;
  uint64_t low_bits_;
  uint64_t key_bits_;
  uint32_t body_bytes_;
  uint32_t buckets_;
  uint32_t limit_;
  uint32_t bits_;
  uint32_t slots_per_load_;
  uint32_t reciprocal_;
  // That a bucket's loads touch.
  uint32_t last_byte_;
  uint8_t layer_;
};

// Of the layers that have their memory, oldest first.
using Tables = boost::container::static_vector<Table, LayeredFilter::kMaxLayers>;
Tables tables_of(const LayeredFilter& filter, uint32_t tag_bits);

inline void prefetch_edit(const Layer& layer, const Edit& edit) {
  if (edit.kind != Edit::Kind::kSlot || edit.cell / kSlots >= layer.shape.cells) return;
  prefetch_line(layer.body(edit.segment) + (edit.cell * layer.shape.bits / 8));
}

// What a type keeps in its tables.
struct Use {
  uint32_t tag_bits;
  double entries_per_item;
};

// The blueprint's first layer, and the rules for its later ones.
Status plan_first(LayeredFilter::Blueprint& blueprint, Use use);
LayerShape plan_later(const FilterParams& params, const LayerShape& previous, size_t index,
                      uint64_t capacity, Use use);
bool accepts(const LayerShape& shape, const LayerShape* previous, uint32_t tag_bits);

}  // namespace winnow::cuckoo
