// A layered filter as a key's value: its memory charge and its stored form.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>
#include <utility>

#include "types/design.h"
#include "types/filter/filter_value.h"
#include "types/layered/hosts.h"
#include "winnow/layered_filter.h"

namespace winnow {

class LayeredValue : public FilterValue {
 public:
  using Blueprint = LayeredFilter::Blueprint;

  const FilterParams& params() const final { return layered().params(); }
  bool writes_in_parallel(Company company) const final {
    return is_shared_by_threads(company, layered());
  }
  // layered_format.cpp
  void save_header(ByteWriter& out) const final;

 protected:
  using FilterValue::FilterValue;
  using Options = decltype(Blueprint::options);
  using Allocate = Result<OwnedValue> (*)(const Blueprint&, const Origin&, MemoryBudget&);

  virtual const LayeredFilter& layered() const = 0;
  virtual LayeredFilter& layered() = 0;
  virtual Options stored_options() const { return layered().blueprint().options; }
  bool is_slow_to_take(size_t items) const override;
  Figures figures_of(const Census& census) const {
    return {std::max(census.capacity, census.items),
            census.items,
            census.estimated_error,
            params().shards,
            layered().layer_count(),
            params().capacity,
            census.occupancy};
  }
  static Result<OwnedValue> load(ByteReader& in, const LayeredFilter::Rules& rules,
                                 Allocate allocate, MemoryBudget& budget);
  // layered_changes.cpp
  Status apply_own_change(uint8_t kind, ByteReader& in, MemoryBudget& budget) override;

 private:
  void warm_up_layers() const final { layered().warm_up(); }
  // layered_format.cpp
  Result<Cursor> validate_layers(Cursor cursor) const final;
  Result<Cursor> save_own_piece(Cursor cursor, ByteWriter& out) const final;
  Result<PieceEnd> write_piece(uint64_t position, ByteReader& in, MemoryBudget& budget) final;

  // Items that may yet be written before is_slow_to_take() looks at the loads again.
  mutable std::atomic<int64_t> known_room_ = 0;
};

template <class Self, class Filter>
class DeletingValueOf;

// `Self` adds its kType, find(), add(), add_stats(), and add_layout(), which gives the figures of a
// layer's shape. It hides census() if its filter needs more arguments.
template <class Self, class Filter>
class LayeredValueOf : public LayeredValue {
 public:
  static Result<OwnedValue> create(const Result<Blueprint>& blueprint, UnixMillis now,
                                   MemoryBudget& budget) {
    return blueprint ? allocate(*blueprint, {now}, budget) : blueprint.error();
  }

  // A blueprint that is an error fails `args`.
  static Design design(const Result<Blueprint>& blueprint, Deadline deadline, ArgReader& args) {
    if (!blueprint) {
      args.fail("ERR " + blueprint.error().message);
      return {};
    }
    Design design{
        bytes_for(*blueprint),
        {{"shards", uint64_t{blueprint->params.shards}}},
        deadline,
        [=](UnixMillis now, MemoryBudget& budget) { return create(blueprint, now, budget); }};
    Self::add_layout(blueprint->first, design.figures);
    return design;
  }

  const Filter& filter() const { return filter_; }
  Filter& filter() { return filter_; }

  auto census() const {
    ReadingHost host(filter_);
    return filter_.census(host);
  }

  Figures figures() const override { return figures_of(static_cast<const Self&>(*this).census()); }

  void prefetch([[maybe_unused]] Items items) const final {
    if constexpr (requires { filter_.prefetch(items.front()); }) {
      for (const std::string_view item : items) filter_.prefetch(item);
    }
  }

  const ValueType& type() const final { return Self::kType; }

 protected:
  static Result<OwnedValue> load_header(ByteReader& in, MemoryBudget& budget) {
    return load(in, Filter::kRules, allocate, budget);
  }
  void add_figures(const Figures& figures, Stats& stats) const {
    add_filter_stats(figures, stats);
    Self::add_layout(filter_.layers()[filter_.newest_layer()].shape, stats);
  }

 private:
  friend Self;
  friend class DeletingValueOf<Self, Filter>;
  LayeredValueOf(const Blueprint& blueprint, const Origin& origin)
      : LayeredValue(origin), filter_(blueprint) {}

  static size_t bytes_for(const Blueprint& blueprint) {
    return heap_size(sizeof(Self)) + blueprint.memory_bytes();
  }
  static Result<OwnedValue> allocate(const Blueprint& blueprint, const Origin& origin,
                                     MemoryBudget& budget) {
    if (const Status valid = blueprint.validate(); !valid) return valid.error();
    OwnedValue value(nullptr, {&budget});
    const Status spent =
        budget.spend(bytes_for(blueprint), [&] { value.reset(new Self(blueprint, origin)); });
    if (!spent) return spent.error();
    return value;
  }

  size_t own_bytes() const final { return heap_size(sizeof(Self)) + filter_.memory_bytes(); }
  const LayeredFilter& layered() const final { return filter_; }
  LayeredFilter& layered() final { return filter_; }

  Filter filter_;
};

// The same for a filter that counts copies, and so can delete.
template <class Self, class Filter>
class DeletingValueOf : public LayeredValueOf<Self, Filter> {
 public:
  size_t find(Company company, Items items, std::span<bool> found) const final {
    ReadingHost host(company, this->filter());
    return this->filter().contains(items, found, host);
  }
  uint64_t count(Company company, std::string_view item) const final {
    ReadingHost host(company, this->filter());
    return this->filter().count(item, host);
  }
  void remove(Items items, std::span<bool> removed, const FilterWrite& write) final {
    WritingHost host(write, this->filter());
    this->filter().remove(items, removed, host);
  }

 private:
  friend Self;
  friend class LayeredValueOf<Self, Filter>;
  DeletingValueOf(const LayeredFilter::Blueprint& blueprint, const FilterValue::Origin& origin)
      : LayeredValueOf<Self, Filter>(blueprint, origin) {}
};

}  // namespace winnow
