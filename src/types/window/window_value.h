// A Bloom filter with a WINDOW.
#pragma once

#include "types/layered/layered_value.h"
#include "types/window/window_clock.h"
#include "winnow/window_filter.h"

namespace winnow {

class WindowValue final : public LayeredValueOf<WindowValue, WindowFilter> {
 public:
  static const ValueType kType;
  using LayeredValueOf::LayeredValueOf;

  size_t find(Company company, Items items, std::span<bool> found) const override;
  Status add(const Additions& additions, const FilterWrite& write) override;
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the base calls it through Self.
  Census census() const;
  Figures figures() const override;

  // After a step of the wall clock, under the exclusive lock.
  void record_lag(const FilterWrite& write);

  static void add_layout(const LayerShape& shape, Stats& stats);
  void add_stats(Stats& stats) const override;

 private:
  bool is_slow_to_take(size_t items) const override;
  Status apply_own_change(uint8_t kind, ByteReader& in, MemoryBudget& budget) override;
  Options stored_options() const override;
  WindowFilter::Millis now() const { return WindowFilter::Millis(clock_.now()); }

  // The filter has no use for its second option, so the stored form keeps the lag there.
  WindowClock clock_{static_cast<int64_t>(filter().blueprint().options[1])};
};

// What follows WINDOW.
WindowFilter::Millis read_window(ArgReader& args);

}  // namespace winnow
