// The union of Bloom filters. Layers of one geometry are ORed while the result stays within their
// capacity, as judged by its set bits. Any other layer is kept beside them, and adds its own error.
// The union is refused if those errors, and what growth may yet add, would pass the rate.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <vector>

#include "base/allocation.h"
#include "structures/bloom/kernels.h"
#include "winnow/bloom_filter.h"

namespace winnow {
namespace {

// Of the promised rate, so that a measurement stays below it too.
constexpr double kMaxErrorShare = 0.95;

size_t words_of(const BloomLayerShape& shape) { return shape.bytes() / sizeof(uint64_t); }

struct Part {
  BloomLayerShape shape;
  std::unique_ptr<uint64_t, FreeArray> words;
  uint64_t items;

  bool absorb(const BloomLayer& layer, uint64_t layer_items) {
    BloomLayerShape joined = layer.shape;
    joined.capacity = shape.capacity;
    if (joined != shape) return false;
    joined.capacity = std::max(shape.capacity, layer.shape.capacity);
    const auto count_bits = [&](const uint64_t* first, const uint64_t* second) {
      return bloom::count_union(first, second, words_of(shape));
    };
    const uint64_t bits = count_bits(words.get(), layer.words);
    const uint64_t least = std::max(items, layer_items);
    const bool one_holds_both = bits == count_bits(words.get(), words.get()) ||
                                bits == count_bits(layer.words, layer.words);
    const double seen = bloom_items_seen(shape, bits);
    // A layer's plan has room for the false positives that it did not count, and for this noise.
    const auto capacity = static_cast<double>(joined.capacity);
    const double most = (capacity * (1 + (bloom_layer_error(joined, joined.capacity) / 2))) +
                        (1.5 * std::sqrt(capacity));
    if (!one_holds_both && seen > most) return false;
    const uint64_t count = one_holds_both ? least
                                          : std::clamp(static_cast<uint64_t>(std::round(seen)),
                                                       least, items + layer_items);
    for (size_t i = 0; i < words_of(shape); ++i) words.get()[i] |= layer.words[i];
    shape = joined;
    items = std::min(count, shape.capacity);
    return true;
  }
};

double error_of(const std::vector<Part>& parts) {
  double error = 0;
  for (const Part& part : parts) error += bloom_layer_error(part.shape, part.items);
  return error;
}

Error too_full(const FilterParams& params) {
  return {fmt::format(
      "the union would not keep the error rate of {}: reserve the filters with the same "
      "parameters, and with a capacity for all of their items",
      params.error)};
}

Status take_layers(const BloomFilter& filter, const FilterParams& params, std::vector<Part>& parts,
                   const BloomFilter::Charge& charge) {
  uint64_t rest = filter.items();
  for (size_t i = 0; i < filter.layer_count(); ++i) {
    const BloomLayer layer = filter.layer(i);
    const uint64_t items = std::min(rest, layer.shape.capacity);
    rest -= items;
    if (items == 0 && !parts.empty()) continue;
    if (std::ranges::any_of(parts, [&](Part& part) { return part.absorb(layer, items); })) continue;
    if (!parts.empty() && params.expansion == 0) {
      return Error{
          "a non scaling filter takes only filters of its own parameters, up to its capacity"};
    }
    if (parts.size() == BloomFilter::kMaxLayers || error_of(parts) > params.error)
      return too_full(params);
    const size_t bytes = layer.shape.bytes();
    if (const Status charged = charge ? charge(zeroed_size(bytes)) : Status{}; !charged)
      return charged;
    parts.push_back(
        {layer.shape, {static_cast<uint64_t*>(allocate_zeroed(bytes)), {bytes}}, items});
    std::memcpy(parts.back().words.get(), layer.words, bytes);
  }
  return {};
}

// The part with the most room goes last, and takes the adds to come. The others count as full.
void close_all_but_one(std::vector<Part>& parts) {
  const auto open = std::ranges::max_element(parts, {}, [](const Part& part) {
    return std::pair(part.shape.capacity - part.items, part.shape.capacity);
  });
  std::rotate(open, open + 1, parts.end());
  for (Part& part : std::span(parts).first(parts.size() - 1)) part.shape.capacity = part.items;
  std::erase_if(parts, [](const Part& part) { return part.shape.capacity == 0; });
}

}  // namespace

Result<BloomFilter> BloomFilter::merge(std::span<const BloomFilter* const> filters,
                                       const Charge& charge) {
  const FilterParams& params = filters.front()->params();
  if (std::ranges::any_of(filters, [&](const BloomFilter* filter) {
        return filter->params().seed != params.seed;
      })) {
    return Error{"filters with different seeds cannot be merged"};
  }
  std::vector<Part> parts;
  for (const BloomFilter* filter : filters) {
    if (const Status taken = take_layers(*filter, params, parts, charge); !taken)
      return taken.error();
  }
  close_all_but_one(parts);
  double error = bloom_error_of_growth(params, parts.size());
  for (const Part& part : parts) error += bloom_layer_error(part.shape, part.shape.capacity);
  if (error > kMaxErrorShare * params.error) return too_full(params);

  BloomFilter merged(params, parts.front().shape);
  for (Part& part : parts) {
    if (&part != parts.data()) merged.grow(part.shape);
    part.words.reset(std::exchange(merged.newest_words(), part.words.release()));
    part.words.reset();
    merged.items_ += part.items;
  }
  return merged;
}

}  // namespace winnow
