// Each layer refines those before it (table.h), and a delete takes the finest entry that matches.
// If that was another item's, the deleted item's own entry matches that item too, and stands in for
// it. The rule is from Dayan, Bercea, Reviriego and Pagh, "InfiniFilter".
//
// A layer gives an entry two slots and counts further copies in a tally. More would crowd its two
// buckets, and make the filter grow for a few items that are added again and again.
#include "winnow/cuckoo_filter.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "structures/cuckoo/table.h"
#include "structures/layered/batch.h"
#include "structures/layered/sizing.h"

namespace winnow {
namespace {

using cuckoo::Spot;
using cuckoo::Table;
using cuckoo::Tables;

constexpr uint32_t kNoTags = 0;
constexpr cuckoo::Use kUse{kNoTags, 1};
constexpr uint32_t kMaxSlotCopies = 2;

uint64_t tally_key(const Spot& spot) {
  return (spot.key << (cuckoo::kBucketIndexBits - 1)) | spot.home;
}

uint64_t tally_of(const LayeredFilter& filter, const Table& table, const Spot& spot) {
  return spot.header().number == 0 ? 0 : filter.tally(table.layer(), spot.segment, tally_key(spot));
}

Status set_tally(LayeredFilter& filter, const Table& table, const Spot& at, Tally tally,
                 FilterHost& host) {
  const uint64_t old = filter.tally(table.layer(), at.segment, tally.key);
  // Replay can hold the tallies of two times at once. Only a lie gives more, and would not fit a
  // piece.
  if (old == 0 && filter.layers()[table.layer()].tallies[at.segment].size() / 2 >= table.slots()) {
    return bad_edit();
  }
  Status set = filter.set_tally(table.layer(), at.segment, tally, host);
  if (set) at.header().number += tally.count - old;
  return set;
}

Status change_tally(LayeredFilter& filter, const Table& table, const Spot& spot, int64_t change,
                    FilterHost& host) {
  const uint64_t count = tally_of(filter, table, spot) + static_cast<uint64_t>(change);
  return set_tally(filter, table, spot, {tally_key(spot), count}, host);
}

void remove_copy(LayeredFilter& filter, const Table& table, const Spot& spot, FilterHost& host) {
  if (tally_of(filter, table, spot) != 0) {
    std::ignore = change_tally(filter, table, spot, -1, host);
  } else {
    table.write(spot, table.find(spot), 0, host);
  }
}

void prefetch_all(const Table& table, std::span<const Probe> probes) {
  if (table.fits_the_cache()) return;
  for (const Probe& probe : probes) table.prefetch(table.spot(probe.hash));
}

// Sets found[item] to whether test(table, spot) holds in some table, and asks no table after that
// one. The caller has prefetched in the newest.
template <class Test>
void newest_first(std::span<const Table> tables, std::span<Probe> probes, bool* found, Test test) {
  for (size_t i = tables.size(); i-- > 0;) {
    const Table table = tables[i];
    if (i + 1 != tables.size()) {
      probes = keep_if(probes, [&](const Probe& probe) { return !found[probe.item]; });
      prefetch_all(table, probes);
    }
    for (const Probe& probe : probes) found[probe.item] = test(table, table.spot(probe.hash));
  }
}

class Adder {
 public:
  Adder(LayeredFilter& filter, FilterHost& host) : filter_(filter), host_(host) {}

  const Status& status() const { return status_; }

  bool add_copy(const Table& table, const Spot& spot) {
    if (table.copies(spot) >= kMaxSlotCopies) return tally_copy(table, spot);
    return table.insert(spot, 0, host_) ||
           (free_a_slot(table, spot) && table.insert(spot, 0, host_));
  }

  // The newest table that took it, or null.
  const Table* add_to_any(std::span<const Table> tables, Hash128 hash) {
    for (const Table& table : tables | std::views::reverse) {
      if (add_copy(table, table.spot(hash))) return &table;
    }
    return nullptr;
  }

  void place(std::span<const Table> tables, std::span<Probe> probes, std::span<AddOutcome> outcomes,
             bool only_first) {
    const Table newest = tables.back();
    const auto older = tables.first(tables.size() - 1);
    if (only_first) {
      probes = drop_held(older, probes, outcomes);
    } else if (newest.loads_per_bucket() == 1) {
      probes = place_at_home<1>(newest, probes, outcomes);
    } else {
      probes = newest.loads_per_bucket() == 2 ? place_at_home<2>(newest, probes, outcomes)
                                              : place_at_home<4>(newest, probes, outcomes);
    }
    for (const Probe& probe : probes) newest.prefetch_moves(newest.spot(probe.hash));
    bool wrote_older = false;
    for (const Probe& probe : probes) {
      const Spot spot = newest.spot(probe.hash);
      if (only_first && (newest.holds(spot) || (wrote_older && any_holds(older, probe.hash)))) {
        outcomes[probe.item] = AddOutcome::kPresent;
      } else if (add_copy(newest, spot)) {
        outcomes[probe.item] = AddOutcome::kAdded;
      } else if (add_to_any(older, probe.hash) != nullptr) {
        outcomes[probe.item] = AddOutcome::kAdded;
        wrote_older = true;
      }
    }
  }

 private:
  bool tally_copy(const Table& table, const Spot& spot) {
    Status tallied = change_tally(filter_, table, spot, 1, host_);
    if (!tallied) status_ = tallied;
    return static_cast<bool>(tallied);
  }

  // Where most items are there twice, inserts fail below the limit. One of those gives up a slot.
  bool free_a_slot(const Table& table, const Spot& spot) {
    for (uint32_t i = 0; i < 2 * cuckoo::kSlots && !table.is_at_limit(spot); ++i) {
      const uint32_t index = ((i % 2 == 0 ? spot.home : spot.away) * cuckoo::kSlots) + (i / 2);
      const Spot other = table.spot(table.hash_of(spot, index));
      if (other.head != spot.head || table.copies(other) < 2) continue;
      if (!tally_copy(table, other)) return false;
      table.write(spot, index, 0, host_);
      return true;
    }
    return false;
  }

  // Gives the others, with their second buckets prefetched.
  template <uint32_t kLoads>
  std::span<Probe> place_at_home(const Table& shared, std::span<Probe> probes,
                                 std::span<AddOutcome> outcomes) {
    const Table table = shared;
    std::array<Spot, kMaxProbes> spots;
    for (size_t i = 0; i < probes.size(); ++i) spots[i] = table.home_spot(probes[i].hash);
    size_t others = 0;
    for (size_t i = 0; i < probes.size(); ++i) {
      if (table.insert_at_home<kLoads>(spots[i], host_)) {
        outcomes[probes[i].item] = AddOutcome::kAdded;
      } else {
        table.prefetch(table.spot(probes[i].hash));
        std::swap(probes[others++], probes[i]);
      }
    }
    return probes.first(others);
  }

  static bool any_holds(std::span<const Table> tables, Hash128 hash) {
    return std::ranges::any_of(tables,
                               [&](const Table& table) { return table.holds(table.spot(hash)); });
  }

  static std::span<Probe> drop_held(std::span<const Table> tables, std::span<Probe> probes,
                                    std::span<AddOutcome> outcomes) {
    for (const Table& table : tables) {
      prefetch_all(table, probes);
      probes = keep_if(probes, [&](const Probe& probe) {
        const bool is_held = table.holds(table.spot(probe.hash));
        outcomes[probe.item] = is_held ? AddOutcome::kPresent : AddOutcome::kNoRoom;
        return !is_held;
      });
    }
    return probes;
  }

  LayeredFilter& filter_;
  FilterHost& host_;
  Status status_;
};

// Moves one segment of the last table into the others. False if something would not fit.
bool drain(LayeredFilter& filter, std::span<const Table> tables, uint64_t segment,
           FilterHost& host) {
  const Table& source = tables.back();
  const Spot at = source.spot_in(segment);
  Adder adder(filter, host);
  for (uint32_t index = 0; index < source.slots() && at.header().load != 0; ++index) {
    if (source.read(at, index) == 0) continue;
    const Hash128 hash = source.hash_of(at, index);
    const Table* target = adder.add_to_any(tables.first(tables.size() - 1), hash);
    if (target == nullptr) return false;
    const Spot spot = source.spot(hash);
    if (const auto tallied = static_cast<int64_t>(tally_of(filter, source, spot))) {
      const Status moved = change_tally(filter, *target, target->spot(hash), tallied, host);
      std::ignore = change_tally(filter, source, spot, moved ? -tallied : -1, host);
      if (!moved) return false;
    }
    source.write(at, index, 0, host);
  }
  return true;
}

bool newest_fits_the_others(const LayeredFilter& filter) {
  uint64_t load = 0;
  for (const Layer& layer : filter.layers()) load += layer.total_load();
  return load <=
         filter.capacity_of_layers() - filter.layers()[filter.newest_layer()].shape.capacity;
}

}  // namespace

const LayeredFilter::Rules CuckooFilter::kRules{
    .header_bytes = sizeof(cuckoo::Header),
    .has_tallies = true,
    .fills_every_layer = true,
    .accepts = [](const Blueprint&, const LayerShape& shape,
                  const LayerShape* previous) { return cuckoo::accepts(shape, previous, kNoTags); },
    .is_sound = nullptr,
    .plan_later =
        [](const Blueprint& blueprint, const LayerShape& previous, size_t index,
           uint64_t capacity) {
          return cuckoo::plan_later(blueprint.params, previous, index, capacity, kUse);
        },
    .prefetch = cuckoo::prefetch_edit,
    .apply =
        [](LayeredFilter& filter, const Edit& edit, FilterHost& host) {
          const Table table(filter, edit.layer, kNoTags);
          if (edit.kind != Edit::Kind::kTally) return table.apply_write(edit);
          return winnow::set_tally(filter, table, table.spot_in(edit.segment),
                                   {edit.cell, edit.value}, host);
        }};

Result<LayeredFilter::Blueprint> CuckooFilter::plan(const FilterParams& params) {
  Blueprint blueprint{&kRules, params};
  const Status planned = cuckoo::plan_first(blueprint, kUse);
  if (!planned) return planned.error();
  return blueprint;
}

Result<CuckooFilter> CuckooFilter::create(const FilterParams& params) {
  return create_from<CuckooFilter>(plan(params));
}

AddOutcome CuckooFilter::add(std::string_view item, Copies copies) {
  AddOutcome outcome{};
  add({&item, 1}, {&outcome, 1}, copies);
  return outcome;
}

void CuckooFilter::add(Items items, std::span<AddOutcome> outcomes, Copies copies) {
  std::ranges::fill(outcomes, AddOutcome::kNoRoom);
  std::ignore = add_pending(items, outcomes, FilterHost::none(), copies);
}

Status CuckooFilter::add_pending(Items items, std::span<AddOutcome> outcomes, FilterHost& host,
                                 Copies copies) {
  // Adds try the last table first.
  const auto tables_by_choice = [&] {
    Tables tables = cuckoo::tables_of(*this, kNoTags);
    if (tables.back().layer() == draining_layer_) std::swap(tables.front(), tables.back());
    return tables;
  };
  Tables tables = tables_by_choice();
  return add_items(
      *this, items, outcomes, host,
      [&](Hash128 hash) {
        const Spot spot = tables.back().spot(hash);
        copies == Copies::kEvery ? tables.back().prefetch(spot, spot.home)
                                 : tables.back().prefetch(spot);
      },
      [&](std::span<Probe> probes) {
        if (tables.size() != layer_count()) tables = tables_by_choice();
        Adder adder(*this, host);
        adder.place({tables.data(), tables.size()}, probes, outcomes, copies == Copies::kOnlyFirst);
        return adder.status();
      });
}

bool CuckooFilter::contains(std::string_view item) const {
  bool found = false;
  contains({&item, 1}, {&found, 1});
  return found;
}

size_t CuckooFilter::contains(Items items, std::span<bool> found, FilterHost& host) const {
  const Tables tables = cuckoo::tables_of(*this, kNoTags);
  return find_items(
      *this, items, found, host,
      [newest = tables.back()](Hash128 hash) { newest.prefetch(newest.spot(hash)); },
      [&](std::span<Probe> probes) {
        newest_first({tables.data(), tables.size()}, probes, found.data(),
                     [](const Table& table, const Spot& spot) { return table.holds(spot); });
      });
}

uint64_t CuckooFilter::count(std::string_view item, FilterHost& host) const {
  const Hash128 hash = hash_item(item, params().seed);
  const ShardLock lock(*this, host, hash);
  uint64_t copies = 0;
  for (const Table& table : cuckoo::tables_of(*this, kNoTags)) {
    const Spot spot = table.spot(hash);
    if (table.holds(spot)) copies += table.copies(spot) + tally_of(*this, table, spot);
  }
  return copies;
}

bool CuckooFilter::remove(std::string_view item) {
  bool found = false;
  remove({&item, 1}, {&found, 1});
  return found;
}

void CuckooFilter::remove(Items items, std::span<bool> found, FilterHost& host) {
  const Tables tables = cuckoo::tables_of(*this, kNoTags);
  const size_t removed = find_items(
      *this, items, found, host,
      [&](Hash128 hash) { tables.back().prefetch(tables.back().spot(hash)); },
      [&](std::span<Probe> probes) {
        newest_first({tables.data(), tables.size()}, probes, found.data(),
                     [&](const Table& table, const Spot& spot) {
                       const bool is_held = table.holds(spot);
                       if (is_held) remove_copy(*this, table, spot, host);
                       return is_held;
                     });
      });
  add_to_counter(removed, host);
}

void CuckooFilter::prefetch(std::string_view item) const {
  const Table newest(*this, newest_layer(), kNoTags);
  newest.prefetch(newest.spot(hash_item(item, params().seed)));
}

bool CuckooFilter::compact_some(uint64_t& progress, FilterHost& host) {
  if (progress == 0 || progress >= layers()[newest_layer()].shape.segments) {
    const size_t drained = std::exchange(draining_layer_, 0);
    if (counter() != 0) set_counter(0, host);
    for (size_t i = 1; i < layers().size(); ++i) {
      if (layers()[i].total_load() == 0) std::ignore = set_layer(i, layers()[i].shape, false, host);
    }
    // Adds that found no other room have come back into it.
    const bool is_refilled = progress != 0 && drained == newest_layer();
    if (is_refilled || layer_count() == 1 || !newest_fits_the_others(*this)) return false;
    draining_layer_ = newest_layer();
    progress = 0;
  }
  const Tables tables = cuckoo::tables_of(*this, kNoTags);
  const bool goes_on = draining_layer_ != 0 && draining_layer_ == newest_layer() &&
                       drain(*this, {tables.data(), tables.size()}, progress++, host);
  if (!goes_on) draining_layer_ = 0;
  return goes_on;
}

Census CuckooFilter::census(FilterHost& host) const {
  Census census{capacity_of_layers()};
  for_each_segment(host, [&](size_t layer, uint64_t segment) {
    const Table table(*this, layer, kNoTags);
    const cuckoo::Header& header = table.spot_in(segment).header();
    census.capacity += header.number;
    census.items += header.load + header.number;
    census.occupancy += header.load;
    census.estimated_error += table.error_at(header.load);
  });
  return census;
}

}  // namespace winnow
