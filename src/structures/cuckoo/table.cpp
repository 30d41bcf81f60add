#include "structures/cuckoo/table.h"

#include <algorithm>
#include <cmath>

#include "structures/layered/batch.h"
#include "structures/layered/sizing.h"

namespace winnow::cuckoo {
namespace {

// Inserts begin to fail at 98%, and slow down well before.
constexpr double kLoadAtCapacity = 0.89;
constexpr double kLoadAtLimit = 0.95;
constexpr double kDeviations = 5.5;
// Fewer prints would leave a bucket's entries too few places to move to.
constexpr uint32_t kMinPrintBits = 5;
// Among many buckets, some corner would be that unlucky even so.
constexpr uint32_t kMinPrintBitsWhenLarge = 7;
constexpr uint32_t kMaxSlotBits = 57;
// At the limit an insert looks at about 20 buckets.
constexpr uint32_t kMaxSearchedBuckets = 512;

uint32_t print_bits(const LayerShape& shape, uint32_t tag_bits) {
  return shape.bits - 1U - tag_bits;
}

uint64_t prints_of(const LayerShape& shape, uint32_t tag_bits) {
  return ((uint64_t{1} << (print_bits(shape, tag_bits) - shape.step)) - 1) << shape.step;
}

// The last slot's load reads up to 8 bytes more.
uint32_t segment_bytes(const LayerShape& shape) {
  return static_cast<uint32_t>(sizeof(Header)) + (((shape.cells * shape.bits / 16) + 2) * 8);
}

// Widens the slots until the layer keeps its share of the error rate.
LayerShape finish(LayerShape shape, double budget, uint32_t tag_bits, bool is_first) {
  shape.limit = static_cast<uint32_t>(kLoadAtLimit * kSlots * shape.cells);
  while (kLoadAtLimit * kSlots > budget * static_cast<double>(prints_of(shape, tag_bits)) &&
         shape.bits <= kMaxSlotBits) {
    ++shape.bits;
    shape.step += is_first ? 0 : 1;
  }
  shape.segment_bytes = segment_bytes(shape);
  return shape;
}

// The least hash that multiply_high() maps to `index`.
uint64_t first_hash(uint64_t index, uint64_t count) {
  return static_cast<uint64_t>(((__uint128_t{index} << 64U) + count - 1) / count);
}

}  // namespace

Status plan_first(LayeredFilter::Blueprint& blueprint, Use use) {
  if (const Status valid = validate(blueprint.params); !valid) return valid;
  if (blueprint.params.error < FilterParams::kMinFingerprintError)
    return Error{"error rate must be at least 1e-10"};
  const FilterParams& params = blueprint.params = with_shards(blueprint.params, 8000);
  const Spread spread(static_cast<double>(params.capacity) * use.entries_per_item, params.shards,
                      14'000);
  const double slots =
      std::max(spread.mean / kLoadAtCapacity, spread.most(kDeviations) / kLoadAtLimit);
  const uint32_t least_bits = slots > 4096 ? kMinPrintBitsWhenLarge : kMinPrintBits;
  // The spare buckets are for tiny tables, where a few items can be unlucky.
  const LayerShape shape{.capacity = params.capacity,
                         .segments = spread.segments,
                         .cells = static_cast<uint32_t>(slots / kSlots) + 3,
                         .bits = static_cast<uint8_t>(least_bits + 1 + use.tag_bits)};
  blueprint.first = finish(shape, error_budget(params, 0), use.tag_bits, true);
  return {};
}

LayerShape plan_later(const FilterParams& params, const LayerShape& previous, size_t index,
                      uint64_t capacity, Use use) {
  LayerShape shape = previous;
  for (; shape.capacity < capacity; shape.capacity *= 2) {
    if (2 * shape.cells <= kMaxBuckets) {
      shape.cells *= 2;
    } else {
      shape.segments *= 2;
    }
  }
  // The headroom of a tiny first layer doubles too, and becomes room.
  const double slots = kSlots * shape.cells;
  const double spread = shape.segments == 1 ? 0 : kDeviations * std::sqrt(slots);
  const double entries =
      std::min(kLoadAtCapacity * slots, (kLoadAtLimit * slots) - spread) - (3 * kSlots);
  const double items = static_cast<double>(shape.segments) * entries / use.entries_per_item;
  if (items > 1.1 * static_cast<double>(shape.capacity))
    shape.capacity = static_cast<uint64_t>(items);
  return finish(shape, error_budget(params, index), use.tag_bits, false);
}

bool accepts(const LayerShape& shape, const LayerShape* previous, uint32_t tag_bits) {
  if (shape.cells < 2 || shape.cells > kMaxBuckets || shape.bits > kMaxSlotBits ||
      shape.bits < uint64_t{shape.step} + kMinPrintBits + 1 + tag_bits ||
      shape.segment_bytes != segment_bytes(shape) || shape.limit > shape.cells * kSlots) {
    return false;
  }
  return previous == nullptr ||
         (prints_of(shape, tag_bits) % prints_of(*previous, tag_bits) == 0 &&
          (shape.segments * shape.cells) % (previous->segments * previous->cells) == 0);
}

Table::Table(const LayeredFilter& filter, size_t layer, uint32_t tag_bits) {
  // For each width of a slot: 2^16 / width, rounded up.
  static constexpr auto kReciprocals = [] {
    std::array<uint32_t, kMaxSlotBits + 1> all{};
    for (uint32_t bits = 1; bits <= kMaxSlotBits; ++bits) all[bits] = (65535 / bits) + 1;
    return all;
  }();
  const LayerShape& shape = filter.layers()[layer].shape;
  headers_ = reinterpret_cast<Header*>(filter.layers()[layer].header(0));
  bodies_ = filter.layers()[layer].body(0);
  layer_ = static_cast<uint8_t>(layer);
  segments_ = shape.segments;
  body_bytes_ = filter.layers()[layer].body_bytes();
  buckets_ = shape.cells;
  limit_ = shape.limit;
  bits_ = shape.bits;
  reciprocal_ = kReciprocals[bits_];
  prints_ = prints_of(shape, tag_bits);
  away_bit_ = uint64_t{1} << tag_bits;
  slot_mask_ = (uint64_t{1} << bits_) - 1;
  // A load has 64 bits, less the slot's offset in its byte.
  slots_per_load_ = 1;
  each_slot_ = 1;
  for (const uint32_t max_bits : {28U, 16U}) {
    if (bits_ > max_bits) break;
    each_slot_ |= each_slot_ << (slots_per_load_ * bits_);
    slots_per_load_ *= 2;
  }
  top_bits_ = each_slot_ << (bits_ - 1);
  low_bits_ = top_bits_ - each_slot_;
  key_bits_ = each_slot_ * (slot_mask_ - (away_bit_ - 1));
  last_byte_ = ((((kSlots - slots_per_load_) * bits_) + 7) / 8) + 7;
}

Tables tables_of(const LayeredFilter& filter, uint32_t tag_bits) {
  Tables tables;
  for (size_t i = 0; i < filter.layers().size(); ++i) {
    if (filter.layers()[i].bytes) tables.emplace_back(filter, i, tag_bits);
  }
  return tables;
}

Hash128 Table::hash_of(const Spot& at, uint32_t index) const {
  const uint64_t slot = read(at, index);
  const uint32_t bucket = index / kSlots;
  const uint32_t home = (slot & away_bit_) != 0 ? other_bucket(bucket, slot) : bucket;
  return {first_hash((at.segment * buckets_) + home, segments_ * buckets_),
          first_hash((slot / (2 * away_bit_)) - 1, prints_)};
}

// The shortest path to a free slot passes no bucket twice, so its moves cannot disturb each other.
bool Table::insert_by_moving(const Spot& spot, uint64_t tag, FilterHost& host) const {
  // Each bucket is reached by moving one entry: that of slot `from`, in the bucket of `parent`.
  struct Step {
    uint16_t bucket;
    uint16_t parent;
    uint16_t from;
  };
  constexpr uint32_t kRoots = 2;
  std::array<Step, kMaxSearchedBuckets> steps;
  steps[0].bucket = static_cast<uint16_t>(spot.home);
  steps[1].bucket = static_cast<uint16_t>(spot.away);
  uint32_t known = kRoots;
  for (uint32_t tested = kRoots, opened = 0; tested < steps.size(); ++tested) {
    // Ahead of the tests, so that the cache misses overlap.
    for (; known < tested + (tested == kRoots ? 1 : kSlots) && known + kSlots <= steps.size();
         ++opened) {
      for (uint32_t i = 0; i < kSlots; ++i) {
        const uint32_t from = (steps[opened].bucket * kSlots) + i;
        const uint32_t bucket = other_bucket(steps[opened].bucket, read(spot, from));
        prefetch(spot, bucket);
        steps[known++] = {static_cast<uint16_t>(bucket), static_cast<uint16_t>(opened),
                          static_cast<uint16_t>(from)};
      }
    }
    if (tested == known) break;
    const SlotSet vacant = match(spot, steps[tested].bucket, 0);
    if (vacant == 0) continue;
    uint32_t to = first_slot(steps[tested].bucket, vacant);
    uint32_t at = tested;
    for (; at >= kRoots; at = steps[at].parent) {
      write(spot, to, read(spot, steps[at].from) ^ away_bit_, host);
      to = steps[at].from;
    }
    write(spot, to, spot.key | tag | (at == 0 ? 0 : away_bit_), host);
    return true;
  }
  return false;
}

Status Table::apply_write(const Edit& edit) const {
  if (edit.kind != Edit::Kind::kSlot || edit.cell >= slots() || edit.value > slot_mask_) {
    return bad_edit();
  }
  write(spot_in(edit.segment), static_cast<uint32_t>(edit.cell), edit.value, FilterHost::none());
  return {};
}

void Table::clear_tags(const Spot& at, uint64_t tags) const {
  Header& header = at.header();
  const uint64_t tag_fields = each_slot_ * (away_bit_ - 1);
  for (uint32_t tag = 0; tag < away_bit_; ++tag) {
    if (((tags >> tag) & 1U) == 0 || header.slots_by_tag[tag] == 0) continue;
    header.load -= std::exchange(header.slots_by_tag[tag], 0);
    if (header.load == 0) return static_cast<void>(std::memset(at.body, 0, body_bytes_));
    // In passes over slots that lie apart: a load that overlaps the last store would wait for it.
    constexpr uint32_t kPasses = 4;
    const uint32_t stride = kPasses * slots_per_load_;
    for (uint32_t first = 0; first < stride; first += slots_per_load_) {
      for (uint32_t bit = first * bits_; bit < slots() * bits_; bit += stride * bits_) {
        uint64_t word = 0;
        std::memcpy(&word, at.body + (bit / 8), sizeof word);
        const uint64_t tops = zero_fields(((word >> (bit % 8)) & tag_fields) ^ (tag * each_slot_));
        word &= ~(((tops - (tops >> (bits_ - 1))) | tops) << (bit % 8));
        std::memcpy(at.body + (bit / 8), &word, sizeof word);
      }
    }
  }
}

double Table::error_at(uint64_t entries) const {
  return static_cast<double>(entries) / static_cast<double>(segments_ * buckets_) /
         static_cast<double>(prints_);
}

}  // namespace winnow::cuckoo
