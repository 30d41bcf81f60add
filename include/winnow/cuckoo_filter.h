// A cuckoo filter: it counts copies and deletes, and keeps its error rate as it grows.
//
// Deleting an item that was added never takes another one away. Deleting one that was not may.
// counter() is the number of deletes since the last compaction.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "winnow/layered_filter.h"

namespace winnow {

class CuckooFilter : public LayeredFilter {
 public:
  static const Rules kRules;

  // The error rate is at least 1e-10. Growth rounds the expansion up to a power of 2.
  static Result<Blueprint> plan(const FilterParams& params);
  static Result<CuckooFilter> create(const FilterParams& params);
  using LayeredFilter::LayeredFilter;

  enum class Copies : uint8_t { kEvery, kOnlyFirst };
  AddOutcome add(std::string_view item, Copies copies = Copies::kEvery);
  void add(Items items, std::span<AddOutcome> outcomes, Copies copies = Copies::kEvery);
  // Adds the items whose outcome is kNoRoom. An error says why some still have it.
  Status add_pending(Items items, std::span<AddOutcome> outcomes, FilterHost& host,
                     Copies copies = Copies::kEvery);

  bool contains(std::string_view item) const;
  // Returns how many were found.
  size_t contains(Items items, std::span<bool> found, FilterHost& host = FilterHost::none()) const;
  // Never less than the item's adds less its deletes.
  uint64_t count(std::string_view item, FilterHost& host = FilterHost::none()) const;
  // Takes one copy away, if the item is found.
  bool remove(std::string_view item);
  void remove(Items items, std::span<bool> found, FilterHost& host = FilterHost::none());
  void prefetch(std::string_view item) const;

  // Moves items into older layers, and gives up the layers that this empties. Call it with a
  // `progress` of 0 and again until it gives false. Other calls may come between.
  bool compact_some(uint64_t& progress, FilterHost& host = FilterHost::none());

  Census census(FilterHost& host = FilterHost::none()) const;

 private:
  // Adds avoid it. 0 outside a compaction.
  size_t draining_layer_ = 0;
};

}  // namespace winnow
