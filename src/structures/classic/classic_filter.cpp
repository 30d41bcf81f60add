// Positions come by double hashing (Kirsch and Mitzenmacher); proto/hashing.md gives them.
#include "structures/classic/classic_filter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/allocation.h"
#include "base/murmur.h"
#include "winnow/prefetch.h"

namespace winnow {
namespace {

struct Bit {
  uint8_t* byte;
  uint8_t mask;

  bool is_set() const { return (*byte & mask) != 0; }
};

Bit bit_of(const ClassicFilter::Layer& layer, Hash128 hash, uint32_t probe) {
  const uint64_t position = (hash.low + (probe * hash.high)) % layer.shape.bits;
  return {layer.bytes.get() + (position / 8), static_cast<uint8_t>(1U << (position % 8))};
}

}  // namespace

bool ClassicFilter::Shape::is_valid() const {
  constexpr uint64_t kMaxBytes = uint64_t{1} << 35U;
  return capacity >= 1 && capacity <= FilterParams::kMaxCapacity && bytes <= kMaxBytes &&
         bits >= 1 && bits <= 8 * bytes && bytes <= (bits / 8) + 8 && error > 0 && error < 1 &&
         probes >= 1 && probes <= kMaxLayers;
}

Hash128 ClassicFilter::hash_of(std::string_view item) {
  const uint64_t first = murmur_64a(item, 0xc6a4a7935bd1e995);
  return {first, murmur_64a(item, first)};
}

size_t ClassicFilter::bytes_for(const Shape& shape) {
  return zeroed_size(shape.bytes) + (2 * sizeof(Layer));
}

double ClassicFilter::estimated_error() const {
  double error = 0;
  uint64_t rest = items_;
  for (const auto& [shape, bytes] : layers_) {
    const uint64_t held = std::min(rest, shape.capacity);
    const double load = static_cast<double>(held) * shape.probes / static_cast<double>(shape.bits);
    error += (1 - error) * std::pow(-std::expm1(-load), shape.probes);
    rest -= held;
  }
  return error;
}

// All items take each probe together, so that their cache misses overlap. Half of the absent ones
// drop out at each.
size_t ClassicFilter::contains(std::span<const Hash128> hashes, std::span<bool> found) const {
  std::ranges::fill(found, false);
  std::array<size_t, kBatch> open;
  std::array<Bit, kBatch> bits;
  for (size_t index = layers_.size(); index-- > 0;) {
    const Layer& layer = layers_[index];
    size_t count = 0;
    for (size_t i = 0; i < hashes.size(); ++i) {
      open[count] = i;
      count += found[i] ? 0U : 1U;
    }
    for (uint32_t probe = 0; probe < layer.shape.probes && count != 0; ++probe) {
      for (size_t i = 0; i < count; ++i) {
        bits[i] = bit_of(layer, hashes[open[i]], probe);
        prefetch_line(bits[i].byte);
      }
      size_t kept = 0;
      for (size_t i = 0; i < count; ++i) {
        open[kept] = open[i];
        kept += bits[i].is_set() ? 1U : 0U;
      }
      count = kept;
    }
    for (size_t i = 0; i < count; ++i) found[open[i]] = true;
  }
  return static_cast<size_t>(std::ranges::count(found, true));
}

bool ClassicFilter::holds(size_t layer, Hash128 hash) const {
  uint32_t probe = 0;
  const uint32_t probes = layers_[layer].shape.probes;
  while (probe < probes && bit_of(layers_[layer], hash, probe).is_set()) ++probe;
  return probe == probes;
}

bool ClassicFilter::set_bits(size_t layer, Hash128 hash) {
  bool was_set = true;
  for (uint32_t probe = 0; probe < layers_[layer].shape.probes; ++probe) {
    const Bit bit = bit_of(layers_[layer], hash, probe);
    was_set &= bit.is_set();
    *bit.byte |= bit.mask;
  }
  return !was_set;
}

void ClassicFilter::raise_count(uint64_t items) {
  items_ = std::max(items_, std::min(items, capacity_));
}

// Each layer has half of the error rate of the last, so all together keep twice the first's.
Result<ClassicFilter::Shape> ClassicFilter::next_shape(uint32_t expansion) const {
  if (expansion == 0) return Error{"non scaling filter is full"};
  const Shape& last = layers_.back().shape;
  // With expansion 1, equal layers would make every query linear in the filter's size.
  Shape shape{.capacity = std::max(last.capacity * expansion, capacity_ / 2),
              .error = last.error / 2};
  const double probes = -std::log2(shape.error);
  const double words =
      std::ceil(static_cast<double>(shape.capacity) * probes / std::numbers::ln2 / 64);
  if (words < 0x1p40) {
    shape.bytes = 8 * static_cast<uint64_t>(words);
    shape.bits = 8 * shape.bytes;
    shape.probes = static_cast<uint32_t>(std::ceil(probes));
  }
  if (!shape.is_valid() || layers_.size() == kMaxLayers)
    return Error{"filter is at its largest size"};
  return shape;
}

void ClassicFilter::grow(const Shape& shape) {
  layers_.push_back({shape, {static_cast<uint8_t*>(allocate_zeroed(shape.bytes)), {shape.bytes}}});
  items_ = capacity_;
  capacity_ += shape.capacity;
  memory_bytes_ += bytes_for(shape);
}

}  // namespace winnow
