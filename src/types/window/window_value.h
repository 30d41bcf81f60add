// A Bloom filter with a WINDOW. Its time is a clock that a step of the wall clock does not move.
#pragma once

#include "types/item_batch.h"
#include "types/layered/layered_commands.h"
#include "winnow/window_filter.h"

namespace winnow {

class WindowValue final : public LayeredValueOf<WindowValue, WindowFilter> {
 public:
  static const ValueType kType;
  using LayeredValueOf::LayeredValueOf;

  // It has replied unless it gives kNoFilter.
  static Written add(Call& call, const ItemBatch& batch);
  size_t find(Items items, std::span<bool> found, FilterHost& host) const;
  Census census() const;

  static void add_layout(const LayerShape& shape, Stats& stats);
  void add_stats(Stats& stats) const override;
  bool is_slow_to_write(size_t items) const override;
};

}  // namespace winnow
