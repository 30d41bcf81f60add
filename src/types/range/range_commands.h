#pragma once

#include "command/command.h"
#include "types/layered/layered_value.h"
#include "winnow/range_filter.h"

namespace winnow {

class RangeValue final : public LayeredValueOf<RangeValue, RangeFilter> {
 public:
  static const ValueType kType;
  using LayeredValueOf::LayeredValueOf;

  static void add_layout(const LayerShape& shape, Stats& stats);
  void add_stats(Stats& stats) const override;
};

CommandGroup range_commands();
Planner range_planner();

}  // namespace winnow
