// After Fan, Cao, Almeida and Broder, "Summary Cache", with growth.
//
// A delete must find the very layer that counted the item, though others may hold it by chance. So
// an add counts in the oldest layer that holds the item, and only the newest takes what none holds.
// An older layer then never raises a counter from 0, and what it lacked once it lacks for good. The
// oldest layer that holds an item is therefore always the one that counted it.
#include "winnow/counting_filter.h"

#include <algorithm>
#include <cmath>

#include "structures/counting/kernels.h"
#include "structures/layered/sizing.h"

namespace winnow {
namespace {

using counting::Counters;
using counting::Header;
using counting::kBlockBytes;

// A segment as a layer of a Bloom filter.
BloomLayerShape as_bloom(const LayerShape& shape) {
  return {.blocks_per_shard = shape.cells,
          .shards = 1,
          .lines = static_cast<uint8_t>(shape.step),
          .bits_per_line = shape.bits};
}

LayerShape plan_layer(const FilterParams& params, size_t index, uint64_t capacity) {
  constexpr double kMaxMeanBlocks = 3500;
  // A Bloom filter that cannot grow aims at 90% of its rate.
  const FilterParams bloom{.error = error_budget(params, index) / 0.9, .expansion = 0, .shards = 1};
  constexpr uint64_t kSample = 1'000'000;
  const double items_per_block =
      kSample / static_cast<double>(plan_bloom_layer(bloom, 0, kSample).blocks());
  const Spread spread(static_cast<double>(capacity), params.shards,
                      kMaxMeanBlocks * items_per_block);
  const double items = std::ceil(spread.most(4.5));
  const BloomLayerShape segment = plan_bloom_layer(bloom, 0, static_cast<uint64_t>(items));
  // The bits that so many items set vary far less than by this margin, which the plan includes.
  const double limit = bloom_bits_set(segment, items + (2 * std::sqrt(items)));
  return {.capacity = capacity,
          .segments = spread.segments,
          .segment_bytes = static_cast<uint32_t>(sizeof(Header) + (segment.blocks() * kBlockBytes)),
          .limit = static_cast<uint32_t>(limit),
          .cells = static_cast<uint32_t>(segment.blocks()),
          .step = segment.lines,
          .bits = segment.bits_per_line};
}

bool accepts(const LayeredFilter::Blueprint& /*blueprint*/, const LayerShape& shape,
             const LayerShape* /*previous*/) {
  return shape.cells >= 1 &&
         shape.segment_bytes == sizeof(Header) + (uint64_t{shape.cells} * kBlockBytes) &&
         shape.step >= 1 && shape.step <= BloomLayerShape::kMaxLines && shape.bits >= 1 &&
         shape.bits <= BloomLayerShape::kLanes;
}

bloom::Place place_of(const Edit& edit) {
  return {edit.cell % (1U << counting::kBlockIndexBits), edit.value};
}

void prefetch_edit(const Layer& layer, const Edit& edit) {
  if (place_of(edit).block_in_shard >= layer.shape.cells) return;
  Counters(layer, edit.layer).touch_at(edit.segment, place_of(edit)).prefetch();
}

Status apply(LayeredFilter& filter, const Edit& edit, FilterHost& /*host*/) {
  const Counters counters(filter, edit.layer);
  const bool is_step = edit.kind == Edit::Kind::kIncrement || edit.kind == Edit::Kind::kDecrement;
  if (!is_step || place_of(edit).block_in_shard >= counters.shape.cells) return bad_edit();
  const counting::Touch touch = counters.touch_at(edit.segment, place_of(edit));
  const uint64_t sequence = edit.cell >> counting::kBlockIndexBits;
  if (sequence <= touch.header().sequence) return {};
  counting::step(counters, touch, edit.kind, FilterHost::none());
  touch.header().sequence = sequence;
  return {};
}

void prefetch_first_blocks(const Counters& counters, std::span<const Probe> probes) {
  for (const Probe& probe : probes) counters.prefetch(probe.hash, 0, 1);
}

// Takes a copy of each item that the layer holds away.
void remove_from(const Counters& counters, std::span<const Probe> probes, bool* found,
                 FilterHost& host) {
  for (const Probe& probe : probes) {
    counting::find(counters, {&probe, 1}, found);
    for (uint32_t line = 0; found[probe.item] && line < counters.shape.step; ++line) {
      counting::step(counters, counters.touch(probe.hash, line), Edit::Kind::kDecrement, host);
    }
  }
}

}  // namespace

const LayeredFilter::Rules CountingFilter::kRules{
    .header_bytes = sizeof(Header),
    .has_tallies = false,
    .fills_every_layer = false,
    .accepts = accepts,
    .is_sound = nullptr,
    .plan_later = [](const Blueprint& blueprint, const LayerShape&, size_t index,
                     uint64_t capacity) { return plan_layer(blueprint.params, index, capacity); },
    .prefetch = prefetch_edit,
    .apply = winnow::apply};

Result<LayeredFilter::Blueprint> CountingFilter::plan(const FilterParams& params) {
  if (const Status valid = validate(params); !valid) return valid.error();
  Blueprint blueprint{&kRules, with_shards(params, 25'000)};
  blueprint.first = plan_layer(blueprint.params, 0, params.capacity);
  return blueprint;
}

Result<CountingFilter> CountingFilter::create(const FilterParams& params) {
  return create_from<CountingFilter>(plan(params));
}

AddOutcome CountingFilter::add(std::string_view item) {
  AddOutcome outcome{};
  add({&item, 1}, {&outcome, 1});
  return outcome;
}

void CountingFilter::add(Items items, std::span<AddOutcome> outcomes) {
  std::ranges::fill(outcomes, AddOutcome::kNoRoom);
  std::ignore = add_pending(items, outcomes, FilterHost::none());
}

Status CountingFilter::add_pending(Items items, std::span<AddOutcome> outcomes, FilterHost& host) {
  Counters newest(*this, newest_layer());
  const auto is_pending = [&](const Probe& probe) {
    return outcomes[probe.item] == AddOutcome::kNoRoom;
  };
  return add_items(
      *this, items, outcomes, host,
      [&](Hash128 hash) { newest.prefetch(hash, 0, newest.shape.step); },
      [&](std::span<Probe> probes) {
        newest = Counters(*this, newest_layer());
        for (size_t layer = 0; layer < newest.layer; ++layer) {
          if (!layers()[layer].bytes) continue;
          const Counters older(*this, layer);
          prefetch_first_blocks(older, probes);
          counting::add(older, probes, false, outcomes.data(), host);
          probes = keep_if(probes, is_pending);
        }
        counting::add(newest, probes, true, outcomes.data(), host);
        return Status{};
      });
}

bool CountingFilter::contains(std::string_view item) const {
  bool found = false;
  contains({&item, 1}, {&found, 1});
  return found;
}

size_t CountingFilter::contains(Items items, std::span<bool> found, FilterHost& host) const {
  const Counters newest(*this, newest_layer());
  return find_items(
      *this, items, found, host, [newest](Hash128 hash) { newest.prefetch(hash, 0, 1); },
      [&](std::span<Probe> probes) {
        counting::find(newest, probes, found.data());
        for (size_t layer = newest.layer; layer-- > 0;) {
          if (!layers()[layer].bytes) continue;
          probes = keep_if(probes, [&](const Probe& probe) { return !found[probe.item]; });
          const Counters older(*this, layer);
          prefetch_first_blocks(older, probes);
          counting::find(older, probes, found.data());
        }
      });
}

uint64_t CountingFilter::count(std::string_view item, FilterHost& host) const {
  const Hash128 hash = hash_item(item, params().seed);
  const ShardLock lock(*this, host, hash);
  uint64_t copies = 0;
  for (size_t layer = 0; layer < layers().size() && copies == 0; ++layer) {
    if (layers()[layer].bytes) copies = counting::count(Counters(*this, layer), hash);
  }
  return copies;
}

bool CountingFilter::remove(std::string_view item) {
  bool found = false;
  remove({&item, 1}, {&found, 1});
  return found;
}

void CountingFilter::remove(Items items, std::span<bool> found, FilterHost& host) {
  find_items(
      *this, items, found, host, [](Hash128) {},
      [&](std::span<Probe> probes) {
        for (size_t layer = 0; layer < layers().size(); ++layer) {
          if (!layers()[layer].bytes) continue;
          const Counters counters(*this, layer);
          prefetch_first_blocks(counters, probes);
          remove_from(counters, probes, found.data(), host);
          probes = keep_if(probes, [&](const Probe& probe) { return !found[probe.item]; });
        }
      });
}

void CountingFilter::prefetch(std::string_view item) const {
  const Counters newest(*this, newest_layer());
  newest.prefetch(hash_item(item, params().seed), 0, newest.shape.step);
}

CountingFilter::CounterCensus CountingFilter::census(FilterHost& host) const {
  CounterCensus census;
  const size_t newest = newest_layer();
  uint64_t distinct_in_newest = 0;
  for_each_segment(host, [&](size_t layer, uint64_t segment) {
    const LayerShape& shape = layers()[layer].shape;
    const Header& header = *reinterpret_cast<const Header*>(layers()[layer].header(segment));
    const uint64_t items = header.touches / shape.step;
    census.items += items;
    census.counters += shape.cells * BloomLayerShape::kBlockBytes * 8;
    census.saturated += header.saturated;
    const auto seen =
        static_cast<uint64_t>(std::round(bloom_items_seen(as_bloom(shape), header.load)));
    census.occupancy += std::min(seen, items);
    distinct_in_newest += layer == newest ? std::min(seen, items) : 0;
    census.estimated_error +=
        bloom_layer_error(as_bloom(shape), seen) / static_cast<double>(shape.segments);
  });
  // Copies take no room, and what is deleted from an older layer leaves none.
  const uint64_t capacity = layers()[newest].shape.capacity;
  census.capacity = census.items + capacity - std::min(capacity, distinct_in_newest);
  return census;
}

}  // namespace winnow
