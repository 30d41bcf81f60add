#pragma once

#include <array>
#include <cstdint>

#include "command/command.h"
#include "types/layered/layered_value.h"
#include "winnow/cuckoo_filter.h"

namespace winnow {

// Its blueprint's options are BUCKETSIZE and MAXITERATIONS, which only CF.INFO reads.
class CuckooValue final : public DeletingValueOf<CuckooValue, CuckooFilter> {
 public:
  static const ValueType kType;
  static constexpr uint64_t kDefaultBucketSize = 2;
  static constexpr std::array<uint64_t, 2> kDefaultOptions{kDefaultBucketSize, 20};
  using DeletingValueOf::DeletingValueOf;

  static Result<Blueprint> plan(FilterParams params,
                                std::array<uint64_t, 2> options = kDefaultOptions);
  // From the cf-* settings.
  static FilterParams default_params(const Call& call);

  Status add(const Additions& additions, const FilterWrite& write) override;
  static void add_layout(const LayerShape& shape, Stats& stats);
  void add_stats(Stats& stats) const override { add_figures(figures(), stats); }
};

CommandGroup cuckoo_commands();
Planner cuckoo_planner();

}  // namespace winnow
