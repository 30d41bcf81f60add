#include "types/window/window_value.h"

namespace winnow {
namespace {

WindowFilter::Millis now() { return WindowFilter::Millis(unstepped_millis()); }

}  // namespace

const ValueType WindowValue::kType{.name = "window",
                                   .id = 2,
                                   .redis_name = "MBbloom--",
                                   .family = kFilterFamily,
                                   .format_version = 1,
                                   .load_header = load_header,
                                   .make_stand_in = [](MemoryBudget& budget) {
                                     return create(WindowFilter::plan({}, std::chrono::hours(1)),
                                                   unix_millis(), budget);
                                   }};

Written WindowValue::add(Call& call, const ItemBatch& batch) {
  Adds<WindowValue> adds(call, batch.items().size());
  const Written written = adds.run([&](WindowFilter& filter, auto outcomes, FilterHost& host) {
    return filter.add_pending(batch.items(), outcomes, now(), host);
  });
  if (written == Written::kYes) reply_with_outcomes(call, batch, adds.outcomes(), adds.room());
  return written;
}

size_t WindowValue::find(Items items, std::span<bool> found, FilterHost& host) const {
  return filter().contains(items, found, now(), host);
}

Census WindowValue::census() const {
  ReadingHost host(filter());
  return filter().census(now(), host);
}

void WindowValue::add_layout(const LayerShape& shape, Stats& stats) {
  stats.push_back({"slot_bits", uint64_t{shape.bits}});
}

void WindowValue::add_stats(Stats& stats) const {
  add_figures(census(), stats);
  stats.push_back({"window_seconds", std::chrono::duration<double>(filter().window()).count()});
}

bool WindowValue::is_slow_to_write(size_t items) const {
  constexpr uint64_t kMaxLoopSweeps = 128;
  return LayeredValueOf::is_slow_to_write(items) ||
         (items * filter().layer_count() > kMaxLoopSweeps &&
          filter().segments_to_sweep(items, now()) > kMaxLoopSweeps);
}

}  // namespace winnow
