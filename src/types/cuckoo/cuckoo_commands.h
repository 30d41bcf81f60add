#pragma once

#include "command/command.h"
#include "types/layered/layered_value.h"
#include "winnow/cuckoo_filter.h"

namespace winnow {

// Its blueprint's options are BUCKETSIZE and MAXITERATIONS, which only CF.INFO reads.
class CuckooValue final : public LayeredValueOf<CuckooValue, CuckooFilter> {
 public:
  static const ValueType kType;
  using LayeredValueOf::LayeredValueOf;

  static void add_layout(const LayerShape& shape, Stats& stats);
  void add_stats(Stats& stats) const override { add_figures(census(), stats); }
};

CommandGroup cuckoo_commands();
Planner cuckoo_planner();

}  // namespace winnow
