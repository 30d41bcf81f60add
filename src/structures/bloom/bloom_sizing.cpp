// A block is 8 lanes of 64 bits. In each of its blocks an item sets one bit in each of k adjacent
// lanes, starting at a lane that its hash picks. The textbook formula does not describe this:
// blocks are unevenly loaded, and the full ones give most of the false positives (Putze, Sanders
// and Singler, "Cache-, Hash- and Space-Efficient Bloom Filters").
//
// With a Poisson(load) number of items in a block, a set S of the query's bits is all clear with
// probability exp(-load * hit(S)), where hit(S) is the chance that one item sets any of them.
// Inclusion-exclusion over the subsets of the query's k bits gives the exact rate.
#include "winnow/bloom_sizing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <numbers>
#include <vector>

#include "structures/filter_math.h"

namespace winnow {
namespace {

constexpr uint32_t kLanes = BloomLayerShape::kLanes;
constexpr double kBlockBits = BloomLayerShape::kBlockBytes * 8;

// The layers together aim at 90% of the promised rate, so that a measurement stays below it too.
constexpr double kAim = 0.9;
constexpr double kFirstLayerShare = 0.5;
// One more cache line an item is worth it where it keeps memory within this of the textbook size.
constexpr double kMaxOverhead = 1.075;

constexpr uint64_t kMinShardBytes = uint64_t{16} << 10U;
constexpr uint64_t kMaxDefaultShards = 8;
// More than any machine holds, and small enough that sizes cannot overflow.
constexpr uint64_t kMaxBlocks = uint64_t{1} << 46U;

struct Term {
  double hit;
  double weight;
};

std::vector<Term> terms_for(uint32_t bits) {
  const auto window = static_cast<uint8_t>((1U << bits) - 1);
  std::map<std::array<int, kLanes>, double> weights;
  for (uint32_t subset = 1; subset <= window; ++subset) {
    std::array<int, kLanes> overlaps{};
    for (uint32_t start = 0; start < kLanes; ++start) {
      overlaps[start] = std::popcount(subset & std::rotl(window, static_cast<int>(start)));
    }
    std::ranges::sort(overlaps);
    weights[overlaps] += std::popcount(subset) % 2 == 0 ? 1 : -1;
  }
  std::vector<Term> terms;
  for (const auto& [overlaps, weight] : weights) {
    double hit = 0;
    for (const int overlap : overlaps) hit += (1 - std::pow(63.0 / 64, overlap)) / kLanes;
    terms.push_back({hit, weight});
  }
  return terms;
}

// The chance that a block with `load` items on average has all of a query's `bits` set.
double line_error(uint32_t bits, double load) {
  static const auto kTerms = [] {
    std::array<std::vector<Term>, kLanes + 1> all;
    for (uint32_t k = 1; k <= kLanes; ++k) all[k] = terms_for(k);
    return all;
  }();
  double error = 0;
  for (const Term& term : kTerms[bits]) error += term.weight * std::expm1(-load * term.hit);
  return std::clamp(error, 0.0, 1.0);
}

double max_load(uint32_t bits, double error) {
  double low = 0;
  double high = kBlockBits;
  for (int step = 0; step < 24; ++step) {
    const double middle = (low + high) / 2;
    (line_error(bits, middle) <= error ? low : high) = middle;
  }
  return low;
}

struct Density {
  uint8_t lines = 0;
  uint8_t bits_per_line = 0;
  double items_per_block = 0;
};

Density search_density(double error) {
  const double textbook_bits = -std::log2(error) / std::numbers::ln2;
  // One line is never the answer below 2^-14, and far below that its sum is rounding noise.
  for (auto lines = static_cast<uint8_t>(std::ceil(-std::log2(error) / 14));; ++lines) {
    Density best{.lines = lines};
    for (uint8_t bits = 1; bits <= kLanes; ++bits) {
      const double items_per_block = max_load(bits, std::pow(error, 1.0 / lines)) / lines;
      if (items_per_block > best.items_per_block) best = {lines, bits, items_per_block};
    }
    const bool small_enough = kBlockBits / best.items_per_block <= kMaxOverhead * textbook_bits;
    if (small_enough || lines == BloomLayerShape::kMaxLines) return best;
  }
}

// The search takes tens of microseconds, and a server sees the same few rates again and again.
Density density_for(double error) {
  constexpr size_t kMaxRemembered = 256;
  thread_local std::map<double, Density> remembered;
  if (const auto found = remembered.find(error); found != remembered.end()) return found->second;
  if (remembered.size() == kMaxRemembered) remembered.clear();
  return remembered[error] = search_density(error);
}

double layer_error_budget(const FilterParams& params, uint64_t index) {
  if (params.expansion == 0) return kAim * params.error;
  if (index == 0) return kFirstLayerShare * params.error;
  return (kAim - kFirstLayerShare) * params.error * later_layer_part(index);
}

uint32_t default_shards(double blocks) {
  const auto shards = static_cast<uint64_t>(blocks * BloomLayerShape::kBlockBytes / kMinShardBytes);
  return shards < 4 ? 1
                    : static_cast<uint32_t>(std::bit_floor(std::min(shards, kMaxDefaultShards)));
}

}  // namespace

Status validate(const BloomLayerShape& shape) {
  const auto within = [](uint64_t value, uint64_t max) { return value >= 1 && value <= max; };
  if (!within(shape.capacity, FilterParams::kMaxCapacity) || !within(shape.shards, kMaxShards) ||
      !within(shape.blocks_per_shard, kMaxBlocks / shape.shards) ||
      !within(shape.lines, BloomLayerShape::kMaxLines) || !within(shape.bits_per_line, kLanes)) {
    return Error{"a layer's shape is out of range"};
  }
  return {};
}

BloomLayerShape plan_bloom_layer(const FilterParams& params, uint64_t index, uint64_t capacity) {
  const double error = layer_error_budget(params, index);
  const Density density = density_for(error);
  // False positives are not counted as items, so a full layer has seen more than its capacity.
  double items = static_cast<double>(capacity) / (1 - (error / 2));
  // A small layer can be unlucky. This covers each filter, not only their average.
  items += 2 * std::sqrt(items);
  const uint32_t shards =
      params.shards != 0 ? params.shards : default_shards(items / density.items_per_block);
  // An item's lines share a shard, so they share its luck too.
  if (density.lines > 1) items += (shards - 1) * density.lines * density.bits_per_line / 2.0;
  return {.capacity = capacity,
          .blocks_per_shard =
              static_cast<uint64_t>(std::ceil(items / density.items_per_block / shards)),
          .shards = shards,
          .lines = density.lines,
          .bits_per_line = density.bits_per_line};
}

double bloom_layer_error(const BloomLayerShape& shape, uint64_t items) {
  const double load =
      static_cast<double>(items) * shape.lines / static_cast<double>(shape.blocks());
  // The sum takes half a microsecond, and a scrape of many small filters meets the same few loads.
  struct Remembered {
    double load;
    uint32_t layout;
    double error;
  };
  thread_local std::array<Remembered, 1024> remembered{};
  const uint32_t layout = (uint32_t{shape.lines} << 8U) | shape.bits_per_line;
  Remembered& slot = remembered[multiply_high(
      (std::bit_cast<uint64_t>(load) + layout) * 0x9e3779b97f4a7c15, remembered.size())];
  if (slot.load != load || slot.layout != layout)
    slot = {load, layout, std::pow(line_error(shape.bits_per_line, load), shape.lines)};
  return slot.error;
}

double bloom_error_of_growth(const FilterParams& params, uint64_t index) {
  return params.expansion == 0
             ? 0
             : (kAim - kFirstLayerShare) * params.error * later_layer_parts_from(index);
}

double bloom_bits_set(const BloomLayerShape& shape, double items) {
  const double bits = static_cast<double>(shape.blocks()) * kBlockBits;
  return -bits * std::expm1(-items * shape.lines * shape.bits_per_line / bits);
}

double bloom_items_seen(const BloomLayerShape& shape, uint64_t bits_set) {
  const double bits = static_cast<double>(shape.blocks()) * kBlockBits;
  const double share = std::min(static_cast<double>(bits_set), bits - 1) / bits;
  return -bits * std::log1p(-share) / shape.lines / shape.bits_per_line;
}

}  // namespace winnow
