// A filter that forgets. An item is found for at least the window after its last add, and is gone
// by 1.25 windows. Its capacity is in distinct items a window, however often each is added.
//
// Times are milliseconds from any fixed start. The filter's own time never goes back: counter() is
// the latest generation, or quarter of a window, in which it was written.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string_view>

#include "winnow/layered_filter.h"

namespace winnow {

class WindowFilter : public LayeredFilter {
 public:
  using Millis = std::chrono::milliseconds;
  static const Rules kRules;
  static constexpr Millis kMaxWindow = std::chrono::days(3650);

  // The error rate is at least 1e-10. Growth rounds the expansion up to a power of 2.
  static Result<Blueprint> plan(const FilterParams& params, Millis window);
  static Result<WindowFilter> create(const FilterParams& params, Millis window);
  using LayeredFilter::LayeredFilter;

  Millis window() const { return Millis(blueprint().options[0]); }
  // The start of the generation of its last write. Any earlier time counts as this one.
  Millis least_time() const;

  // An item that is present is renewed.
  AddOutcome add(std::string_view item, Millis now);
  void add(Items items, std::span<AddOutcome> outcomes, Millis now);
  // Adds the items whose outcome is kNoRoom. An error says why some still have it. The first add of
  // a generation gives up the layers of a past burst, and so cannot be shared.
  Status add_pending(Items items, std::span<AddOutcome> outcomes, Millis now, FilterHost& host);
  // How many segments so many adds may have to clear of old entries. Each takes about 10 us.
  uint64_t segments_to_sweep(size_t items, Millis now) const;

  bool contains(std::string_view item, Millis now) const;
  // Returns how many were found.
  size_t contains(Items items, std::span<bool> found, Millis now,
                  FilterHost& host = FilterHost::none()) const;
  void prefetch(std::string_view item) const;

  // Its items are those not yet forgotten, so at a steady rate up to 1.25 windows' worth. Its
  // capacity counts likewise.
  Census census(Millis now, FilterHost& host = FilterHost::none()) const;

 private:
  uint64_t generation_at(Millis now) const;
  uint64_t segment_count() const;
  void start_generation(uint64_t generation, FilterHost& host);

  // In this generation. Used through std::atomic_ref.
  mutable uint64_t swept_segments_ = 0;
};

}  // namespace winnow
