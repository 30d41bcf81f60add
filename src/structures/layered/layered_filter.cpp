#include "winnow/layered_filter.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/allocation.h"
#include "structures/layered/batch.h"

namespace winnow {
namespace {

using Blueprint = LayeredFilter::Blueprint;

Error bad_shape() { return {"a layer's shape is out of range"}; }

bool is_valid(const Blueprint& blueprint, const LayerShape& shape, const LayerShape* previous) {
  return shape.capacity >= 1 && shape.capacity <= FilterParams::kMaxCapacity &&
         shape.segments >= 1 && shape.segments <= LayerShape::kMaxSegments &&
         shape.segments % blueprint.params.shards == 0 && shape.segment_bytes % 8 == 0 &&
         shape.segment_bytes <= LayerShape::kMaxSegmentBytes &&
         blueprint.rules->accepts(blueprint, shape, previous);
}

// With no tally in it.
size_t bytes_of(const Blueprint& blueprint, const LayerShape& shape) {
  const size_t lists = blueprint.rules->has_tallies ? shape.segments : 0;
  return zeroed_size(shape.bytes()) + heap_size(lists * sizeof(std::vector<Tally>));
}

size_t list_bytes(size_t layers) { return heap_size(layers * sizeof(Layer)); }

Layer allocate_layer(const Blueprint& blueprint, const LayerShape& shape) {
  Layer layer{shape, {static_cast<uint8_t*>(allocate_zeroed(shape.bytes())), {shape.bytes()}}};
  if (blueprint.rules->has_tallies) layer.tallies.resize(shape.segments);
  layer.header_bytes = blueprint.rules->header_bytes;
  layer.is_warm = shape.bytes() < kColdArrayBytes;
  return layer;
}

bool has_memory(const Layer& layer) { return layer.bytes != nullptr; }

bool is_cold(const Layer& layer) {
  return has_memory(layer) && !std::atomic_ref(layer.is_warm).load();
}

}  // namespace

uint64_t Layer::total_load() const {
  uint64_t total = 0;
  for (uint64_t segment = 0; bytes && segment < shape.segments; ++segment) total += load(segment);
  return total;
}

FilterHost& FilterHost::none() {
  static FilterHost host;
  return host;
}

Status Blueprint::validate() const {
  if (const Status valid = winnow::validate(params); !valid) return valid;
  return params.shards != 0 && is_valid(*this, first, nullptr) ? Status{} : bad_shape();
}

size_t Blueprint::memory_bytes() const { return list_bytes(1) + bytes_of(*this, first); }

LayeredFilter::LayeredFilter(const Blueprint& blueprint)
    : blueprint_(blueprint), memory_bytes_(blueprint.memory_bytes()) {
  layers_.push_back(allocate_layer(blueprint, blueprint.first));
}

size_t LayeredFilter::memory_bytes() const { return std::atomic_ref(memory_bytes_).load(); }

size_t LayeredFilter::layer_count() const {
  return static_cast<size_t>(std::ranges::count_if(layers_, has_memory));
}

uint64_t LayeredFilter::capacity_of_layers() const {
  uint64_t capacity = 0;
  for (const Layer& layer : layers_) capacity += has_memory(layer) ? layer.shape.capacity : 0;
  return capacity;
}

size_t LayeredFilter::newest_layer() const {
  size_t index = layers_.size() - 1;
  while (!has_memory(layers_[index])) --index;
  return index;
}

bool LayeredFilter::is_warm() const { return std::ranges::none_of(layers_, is_cold); }

void LayeredFilter::warm_up() const {
  for (const Layer& layer : layers_) {
    if (!is_cold(layer)) continue;
    fault_in(layer.bytes.get(), layer.shape.bytes());
    std::atomic_ref(layer.is_warm).store(true);
  }
}

uint64_t LayeredFilter::room_before_growth(FilterHost& host) const {
  std::array<uint32_t, kMaxLayers> highest_loads{};
  for_each_segment(host, [&](size_t layer, uint64_t segment) {
    highest_loads[layer] = std::max(highest_loads[layer], layers_[layer].load(segment));
  });
  uint64_t room = 0;
  for (size_t i = blueprint_.rules->fills_every_layer ? 0 : newest_layer(); i < layers_.size();
       ++i) {
    const LayerShape& shape = layers_[i].shape;
    if (!has_memory(layers_[i]) || highest_loads[i] >= shape.limit) continue;
    // The fullest segment seldom gets four times its share, unless that share is a few items.
    constexpr uint64_t kFewItems = 8;
    const auto share = static_cast<double>(shape.limit - highest_loads[i]) / shape.limit;
    const auto items = static_cast<uint64_t>(share * static_cast<double>(shape.capacity));
    room += (items - std::min(items, kFewItems * shape.segments)) / 4;
  }
  return room;
}

template <class Allocate>
Status LayeredFilter::resize(size_t old_bytes, size_t new_bytes, FilterHost& host,
                             Allocate allocate) {
  const size_t more = new_bytes - std::min(old_bytes, new_bytes);
  if (const Status charged = more != 0 ? host.charge(more) : Status{}; !charged) return charged;
  try {
    allocate();
  } catch (...) {
    host.refund(more);
    throw;
  }
  if (old_bytes > new_bytes) host.refund(old_bytes - new_bytes);
  std::atomic_ref(memory_bytes_).fetch_add(new_bytes - old_bytes);
  return {};
}

// Items that were picked to collide could otherwise double the memory with every few adds.
bool LayeredFilter::is_crowded_by_few(const Layer& layer) const {
  constexpr uint64_t kHarmlessBytes = uint64_t{256} << 10U;
  if (layer.shape.bytes() * params().expansion <= kHarmlessBytes) return false;
  const uint64_t load = layer.total_load();
  return load < layer.shape.segments * layer.shape.limit / 8 && load < layer.shape.capacity / 2;
}

Status LayeredFilter::grow(FilterHost& host) {
  if (params().expansion == 0) return Error{"non scaling filter is full"};
  if (host.is_shared()) return Error{"a shared filter cannot grow"};
  if (is_crowded_by_few(layers_[newest_layer()])) {
    return Error{"too many items have like hashes: create the filter with another SEED"};
  }
  const auto vacant = std::ranges::find_if_not(layers_, has_memory);
  const auto index = static_cast<size_t>(vacant - layers_.begin());
  if (vacant != layers_.end()) return set_layer(index, vacant->shape, true, host);

  // With expansion 1, equal layers would make every query linear in the filter's size.
  const LayerShape& last = layers_.back().shape;
  const uint64_t capacity = std::max(last.capacity * params().expansion, capacity_of_layers() / 2);
  if (index < kMaxLayers && capacity <= FilterParams::kMaxCapacity) {
    const LayerShape shape = blueprint_.rules->plan_later(blueprint_, last, index, capacity);
    if (is_valid(blueprint_, shape, &last)) return set_layer(index, shape, true, host);
  }
  return Error{"filter is at its largest size"};
}

Status LayeredFilter::set_layer(size_t index, const LayerShape& shape, bool wants_memory,
                                FilterHost& host) {
  const bool is_new = index == layers_.size();
  const bool fits = is_new
                        ? index < kMaxLayers && is_valid(blueprint_, shape, &layers_.back().shape)
                        : index != 0 && index < layers_.size() && shape == layers_[index].shape;
  if (!fits) return bad_shape();
  if (!is_new && wants_memory == has_memory(layers_[index])) return {};

  size_t old_bytes = list_bytes(layers_.size());
  if (!is_new && !wants_memory) {
    old_bytes += bytes_of(blueprint_, shape);
    for (const auto& tallies : layers_[index].tallies) old_bytes += tally_bytes(tallies.size());
  }
  const size_t count = std::max(layers_.size(), index + 1);
  const size_t new_bytes = list_bytes(count) + (wants_memory ? bytes_of(blueprint_, shape) : 0);
  Status resized = resize(old_bytes, new_bytes, host, [&] {
    Layer layer = wants_memory ? allocate_layer(blueprint_, shape) : Layer{shape};
    layers_.reserve(count);
    layers_.resize(count);
    layers_[index] = std::move(layer);
  });
  if (resized) host.record_layer(index, layers_[index]);
  return resized;
}

size_t LayeredFilter::tally_bytes(size_t tallies) { return heap_size(tallies * sizeof(Tally)); }

uint64_t LayeredFilter::tally(size_t layer, uint64_t segment, uint64_t key) const {
  const std::vector<Tally>& tallies = layers_[layer].tallies[segment];
  const auto found = std::ranges::lower_bound(tallies, key, {}, &Tally::key);
  return found != tallies.end() && found->key == key ? found->count : 0;
}

Status LayeredFilter::set_tally(size_t layer, uint64_t segment, Tally tally, FilterHost& host) {
  std::vector<Tally>& tallies = layers_[layer].tallies[segment];
  const auto at = std::ranges::lower_bound(tallies, tally.key, {}, &Tally::key) - tallies.begin();
  const bool exists = at != std::ssize(tallies) && tallies.begin()[at].key == tally.key;
  const size_t size = tallies.size() - (exists ? 1 : 0) + (tally.count != 0 ? 1 : 0);
  // The list fills its size class, so its memory follows from its length alone.
  const size_t old_bytes = tally_bytes(tallies.size());
  if (const size_t new_bytes = tally_bytes(size); new_bytes != old_bytes) {
    std::vector<Tally> moved;
    const auto allocate = [&] { moved.reserve(new_bytes / sizeof(Tally)); };
    if (const Status resized = resize(old_bytes, new_bytes, host, allocate); !resized) {
      return resized;
    }
    moved.assign(tallies.begin(), tallies.begin() + at);
    if (!exists) moved.push_back(tally);
    moved.insert(moved.end(), tallies.begin() + at + (exists ? 1 : 0), tallies.end());
    tallies = std::move(moved);
  } else if (size > tallies.size()) {
    tallies.insert(tallies.begin() + at, tally);
  } else if (size < tallies.size()) {
    tallies.erase(tallies.begin() + at);
  } else if (exists) {
    tallies.begin()[at] = tally;
  }
  host.record({Edit::Kind::kTally, static_cast<uint8_t>(layer), segment, tally.key, tally.count});
  return {};
}

void LayeredFilter::replace_tallies(size_t layer, uint64_t segment, std::vector<Tally> tallies,
                                    FilterHost& host) {
  const size_t old_bytes = tally_bytes(layers_[layer].tallies[segment].size());
  host.refund(old_bytes);
  memory_bytes_ += tally_bytes(tallies.size()) - old_bytes;
  layers_[layer].tallies[segment] = std::move(tallies);
}

uint64_t LayeredFilter::counter() const { return std::atomic_ref(counter_).load(); }

void LayeredFilter::add_to_counter(uint64_t amount, FilterHost& host) {
  if (amount == 0) return;
  const uint64_t value = std::atomic_ref(counter_).fetch_add(amount) + amount;
  host.record({.kind = Edit::Kind::kRaiseCounter, .value = value});
}

void LayeredFilter::set_counter(uint64_t value, FilterHost& host) {
  counter_ = value;
  host.record({.kind = Edit::Kind::kSetCounter, .value = value});
}

Status LayeredFilter::apply(std::span<const Edit> edits, FilterHost& host) {
  for (const Edit& edit : edits) {
    if (edit.layer >= layers_.size() || edit.segment >= layers_[edit.layer].shape.segments)
      return bad_edit();
    if (has_memory(layers_[edit.layer])) blueprint_.rules->prefetch(layers_[edit.layer], edit);
  }
  for (const Edit& edit : edits) {
    if (edit.kind == Edit::Kind::kRaiseCounter || edit.kind == Edit::Kind::kSetCounter) {
      counter_ = edit.kind == Edit::Kind::kSetCounter ? edit.value : std::max(counter_, edit.value);
      continue;
    }
    // It was given up later.
    if (!has_memory(layers_[edit.layer])) continue;
    if (Status applied = blueprint_.rules->apply(*this, edit, host); !applied) return applied;
  }
  return {};
}

void LayeredFilter::for_each_segment(FilterHost& host,
                                     const std::function<void(size_t, uint64_t)>& visit) const {
  for (uint32_t shard = 0; shard < params().shards; ++shard) {
    const ShardLock lock(host, shard);
    for (size_t index = 0; index < layers_.size(); ++index) {
      if (!has_memory(layers_[index])) continue;
      const uint64_t count = layers_[index].shape.segments / params().shards;
      for (uint64_t i = 0; i < count; ++i) visit(index, (shard * count) + i);
    }
  }
}

}  // namespace winnow
