// A range filter as a key's value.
#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>

#include "types/layered/layered_value.h"
#include "winnow/range_filter.h"

namespace winnow {

class RangeValue final : public LayeredValueOf<RangeValue, RangeFilter> {
 public:
  static const ValueType kType;
  static constexpr RangeReach kDefaultReach{.max_range = 1024};
  using LayeredValueOf::LayeredValueOf;

  // In a filter of integers, any other item is found, and is refused with all beside it.
  size_t find(Company company, Items items, std::span<bool> found) const override;
  Status add(const Additions& additions, const FilterWrite& write) override;

  static void add_layout(const LayerShape& shape, Stats& stats);
  void add_stats(Stats& stats) const override;

 private:
  bool is_slow_to_take(size_t items) const override;
};

using IntegerList = boost::container::small_vector<int64_t, 1024>;
// Appends one for each item, and gives whether all are integers.
bool read_integers(Items items, IntegerList& integers);

// Gives whether it has read MAXRANGE or PREFIXLEN.
bool take_reach(ArgReader& args, RangeReach& reach);

}  // namespace winnow
