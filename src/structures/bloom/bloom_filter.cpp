// Growth follows Almeida, Baquero, Preguica and Hutchison, "Scalable Bloom Filters", with layer
// error rates that shrink polynomially and not geometrically (bloom_sizing.cpp).
#include "winnow/bloom_filter.h"

#include <algorithm>
#include <cassert>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "base/allocation.h"
#include "base/xxh3.h"
#include "structures/bloom/kernels.h"
#include "structures/bloom/probe.h"
#include "winnow/prefetch.h"

namespace winnow {

// All of a filter but its first layer's bits and its count. Small filters with equal parameters
// share one until they grow.
struct BloomFilter::Layout {
  FilterParams params;
  BloomLayerShape first;
  uint64_t capacity = first.capacity;
  bool shared = false;
  std::vector<BloomLayer> later = {};
  // Of the newest layer. Used through std::atomic_ref.
  bool is_warm = false;

  static size_t own_bytes(size_t later_layers) {
    return heap_size(sizeof(Layout)) + heap_size(later_layers * sizeof(BloomLayer));
  }

  static bool may_share(const FilterParams& params, const BloomLayerShape& first) {
    constexpr uint64_t kMaxSharedLayerBytes = 4096;
    return first.bytes() <= kMaxSharedLayerBytes && first.capacity == params.capacity;
  }

  // Null where sharing would save little, or too many kinds exist. The same arguments always get
  // the same answer, so a size that was predicted from it holds.
  static Layout* find_shared(const FilterParams& params, const BloomLayerShape& first) {
    constexpr size_t kMaxSharedLayouts = 1024;
    if (!may_share(params, first)) return nullptr;

    thread_local Layout* last = nullptr;
    if (last != nullptr && last->params == params && last->first == first) return last;

    using Kind = std::tuple<uint64_t, double, uint32_t, uint32_t, uint64_t>;
    static std::mutex mutex;
    // Never destroyed: a static filter may outlive it otherwise.
    static auto& layouts = *new std::map<Kind, Layout>;
    const Kind kind{params.capacity, params.error, params.expansion, params.shards, params.seed};
    const std::scoped_lock lock(mutex);
    auto found = layouts.find(kind);
    if (found == layouts.end()) {
      if (layouts.size() == kMaxSharedLayouts) return nullptr;
      found = layouts.emplace(kind, Layout{.params = params, .first = first, .shared = true}).first;
    }
    return found->second.first == first ? last = &found->second : nullptr;
  }
};

namespace {

uint64_t* allocate_words(const BloomLayerShape& shape) {
  return static_cast<uint64_t*>(allocate_zeroed(shape.bytes()));
}

inline void prefetch_later_lines(const BloomLayer& layer, const BloomBatch& batch, uint32_t lines) {
  for (uint32_t line = 1; line < lines; ++line) {
    for (size_t i = 0; i < batch.size; ++i) {
      prefetch_line(bloom::later_probe(layer, batch.hashes[i], line).block);
    }
  }
}

}  // namespace

Result<BloomFilter> BloomFilter::create(const FilterParams& params) {
  if (const Status valid = validate(params); !valid) return valid.error();
  return BloomFilter(params, plan_bloom_layer(params, 0, params.capacity));
}

BloomFilter::BloomFilter(const FilterParams& params, const BloomLayerShape& first)
    : layout_(Layout::find_shared(params, first)) {
  auto own = layout_ == nullptr ? std::make_unique<Layout>(Layout{params, first}) : nullptr;
  first_words_ = allocate_words(first);
  if (own) layout_ = own.release();
}

BloomFilter::BloomFilter(BloomFilter&& other) noexcept { *this = std::move(other); }

BloomFilter& BloomFilter::operator=(BloomFilter&& other) noexcept {
  std::swap(layout_, other.layout_);
  std::swap(first_words_, other.first_words_);
  items_ = other.items_.exchange(items_);
  return *this;
}

BloomFilter::~BloomFilter() {
  if (layout_ == nullptr) return;
  for (size_t i = 0; i < layer_count(); ++i) free_zeroed(layer(i).words, layer(i).shape.bytes());
  if (!layout_->shared) delete layout_;
}

const FilterParams& BloomFilter::params() const { return layout_->params; }

uint64_t BloomFilter::capacity() const { return layout_->capacity; }

size_t BloomFilter::layer_count() const { return 1 + layout_->later.size(); }

BloomLayer BloomFilter::layer(size_t index) const {
  return index == 0 ? BloomLayer{layout_->first, first_words_} : layout_->later[index - 1];
}

bool BloomFilter::is_warm() const {
  return newest_layer().shape.bytes() < kColdArrayBytes || std::atomic_ref(layout_->is_warm).load();
}

void BloomFilter::warm_up() const {
  if (is_warm()) return;
  fault_in(newest_layer().words, newest_layer().shape.bytes());
  std::atomic_ref(layout_->is_warm).store(true);
}

double BloomFilter::estimated_error() const {
  double error = 0;
  uint64_t rest = items();
  for (size_t i = 0; i < layer_count(); ++i) {
    const BloomLayerShape shape = layer(i).shape;
    const uint64_t held = std::min(rest, shape.capacity);
    error += (1 - error) * bloom_layer_error(shape, held);
    rest -= held;
  }
  return error;
}

size_t BloomFilter::memory_bytes() const {
  size_t bytes = layout_->shared ? 0 : Layout::own_bytes(layout_->later.size());
  for (size_t i = 0; i < layer_count(); ++i) bytes += zeroed_size(layer(i).shape.bytes());
  return bytes;
}

size_t BloomFilter::bytes_to_create(const FilterParams& params, const BloomLayerShape& first) {
  const bool shared = Layout::find_shared(params, first) != nullptr;
  return zeroed_size(first.bytes()) + (shared ? 0 : Layout::own_bytes(0));
}

size_t BloomFilter::bytes_to_plan(const FilterParams& params, const BloomLayerShape& first) {
  return zeroed_size(first.bytes()) + (Layout::may_share(params, first) ? 0 : Layout::own_bytes(0));
}

uint64_t*& BloomFilter::newest_words() {
  return layout_->later.empty() ? first_words_ : layout_->later.back().words;
}

size_t BloomFilter::bytes_to_grow(const BloomLayerShape& shape) const {
  const size_t later = layout_->later.size();
  const size_t layout_now = layout_->shared ? 0 : Layout::own_bytes(later);
  return zeroed_size(shape.bytes()) + Layout::own_bytes(later + 1) - layout_now;
}

Result<BloomLayerShape> BloomFilter::next_layer() const {
  if (params().expansion == 0) return Error{"non scaling filter is full"};
  // With expansion 1, equal layers would make every query linear in the filter's size.
  const uint64_t items =
      std::max(newest_layer().shape.capacity * params().expansion, capacity() / 16);
  if (layer_count() == kMaxLayers || items > FilterParams::kMaxCapacity) {
    return Error{"filter is at its largest size"};
  }
  return plan_bloom_layer(params(), layer_count(), items);
}

void BloomFilter::grow(const BloomLayerShape& shape) {
  auto grown = std::make_unique<Layout>(Layout{params(), layout_->first});
  grown->capacity = capacity() + shape.capacity;
  grown->later.reserve(layer_count());
  grown->later = layout_->later;
  grown->later.push_back({shape, allocate_words(shape)});
  if (!layout_->shared) delete layout_;
  layout_ = grown.release();
}

// Hashing an item takes about as long as the memory system needs for a line, so the two overlap.
__attribute__((flatten)) void BloomFilter::hash_batch(Items items, BloomBatch& batch,
                                                      uint32_t lines_to_prefetch) const {
  const BloomLayer newest = newest_layer();
  const auto hash_all = [&](uint64_t seed) {
    for (size_t i = 0; i < items.size(); ++i) {
      const Hash128 hash = xxh3_128(items[i], seed);
      batch.hashes[i] = hash;
      batch.newest_blocks[i] = bloom::first_probe(newest, hash).block;
      prefetch_line(batch.newest_blocks[i]);
    }
  };
  // A seed that the compiler knows folds into the hash's constants.
  params().seed == kDefaultSeed ? hash_all(kDefaultSeed) : hash_all(params().seed);
  batch.size = items.size();
  prefetch_later_lines(newest, batch, lines_to_prefetch);
  batch.open = first_items(items.size());
}

void BloomFilter::prefetch(std::string_view item) const {
  const Hash128 hash = xxh3_128(item, params().seed);
  const BloomLayer newest = newest_layer();
  for (uint32_t line = 0; line < newest.shape.lines; ++line) {
    prefetch_line(bloom::probe(newest, hash, line).block);
  }
}

bool BloomFilter::contains(std::string_view item) const {
  bool found = false;
  contains({&item, 1}, {&found, 1});
  return found;
}

size_t BloomFilter::contains(Items items, std::span<bool> found) const {
  assert(found.size() == items.size());
  size_t count = 0;
  BloomBatch batch;
  for (size_t start = 0; start < items.size(); start += BloomBatch::kMaxItems) {
    hash_batch(batch_at(items, start), batch, 1);
    // Newest first: it holds the most items.
    for (size_t i = layer_count(); i-- > 0 && !is_empty(batch.open);) {
      bloom::drop_present(layer(i), batch, i + 1 == layer_count());
    }
    BloomBatch::ItemSet present = first_items(batch.size);
    for (size_t word = 0; word < present.size(); ++word) present[word] &= ~batch.open[word];
    count += write_flags(present, batch_at(found, start));
  }
  return count;
}

AddOutcome BloomFilter::add(std::string_view item) {
  AddOutcome outcome{};
  add({&item, 1}, {&outcome, 1});
  return outcome;
}

void BloomFilter::add(Items items, std::span<AddOutcome> outcomes) {
  // The outcomes say all that there is to say: only a filter that cannot grow refuses.
  std::ignore = add(items, outcomes, [this](const BloomLayerShape& shape) {
    grow(shape);
    return Status{};
  });
}

Status BloomFilter::add(Items items, std::span<AddOutcome> outcomes, const MakeRoom& make_room,
                        const Witness& witness) {
  assert(outcomes.size() == items.size());
  Status room;
  BloomBatch batch;
  for (size_t start = 0; start < items.size();) {
    const size_t settled =
        add_without_growing(batch_at(items, start), batch_at(outcomes, start), batch);
    if (witness) witness({batch.hashes.data(), batch.size}, batch_at(outcomes, start));
    if (settled < batch.size && room) {
      const auto shape = next_layer();
      room = shape ? make_room(*shape) : shape.error();
    }
    start += room ? settled : batch.size;
  }
  return room;
}

// Takes one batch, and gives the index of its first kNoRoom, or its size.
size_t BloomFilter::add_without_growing(Items items, std::span<AddOutcome> outcomes,
                                        BloomBatch& batch) {
  prepare_add(items, batch);
  uint64_t count = items_.load(std::memory_order_relaxed);
  // Only as many items at a time as would fit if all were new.
  BloomBatch::ItemSet added{};
  size_t end = 0;
  do {
    end += std::min<uint64_t>(items.size() - end, capacity() - count);
    BloomBatch::ItemSet fitting = first_items(end);
    for (size_t word = 0; word < fitting.size(); ++word) fitting[word] &= batch.open[word];
    const BloomBatch::ItemSet fresh = bloom::set_bits(newest_layer(), batch, fitting);
    for (size_t word = 0; word < fitting.size(); ++word) {
      batch.open[word] &= ~fitting[word];
      added[word] |= fresh[word];
    }
    count = items_.load(std::memory_order_relaxed) + write_flags(added, outcomes);
  } while (end < items.size() && count < capacity());
  items_.store(count, std::memory_order_relaxed);
  if (is_empty(batch.open)) return items.size();

  // The filter is full, but what it already holds needs no room.
  bloom::drop_present(newest_layer(), batch, true);
  size_t first_refused = items.size();
  for_each_item(batch.open, [&](size_t i) {
    outcomes[i] = AddOutcome::kNoRoom;
    first_refused = std::min(first_refused, i);
  });
  return first_refused;
}

// Leaves open the items that no older layer holds.
void BloomFilter::prepare_add(Items items, BloomBatch& batch) const {
  assert(items.size() <= BloomBatch::kMaxItems);
  hash_batch(items, batch, newest_layer().shape.lines);
  for (size_t i = layer_count() - 1; i-- > 0 && !is_empty(batch.open);) {
    bloom::drop_present(layer(i), batch, false);
  }
}

void BloomFilter::add_in_parallel(Items items, std::span<AddOutcome> outcomes,
                                  const ShardGuard& guard, const Witness& witness) {
  assert(outcomes.size() == items.size());
  const BloomLayer newest = newest_layer();
  BloomBatch batch;
  for (size_t start = 0; start < items.size(); start += BloomBatch::kMaxItems) {
    prepare_add(batch_at(items, start), batch);
    const std::span<AddOutcome> some = batch_at(outcomes, start);
    items_.fetch_add(write_flags(bloom::set_bits_by_shard(newest, batch, guard), some));
    if (witness) witness({batch.hashes.data(), batch.size}, some);
  }
}

bool BloomFilter::newest_holds(Hash128 hash) const {
  BloomBatch batch;
  batch.hashes[0] = hash;
  batch.newest_blocks[0] = bloom::first_probe(newest_layer(), hash).block;
  batch.size = 1;
  batch.open = first_items(1);
  bloom::drop_present(newest_layer(), batch, true);
  return is_empty(batch.open);
}

// NOLINTNEXTLINE(readability-make-member-function-const): it writes through the layer's pointer.
void BloomFilter::set_bits(size_t layer_index, std::span<const Hash128> hashes) {
  const BloomLayer target = layer(layer_index);
  BloomBatch batch;
  for (size_t start = 0; start < hashes.size(); start += BloomBatch::kMaxItems) {
    const std::span<const Hash128> some = batch_at(hashes, start);
    batch.size = some.size();
    for (size_t i = 0; i < some.size(); ++i) {
      batch.hashes[i] = some[i];
      batch.newest_blocks[i] = bloom::first_probe(target, some[i]).block;
      prefetch_line(batch.newest_blocks[i]);
    }
    prefetch_later_lines(target, batch, target.shape.lines);
    bloom::set_bits(target, batch, first_items(batch.size));
  }
}

}  // namespace winnow
