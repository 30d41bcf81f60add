// A counting Bloom filter: it counts copies and deletes, and keeps its error rate as it grows.
//
// Deleting an item that was added never takes another one away. Deleting one that was not may. A
// counter that reaches kSaturated stays there, so what it stands for is never wholly deleted.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "winnow/layered_filter.h"

namespace winnow {

class CountingFilter : public LayeredFilter {
 public:
  static const Rules kRules;
  static constexpr uint32_t kSaturated = 15;

  static Result<Blueprint> plan(const FilterParams& params);
  static Result<CountingFilter> create(const FilterParams& params);
  using LayeredFilter::LayeredFilter;

  // An item that is present is counted once more.
  AddOutcome add(std::string_view item);
  void add(Items items, std::span<AddOutcome> outcomes);
  // Adds the items whose outcome is kNoRoom. An error says why some still have it.
  Status add_pending(Items items, std::span<AddOutcome> outcomes, FilterHost& host);

  bool contains(std::string_view item) const;
  // Returns how many were found.
  size_t contains(Items items, std::span<bool> found, FilterHost& host = FilterHost::none()) const;
  // Never less than the item's adds less its deletes, unless it is kSaturated.
  uint64_t count(std::string_view item, FilterHost& host = FilterHost::none()) const;
  // Takes one copy away, if the item is found.
  bool remove(std::string_view item);
  void remove(Items items, std::span<bool> found, FilterHost& host = FilterHost::none());
  void prefetch(std::string_view item) const;

  struct CounterCensus : Census {
    uint64_t counters = 0;
    uint64_t saturated = 0;
  };
  CounterCensus census(FilterHost& host = FilterHost::none()) const;
};

}  // namespace winnow
