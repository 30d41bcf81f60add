#include "types/filter/filter_value.h"

#include <array>

namespace winnow {
namespace {

constexpr auto kStateNames = std::to_array<std::string_view>({"open", "degraded", "complete"});

double share(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

double seconds_since(UnixMillis start) {
  return static_cast<double>(std::max<UnixMillis>(unix_millis() - start, 0)) / 1e3;
}

std::string_view state_of(const Rebuild& rebuild) {
  if (rebuild.has(Rebuild::kHasFailed)) return "failed";
  return rebuild.has(Rebuild::kIsDegraded) ? "degraded" : "running";
}

void add_rebuild_stats(const Rebuild& rebuild, uint64_t version, Stats& stats) {
  const FilterValue& next = *rebuild.next;
  const FilterValue::Figures figures = next.figures();
  const uint64_t watermark = rebuild.watermark;
  stats.insert(stats.end(), {{"rebuild_state", state_of(rebuild)},
                             {"rebuild_version", version},
                             {"rebuild_type", next.type().name},
                             {"rebuild_capacity", figures.capacity},
                             {"rebuild_items", figures.items},
                             {"rebuild_watermark", watermark},
                             {"rebuild_target", rebuild.target_watermark},
                             {"rebuild_progress", watermark >= rebuild.target_watermark
                                                      ? 1.0
                                                      : share(watermark, rebuild.target_watermark)},
                             {"rebuild_started_at", static_cast<uint64_t>(next.created_at())},
                             {"rebuild_seconds", seconds_since(next.created_at())},
                             {"rebuild_idle_seconds", seconds_since(rebuild.active_at)}});
}

}  // namespace

uint16_t FilterValue::next_serial() {
  static std::atomic<uint16_t> last = 0;
  return ++last;
}

uint64_t FilterValue::count(Company company, std::string_view item) const {
  bool found = false;
  return find(company, {&item, 1}, {&found, 1});
}

void FilterValue::remove(Items /*items*/, std::span<bool> removed, const FilterWrite& /*write*/) {
  std::ranges::fill(removed, false);
}

size_t FilterValue::memory_bytes() const {
  if (life() == nullptr) return own_bytes();
  return own_bytes() + heap_size(sizeof(Life)) +
         (rebuild() != nullptr ? rebuild()->next->own_bytes() : 0);
}

bool FilterValue::is_slow_to_write(size_t items) const {
  return is_slow_to_take(items) ||
         (rebuild() != nullptr && rebuild()->next->is_slow_to_take(items));
}

void FilterValue::warm_up() const {
  warm_up_layers();
  if (rebuild() != nullptr) rebuild()->next->warm_up_layers();
}

void FilterValue::add_filter_stats(const Figures& figures, Stats& stats) const {
  const uint64_t filtered = filtered_.load(std::memory_order_relaxed);
  const uint64_t fallbacks = fallbacks_.load(std::memory_order_relaxed);
  stats.insert(stats.end(),
               {{"state", kStateNames[static_cast<size_t>(state())]},
                {"capacity", figures.capacity},
                {"reserved_capacity", figures.reserved_capacity},
                {"items", figures.items},
                {"fill_ratio",
                 share(figures.occupancy, figures.occupancy + figures.capacity - figures.items)},
                {"reserved_fill_ratio", share(figures.occupancy, figures.reserved_capacity)},
                {"target_error", params().error},
                {"estimated_error", is_degraded() ? 1.0 : std::min(figures.estimated_error, 1.0)},
                {"shards", figures.shards},
                {"hash", hash_algorithm().name},
                {"seed", params().seed},
                {"created_at", static_cast<uint64_t>(created_at())},
                {"layers", figures.layers},
                {"expansion", uint64_t{params().expansion}},
                {"queries", filtered + fallbacks},
                {"filtered", filtered},
                {"fallbacks", fallbacks}});
  add_life_stats(stats);
}

void FilterValue::add_life_stats(Stats& stats) const {
  static const Life kUnlived;
  const Life& lived = life() != nullptr ? *life() : kUnlived;
  const uint64_t false_positives = lived.false_positives;
  const uint64_t wrong = false_positives - lived.unmeasured_false_positives;
  const uint64_t absent = wrong + filtered_ - lived.unmeasured_filtered;
  stats.insert(stats.end(),
               {{"false_positives", false_positives},
                {"measured_error", share(wrong, absent)},
                {"measured_queries", absent},
                {"version", lived.version},
                {"watermark", lived.watermark},
                {"last_rebuild_seconds", static_cast<double>(lived.last_rebuild_millis) / 1e3}});
  if (lived.rebuild) add_rebuild_stats(*lived.rebuild, lived.newest_version, stats);
}

}  // namespace winnow
