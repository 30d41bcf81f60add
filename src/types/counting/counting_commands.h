#pragma once

#include "command/command.h"
#include "types/layered/layered_value.h"
#include "winnow/counting_filter.h"

namespace winnow {

class CountingValue final : public DeletingValueOf<CountingValue, CountingFilter> {
 public:
  static const ValueType kType;
  using DeletingValueOf::DeletingValueOf;

  Status add(const Additions& additions, const FilterWrite& write) override;
  static void add_layout(const LayerShape& shape, Stats& stats);
  void add_stats(Stats& stats) const override;
};

CommandGroup counting_commands();
Planner counting_planner();

}  // namespace winnow
