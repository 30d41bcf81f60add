// A filter that tells whether anything lies in a range of integers, or under a prefix of byte
// strings. It takes adds at any time, grows, and keeps its error rate right beside stored values.
//
// counter() is the number of strings that were new.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "winnow/layered_filter.h"

namespace winnow {

// One of the two is 0.
struct RangeReach {
  static constexpr uint64_t kMaxPrefixBytes = 256;
  // Leaves the remainders room to widen as the filter grows.
  static constexpr double kMaxRangeOverError = 1e13;

  // For integers: the widest range for which the error rate holds.
  uint64_t max_range = 0;
  // For byte strings: the longest prefix for which it holds.
  uint64_t prefix_bytes = 0;
};

class RangeFilter : public LayeredFilter {
 public:
  using Integers = std::span<const int64_t>;
  static const Rules kRules;

  static Result<Blueprint> plan(const FilterParams& params, RangeReach reach);
  static Result<RangeFilter> create(const FilterParams& params, RangeReach reach);
  using LayeredFilter::LayeredFilter;

  RangeReach reach() const { return {blueprint().options[0], blueprint().options[1]}; }
  bool holds_strings() const { return reach().prefix_bytes != 0; }

  // Each member below is for a filter of its own kind of values. add_pending() adds those whose
  // outcome is kNoRoom, and an error says why some still have it. contains() gives how many it
  // found.

  AddOutcome add(int64_t value);
  void add(Integers values, std::span<AddOutcome> outcomes);
  Status add_pending(Integers values, std::span<AddOutcome> outcomes, FilterHost& host);
  size_t contains(Integers values, std::span<bool> found,
                  FilterHost& host = FilterHost::none()) const;
  // Both bounds are included. The error rate grows in step with a range wider than the reach.
  struct Range {
    int64_t min;
    int64_t max;
  };
  bool overlaps(int64_t min, int64_t max) const;
  size_t overlaps(std::span<const Range> ranges, std::span<bool> found,
                  FilterHost& host = FilterHost::none()) const;

  AddOutcome add(std::string_view value);
  void add(Items values, std::span<AddOutcome> outcomes);
  Status add_pending(Items values, std::span<AddOutcome> outcomes, FilterHost& host);
  size_t contains(Items values, std::span<bool> found, FilterHost& host = FilterHost::none()) const;
  // A prefix that is longer than the reach is cut to it.
  bool has_prefix(std::string_view prefix) const;
  size_t has_prefix(Items prefixes, std::span<bool> found,
                    FilterHost& host = FilterHost::none()) const;

  // Its error is that of the widest range within reach.
  Census census(FilterHost& host = FilterHost::none()) const;

 private:
  bool is_empty(FilterHost& host) const;
};

}  // namespace winnow
