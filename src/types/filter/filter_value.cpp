#include "types/filter/filter_value.h"

namespace winnow {

uint16_t FilterValue::next_serial() {
  static std::atomic<uint16_t> last = 0;
  return ++last;
}

bool FilterValue::degrade() {
  state_ = static_cast<uint8_t>(FilterState::kDegraded);
  skip_pieces();
  return true;
}

void FilterValue::add_filter_stats(const Figures& figures, Stats& stats) const {
  const uint64_t filtered = filtered_.load(std::memory_order_relaxed);
  const uint64_t fallbacks = fallbacks_.load(std::memory_order_relaxed);
  stats.insert(
      stats.end(),
      {{"state", is_degraded() ? "degraded" : "open"},
       {"capacity", figures.capacity},
       {"items", figures.items},
       {"fill_ratio", static_cast<double>(figures.items) / static_cast<double>(figures.capacity)},
       {"target_error", params().error},
       {"estimated_error", is_degraded() ? 1.0 : std::min(figures.estimated_error, 1.0)},
       {"shards", figures.shards},
       {"hash", "xxh3-128"},
       {"seed", params().seed},
       {"created_at", static_cast<uint64_t>(created_at())},
       {"layers", figures.layers},
       {"expansion", uint64_t{params().expansion}},
       {"queries", filtered + fallbacks},
       {"filtered", filtered},
       {"fallbacks", fallbacks},
       // No command rebuilds a filter or reports its false positives, so these keep their start.
       {"version", uint64_t{1}},
       {"watermark", uint64_t{0}},
       {"false_positives", uint64_t{0}},
       {"measured_error", 0.0}});
}

}  // namespace winnow
