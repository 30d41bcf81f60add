// Each entry of a cuckoo table is tagged with the generation of its last add, modulo 8, and lives
// for five generations. A ring of five Bloom filters would take the same memory, but five cache
// misses for every query, and room in each of them for an item that is added again and again.
//
// Nothing runs on a timer. A segment's header has the generation of its last write, which tells
// what the tags mean after any gap. A write first clears what has expired since.
#include "winnow/window_filter.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "structures/cuckoo/table.h"
#include "structures/layered/batch.h"
#include "structures/layered/sizing.h"
#include "winnow/prefetch.h"

namespace winnow {
namespace {

using cuckoo::Header;
using cuckoo::Spot;
using cuckoo::Table;
using cuckoo::Tables;

constexpr uint32_t kTagBits = cuckoo::kMaxTagBits;
constexpr uint64_t kTags = 1U << kTagBits;
constexpr uint64_t kGenerationsPerWindow = 4;
constexpr uint64_t kLiveGenerations = kGenerationsPerWindow + 1;

// At a steady rate it holds five quarters' items. A filter that cannot grow must also take two
// bursts that come one window apart.
cuckoo::Use use_of(const FilterParams& params) {
  return {kTagBits, params.expansion == 0 ? 2 : double{kLiveGenerations} / kGenerationsPerWindow};
}

bool is_live(const Header& header, uint64_t tag, uint64_t generation) {
  const uint64_t age_then = (header.number - tag) % kTags;
  return header.number - age_then + kLiveGenerations > generation;
}

uint64_t live_entries(const Header& header, uint64_t generation) {
  uint64_t entries = 0;
  for (uint64_t tag = 0; tag < kTags; ++tag) {
    entries += is_live(header, tag, generation) ? header.slots_by_tag[tag] : 0U;
  }
  return entries;
}

void expire(const Table& table, const Spot& at, uint64_t tags, uint64_t generation) {
  table.clear_tags(at, tags);
  at.header().number = generation;
}

void sweep(const Table& table, const Spot& at, uint64_t generation, FilterHost& host) {
  uint64_t dead_tags = 0;
  for (uint64_t tag = 0; tag < kTags; ++tag) {
    dead_tags |= (is_live(at.header(), tag, generation) ? 0U : 1U) << tag;
  }
  expire(table, at, dead_tags, generation);
  host.record({Edit::Kind::kExpiry, static_cast<uint8_t>(table.layer()), at.segment, dead_tags,
               generation});
}

// The item ends up in the oldest layer that has room, so that the layers of a burst run dry. An
// entry there stands in for a finer one (table.h).
AddOutcome renew(const Tables& tables, Hash128 hash, uint64_t generation, uint64_t& swept,
                 FilterHost& host) {
  bool is_placed = false;
  bool was_present = false;
  for (const Table& table : tables) {
    const Spot spot = table.spot(hash);
    if (spot.header().number < generation) {
      sweep(table, spot, generation, host);
      ++swept;
    }
    const uint64_t tag = spot.header().number % kTags;
    const uint32_t index = table.find(spot);
    if (index == cuckoo::kNoSlot) {
      is_placed = is_placed || table.insert(spot, tag, host);
      continue;
    }
    const uint64_t old = table.read(spot, index);
    const uint64_t slot = is_placed ? 0 : old - table.tag_of(old) + tag;
    if (slot != old) table.write(spot, index, slot, host);
    is_placed = was_present = true;
  }
  if (was_present) return AddOutcome::kPresent;
  return is_placed ? AddOutcome::kAdded : AddOutcome::kNoRoom;
}

bool holds(const Table& table, Hash128 hash, uint64_t generation) {
  const Spot spot = table.spot(hash);
  if (spot.header().number >= generation) return table.holds(spot);
  const uint32_t index = table.find(spot);
  return index != cuckoo::kNoSlot &&
         is_live(spot.header(), table.tag_of(table.read(spot, index)), generation);
}

void prefetch_in(const Tables& tables, Hash128 hash) {
  for (const Table& table : tables) {
    const Spot spot = table.spot(hash);
    prefetch_line(&spot.header());
    table.prefetch(spot);
  }
}

bool is_valid_window(uint64_t millis) {
  return millis >= 1 && millis <= static_cast<uint64_t>(WindowFilter::kMaxWindow.count());
}

}  // namespace

const LayeredFilter::Rules WindowFilter::kRules{
    .header_bytes = sizeof(Header),
    .has_tallies = false,
    .fills_every_layer = true,
    .accepts =
        [](const Blueprint& blueprint, const LayerShape& shape, const LayerShape* previous) {
          return is_valid_window(blueprint.options[0]) &&
                 cuckoo::accepts(shape, previous, kTagBits);
        },
    .is_sound = nullptr,
    .plan_later =
        [](const Blueprint& blueprint, const LayerShape& previous, size_t index,
           uint64_t capacity) {
          return cuckoo::plan_later(blueprint.params, previous, index, capacity,
                                    use_of(blueprint.params));
        },
    .prefetch = cuckoo::prefetch_edit,
    .apply =
        [](LayeredFilter& filter, const Edit& edit, FilterHost&) {
          const Table table(filter, edit.layer, kTagBits);
          if (edit.kind != Edit::Kind::kExpiry) return table.apply_write(edit);
          expire(table, table.spot_in(edit.segment), edit.cell, edit.value);
          return Status{};
        }};

Result<LayeredFilter::Blueprint> WindowFilter::plan(const FilterParams& params, Millis window) {
  Blueprint blueprint{&kRules, params, {static_cast<uint64_t>(window.count())}};
  if (!is_valid_window(blueprint.options[0])) {
    return Error{"window must be in the range [0.001, 315360000] seconds"};
  }
  if (const Status planned = cuckoo::plan_first(blueprint, use_of(params)); !planned) {
    return planned.error();
  }
  return blueprint;
}

Result<WindowFilter> WindowFilter::create(const FilterParams& params, Millis window) {
  return create_from<WindowFilter>(plan(params, window));
}

// They count from kTags, so that no tag means a generation below 0.
uint64_t WindowFilter::generation_at(Millis now) const {
  const auto millis = static_cast<uint64_t>(std::max<int64_t>(now.count(), 0));
  return std::max(counter(), kTags + (millis * kGenerationsPerWindow / blueprint().options[0]));
}

WindowFilter::Millis WindowFilter::least_time() const {
  const __uint128_t quarters = counter() - std::min(counter(), kTags);
  return Millis(static_cast<int64_t>(std::min<__uint128_t>(
      quarters * blueprint().options[0] / kGenerationsPerWindow, INT64_MAX / 4)));
}

uint64_t WindowFilter::segment_count() const {
  uint64_t count = 0;
  for (const Layer& layer : layers()) count += layer.bytes ? layer.shape.segments : 0;
  return count;
}

uint64_t WindowFilter::segments_to_sweep(size_t items, Millis now) const {
  const uint64_t all = segment_count();
  const uint64_t swept =
      generation_at(now) == counter() ? std::atomic_ref(swept_segments_).load() : 0;
  if (swept >= all) return 0;
  return std::min<uint64_t>(all, items * layer_count()) * (all - swept) / all;
}

void WindowFilter::start_generation(uint64_t generation, FilterHost& host) {
  set_counter(generation, host);
  swept_segments_ = 0;
  for (size_t i = 1; i < layers().size(); ++i) {
    if (!layers()[i].bytes) continue;
    const Table table(*this, i, kTagBits);
    const LayerShape shape = layers()[i].shape;
    uint64_t segment = 0;
    while (segment < shape.segments &&
           live_entries(table.spot_in(segment).header(), generation) == 0) {
      ++segment;
    }
    if (segment == shape.segments) std::ignore = set_layer(i, shape, false, host);
  }
}

AddOutcome WindowFilter::add(std::string_view item, Millis now) {
  AddOutcome outcome{};
  add({&item, 1}, {&outcome, 1}, now);
  return outcome;
}

void WindowFilter::add(Items items, std::span<AddOutcome> outcomes, Millis now) {
  std::ranges::fill(outcomes, AddOutcome::kNoRoom);
  std::ignore = add_pending(items, outcomes, now, FilterHost::none());
}

Status WindowFilter::add_pending(Items items, std::span<AddOutcome> outcomes, Millis now,
                                 FilterHost& host) {
  const uint64_t generation = generation_at(now);
  if (generation != counter()) {
    if (host.is_shared()) return Error{"a shared filter cannot start a generation"};
    start_generation(generation, host);
  }
  Tables tables = cuckoo::tables_of(*this, kTagBits);
  uint64_t swept = 0;
  Status room = add_items(
      *this, items, outcomes, host, [&](Hash128 hash) { prefetch_in(tables, hash); },
      [&](std::span<Probe> probes) {
        if (tables.size() != layer_count()) tables = cuckoo::tables_of(*this, kTagBits);
        for (const Probe& probe : probes) {
          outcomes[probe.item] = renew(tables, probe.hash, generation, swept, host);
        }
        return Status{};
      });
  if (swept != 0) std::atomic_ref(swept_segments_).fetch_add(swept);
  return room;
}

bool WindowFilter::contains(std::string_view item, Millis now) const {
  bool found = false;
  contains({&item, 1}, {&found, 1}, now);
  return found;
}

size_t WindowFilter::contains(Items items, std::span<bool> found, Millis now,
                              FilterHost& host) const {
  const uint64_t generation = generation_at(now);
  const Tables tables = cuckoo::tables_of(*this, kTagBits);
  std::ranges::fill(found, false);
  return find_items(
      *this, items, found, host, [&](Hash128 hash) { prefetch_in(tables, hash); },
      [&](std::span<Probe> probes) {
        for (const Table& shared : tables) {
          const Table table = shared;
          for (const Probe& probe : probes)
            found[probe.item] |= holds(table, probe.hash, generation);
        }
      });
}

void WindowFilter::prefetch(std::string_view item) const {
  prefetch_in(cuckoo::tables_of(*this, kTagBits), hash_item(item, params().seed));
}

Census WindowFilter::census(Millis now, FilterHost& host) const {
  const uint64_t generation = generation_at(now);
  Census census{static_cast<uint64_t>(static_cast<double>(capacity_of_layers()) *
                                      use_of(params()).entries_per_item)};
  for_each_segment(host, [&](size_t layer, uint64_t segment) {
    const Table table(*this, layer, kTagBits);
    const uint64_t entries = live_entries(table.spot_in(segment).header(), generation);
    census.items += entries;
    census.occupancy += entries;
    census.estimated_error += table.error_at(entries);
  });
  return census;
}

}  // namespace winnow
