#include "structures/range/table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "structures/layered/batch.h"
#include "winnow/prefetch.h"

// Highway includes this file again for each target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "structures/range/table.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace winnow::range::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr uint32_t kMaxCount = UINT8_MAX;
constexpr uint32_t kMaxDistance = UINT16_MAX;
// One unaligned load gives at least so many bits.
constexpr uint32_t kLoadBits = 56;

HWY_INLINE uint64_t low_bits(uint32_t count) { return (uint64_t{1} << count) - 1; }

HWY_INLINE uint64_t word_at(const uint8_t* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

HWY_INLINE void put_word(uint8_t* bytes, uint64_t word) { std::memcpy(bytes, &word, sizeof word); }

HWY_INLINE uint64_t bits_at(const uint8_t* bytes, uint32_t bit) {
  return word_at(bytes + (bit / 8)) >> (bit % 8);
}

// The position of the set bit that has `rank` others below it.
HWY_INLINE uint32_t select_bit(uint64_t word, uint32_t rank) {
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2
  return static_cast<uint32_t>(std::countr_zero(_pdep_u64(uint64_t{1} << rank, word)));
#else
  uint32_t position = 0;
  for (uint32_t width = 32; width != 0; width /= 2) {
    const auto below = static_cast<uint32_t>(hwy::PopCount((word >> position) & low_bits(width)));
    position += rank >= below ? width : 0;
    rank -= rank >= below ? below : 0;
  }
  return position;
#endif
}

// Puts `width` bits at `bit`, and moves those up to `end` above them. The bits that they move into
// are 0. Bytes after those keep their values.
HWY_INLINE void insert_bits(uint8_t* bytes, uint32_t bit, uint32_t end, uint32_t width,
                            uint64_t value) {
  uint8_t* first = bytes + (bit / 8);
  uint8_t* after = bytes + ((end + width + 7) / 8);
  const uint64_t kept = word_at(after);
  const uint64_t old_first = word_at(first);
  size_t words = static_cast<size_t>(after - first - 1) / 8;
#if HWY_TARGET != HWY_SCALAR
  const hn::CappedTag<uint64_t, 4> d;
  const hn::Repartition<uint8_t, decltype(d)> in_bytes;
  for (; words >= hn::Lanes(d); words -= hn::Lanes(d)) {
    uint8_t* at = first + (8 * (words + 1 - hn::Lanes(d)));
    const auto own = hn::BitCast(d, hn::LoadU(in_bytes, at));
    const auto lower = hn::BitCast(d, hn::LoadU(in_bytes, at - 8));
    const auto moved = hn::Or(hn::ShiftLeftSame(own, static_cast<int>(width)),
                              hn::ShiftRightSame(lower, static_cast<int>(64 - width)));
    hn::StoreU(hn::BitCast(in_bytes, moved), in_bytes, at);
  }
#endif
  for (; words != 0; --words) {
    uint8_t* at = first + (8 * words);
    put_word(at, (word_at(at) << width) | (word_at(at - 8) >> (64 - width)));
  }
  const uint64_t below = low_bits(bit % 8);
  put_word(first, (old_first & below) | (value << (bit % 8)) | ((old_first & ~below) << width));
  put_word(after, kept);
}

// Where a hash belongs.
struct Place {
  uint8_t* body;
  uint64_t segment;
  uint32_t group;
  uint32_t place;
};

// The remainders of one place.
struct Run {
  uint8_t* bytes;
  uint32_t group_count;
  uint32_t first;
  uint32_t end;
};

class Groups {
 public:
  explicit Groups(const LayerShape& shape, uint8_t* bytes) : shape_(shape), bytes_(bytes) {}

  HWY_INLINE Place place_in(uint64_t segment, uint64_t place) const {
    return {bytes_ + (segment * body_bytes()), segment, static_cast<uint32_t>(place / kPlaces),
            static_cast<uint32_t>(place % kPlaces)};
  }
  HWY_INLINE Place place_of(Hash128 hash) const {
    return place_in(multiply_high(hash.low, shape_.segments),
                    multiply_high(hash.low * shape_.segments, uint64_t{shape_.cells} * kPlaces));
  }
  HWY_INLINE uint32_t body_bytes() const { return shape_.segment_bytes - kHeaderBytes; }
  HWY_INLINE uint64_t mask() const { return low_bits(shape_.bits); }

  static HWY_INLINE uint8_t* directory(uint8_t* body, uint32_t group) {
    return body + (size_t{group} * kDirectoryBytes);
  }
  static HWY_INLINE uint32_t count_of(const uint8_t* body, uint32_t group) {
    return body[(group * kDirectoryBytes) + 2];
  }
  static HWY_INLINE uint32_t distance_of(const uint8_t* body, uint32_t group) {
    uint16_t distance = 0;
    std::memcpy(&distance, body + (size_t{group} * kDirectoryBytes), sizeof distance);
    return distance;
  }
  HWY_INLINE uint32_t home_of(uint32_t group) const {
    return (shape_.cells * kDirectoryBytes) + (group * shape_.step);
  }
  HWY_INLINE uint32_t start_of(const uint8_t* body, uint32_t group) const {
    return home_of(group) + distance_of(body, group);
  }
  HWY_INLINE uint32_t bits_for(uint32_t count) const {
    return kPlaces + (count * (shape_.bits + 1U));
  }
  HWY_INLINE uint32_t bytes_for(uint32_t count) const { return (bits_for(count) + 7) / 8; }

  // A place's remainders lie about as far into the group as the place does.
  HWY_INLINE void prefetch(const Place& at, bool to_insert) const {
    const uint8_t* start = at.body + start_of(at.body, at.group);
    const uint32_t count = count_of(at.body, at.group);
    const uint8_t* code = start + (count * shape_.bits / 8);
    const uint8_t* guess = start + (count * shape_.bits * at.place / (8 * kPlaces)) - 12;
    for (const uint8_t* line : {code, code + 24, guess, guess + (to_insert ? 64 : 32)}) {
      prefetch_line(line);
    }
  }

  HWY_INLINE Run run_at(const Place& at) const {
    Run run{at.body + start_of(at.body, at.group), count_of(at.body, at.group), 0, 0};
    const uint32_t code = run.group_count * shape_.bits;
    // As if a 0 stood before the code, so that every place starts after one.
    uint64_t zeros = ((~bits_at(run.bytes, code) << 1U) | 1U) & low_bits(kLoadBits);
    uint32_t position = 0;
    uint32_t rank = at.place;
    for (auto here = static_cast<uint32_t>(hwy::PopCount(zeros)); rank >= here;
         here = static_cast<uint32_t>(hwy::PopCount(zeros))) {
      rank -= here;
      position += kLoadBits;
      zeros = ~bits_at(run.bytes, code + position - 1) & low_bits(kLoadBits);
    }
    run.first = run.end = position + select_bit(zeros, rank) - at.place;
    for (uint32_t ones = kLoadBits; ones == kLoadBits; run.end += ones) {
      const uint64_t word = bits_at(run.bytes, code + run.end + at.place) & low_bits(kLoadBits);
      ones = static_cast<uint32_t>(std::countr_one(word));
    }
    return run;
  }
  HWY_INLINE uint64_t remainder(const Run& run, uint32_t index) const {
    return bits_at(run.bytes, index * shape_.bits) & mask();
  }

  HWY_INLINE Verdict judge(const Node& node, const Run& run) const {
    const uint64_t offset = node.first & low_bits(node.shift);
    uint32_t values = 0;
    bool is_found = false;
    for (uint32_t i = run.first; i < run.end; ++i) {
      const uint64_t stored = remainder(run, i) - node.hash.high;
      values += ((stored & mask()) >> node.shift) == 0 ? 1U : 0U;
      is_found |= ((stored - offset) & mask()) <= node.last - node.first;
    }
    if (is_found) return Verdict::kFound;
    return values >= kFullNode && node.shift > kMaxLeafShift ? Verdict::kAskChildren
                                                             : Verdict::kAbsent;
  }

  HWY_INLINE bool insert(const Place& at, const Run& run, uint64_t value) const {
    auto& load = *reinterpret_cast<uint32_t*>(bytes_ + (shape_.segments * body_bytes()) +
                                              (at.segment * kHeaderBytes));
    const uint32_t count = run.group_count;
    if (load >= shape_.limit || count == kMaxCount) return false;
    const auto end = static_cast<uint32_t>(run.bytes - at.body) + bytes_for(count);
    if (!open_gap(at, end, bytes_for(count + 1) - bytes_for(count))) return false;
    uint32_t index = run.first;
    while (index < run.end && remainder(run, index) < value) ++index;
    insert_bits(run.bytes, (count * shape_.bits) + run.first + at.place, bits_for(count), 1, 1);
    insert_bits(run.bytes, index * shape_.bits, bits_for(count) + 1, shape_.bits, value);
    ++directory(at.body, at.group)[2];
    ++load;
    return true;
  }

 private:
  // Moves the later groups until `bytes` zeros follow `end`, the end of the place's group.
  HWY_INLINE bool open_gap(const Place& at, uint32_t end, uint32_t bytes) const {
    const uint32_t next = at.group + 1;
    if (next < shape_.cells && end + bytes <= home_of(next)) return true;
    uint32_t stop = next;
    uint32_t new_end = end + bytes;
    for (; stop < shape_.cells && new_end > start_of(at.body, stop); ++stop) {
      if (new_end - home_of(stop) > kMaxDistance) return false;
      new_end += bytes_for(count_of(at.body, stop));
    }
    if (new_end + kPaddingBytes > body_bytes()) return false;
    // From the last one down, each row of groups that have no gap between them moves as one.
    for (uint32_t group = stop, row_bytes = 0; group-- > next;) {
      const uint32_t size = bytes_for(count_of(at.body, group));
      const uint32_t start = start_of(at.body, group);
      const bool starts_row = group == next || start == home_of(group);
      new_end -= size;
      row_bytes += size;
      const auto distance = static_cast<uint16_t>(new_end - home_of(group));
      std::memcpy(directory(at.body, group), &distance, sizeof distance);
      if (starts_row) std::memmove(at.body + new_end, at.body + start, std::exchange(row_bytes, 0));
    }
    put_word(at.body + end, bytes == 8 ? 0 : word_at(at.body + end) & ~low_bits(8 * bytes));
    return true;
  }

  LayerShape shape_;
  uint8_t* bytes_;
};

template <bool kInserts>
HWY_INLINE void visit(const Layer& layer, uint8_t index, std::span<Node> nodes, FilterHost& host) {
  const Groups groups(layer.shape, layer.bytes.get());
  std::array<Place, kMaxProbes> places;
  for (size_t i = 0; i < nodes.size(); ++i) {
    places[i] = groups.place_of(nodes[i].hash);
    prefetch_line(Groups::directory(places[i].body, places[i].group));
  }
  // Far enough ahead to cover a miss, and near enough that the prefetches need not queue.
  constexpr size_t kAhead = 12;
  for (size_t i = 0; i < std::min(kAhead, nodes.size()); ++i) groups.prefetch(places[i], kInserts);
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (i + kAhead < nodes.size()) groups.prefetch(places[i + kAhead], kInserts);
    Node& node = nodes[i];
    const Place& at = places[i];
    const Run run = groups.run_at(at);
    node.verdict = groups.judge(node, run);
    if (!kInserts || node.verdict != Verdict::kAbsent) continue;
    const uint64_t value = (node.hash.high + (node.first & low_bits(node.shift))) & groups.mask();
    node.verdict = groups.insert(at, run, value) ? Verdict::kAdded : Verdict::kNoRoom;
    if (node.verdict == Verdict::kNoRoom) continue;
    host.record({Edit::Kind::kEntry, index, at.segment, (at.group * kPlaces) + at.place, value});
  }
}

void search(const Layer& layer, std::span<Node> nodes) {
  visit<false>(layer, 0, nodes, FilterHost::none());
}

void insert(const Layer& layer, uint8_t index, std::span<Node> nodes, FilterHost& host) {
  visit<true>(layer, index, nodes, host);
}

void prefetch_edit(const Layer& layer, const Edit& edit) {
  const Groups groups(layer.shape, layer.bytes.get());
  if (edit.cell / kPlaces < layer.shape.cells)
    groups.prefetch(groups.place_in(edit.segment, edit.cell), true);
}

bool apply(const Layer& layer, const Edit& edit) {
  const Groups groups(layer.shape, layer.bytes.get());
  if (edit.kind != Edit::Kind::kEntry || edit.cell / kPlaces >= layer.shape.cells ||
      edit.value > groups.mask()) {
    return false;
  }
  const Place at = groups.place_in(edit.segment, edit.cell);
  const Run run = groups.run_at(at);
  const Node entry{
      .hash = {0, edit.value}, .first = 0, .last = 0, .item = 0, .shift = 0, .verdict = {}};
  return groups.judge(entry, run) == Verdict::kFound || groups.insert(at, run, edit.value);
}

HWY_INLINE uint32_t ones_in(const uint8_t* bytes, uint32_t bit, uint32_t end) {
  uint32_t ones = 0;
  for (; bit < end; bit += kLoadBits) {
    ones += static_cast<uint32_t>(
        hwy::PopCount(bits_at(bytes, bit) & low_bits(std::min(kLoadBits, end - bit))));
  }
  return ones;
}

bool is_sound(const LayerShape& shape, const uint8_t* header, const uint8_t* body) {
  const Groups groups(shape, nullptr);
  uint32_t load = 0;
  uint32_t end = groups.home_of(0);
  for (uint32_t group = 0; group < shape.cells; ++group) {
    const uint32_t start = groups.start_of(body, group);
    const uint32_t count = Groups::count_of(body, group);
    if (start != std::max(end, groups.home_of(group))) return false;
    end = start + groups.bytes_for(count);
    if (end + kPaddingBytes > groups.body_bytes()) return false;
    const uint32_t next =
        group + 1 < shape.cells ? groups.home_of(group + 1) : groups.body_bytes() - 8;
    // The code's last bit is a 0, and so is all up to the next group.
    const uint32_t last_bit = groups.bits_for(count) - 1;
    if (ones_in(body + start, count * shape.bits, last_bit) != count ||
        ones_in(body + start, last_bit, 8 * (std::max(end, next) - start)) != 0) {
      return false;
    }
    load += count;
  }
  return word_at(header) == load && word_at(body + groups.body_bytes() - 8) == 0;
}

}  // namespace
}  // namespace winnow::range::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace winnow::range {

HWY_EXPORT(search);
HWY_EXPORT(insert);
HWY_EXPORT(prefetch_edit);
HWY_EXPORT(apply);
HWY_EXPORT(is_sound);

void search(const Layer& layer, std::span<Node> nodes) {
  HWY_DYNAMIC_DISPATCH(search)(layer, nodes);
}

void insert(const Layer& layer, uint8_t index, std::span<Node> nodes, FilterHost& host) {
  HWY_DYNAMIC_DISPATCH(insert)(layer, index, nodes, host);
}

void prefetch_edit(const Layer& layer, const Edit& edit) {
  HWY_DYNAMIC_DISPATCH(prefetch_edit)(layer, edit);
}

Status apply(const Layer& layer, const Edit& edit) {
  return HWY_DYNAMIC_DISPATCH(apply)(layer, edit) ? Status{} : bad_edit();
}

bool accepts(const LayerShape& shape) {
  const uint64_t homes_end =
      kHeaderBytes + (uint64_t{shape.cells} * (uint64_t{kDirectoryBytes} + shape.step));
  return shape.cells >= 1 && shape.bits >= 1 && shape.bits <= kMaxRemainderBits &&
         shape.step >= kPlaces / 8 && shape.step <= UINT16_MAX &&
         homes_end + kPaddingBytes <= shape.segment_bytes;
}

bool is_sound(const LayerShape& shape, const uint8_t* header, const uint8_t* body) {
  return HWY_DYNAMIC_DISPATCH(is_sound)(shape, header, body);
}

}  // namespace winnow::range
#endif
