#include "types/window/window_value.h"

#include <algorithm>
#include <cmath>
#include <string>

namespace winnow {
namespace {

constexpr char kLagChange = 7;

}  // namespace

const ValueType WindowValue::kType{
    .name = "window",
    .id = 2,
    .redis_name = "MBbloom--",
    .family = kFilterFamily,
    .format_version = 1,
    .load_header = load_header,
    .make_stand_in = [](MemoryBudget& budget) {
      return as_stand_in(
          create(WindowFilter::plan({}, std::chrono::hours(1)), unix_millis(), budget), budget);
    }};

LayeredValue::Options WindowValue::stored_options() const {
  return {filter().blueprint().options[0], static_cast<uint64_t>(clock_.lag())};
}

void WindowValue::record_lag(const FilterWrite& write) {
  // If the server started with a slow clock, its correction ends the wait for the last add's time.
  clock_.set_lag(clock_.lag() - std::max<int64_t>((filter().least_time() - now()).count(), 0));
  std::string change(1, kLagChange);
  ByteWriter(change).put(clock_.lag());
  write.record(change);
}

Status WindowValue::apply_own_change(uint8_t kind, ByteReader& in, MemoryBudget& budget) {
  if (kind != kLagChange) return LayeredValue::apply_own_change(kind, in, budget);
  const auto lag = in.get<int64_t>();
  if (!in.ok() || !in.rest().empty()) return bad_data();
  clock_.set_lag(lag);
  return {};
}

Status WindowValue::add(const Additions& additions, const FilterWrite& write) {
  WritingHost host(write, filter());
  return filter().add_pending(additions.items, additions.outcomes, now(), host);
}

size_t WindowValue::find(Company company, Items items, std::span<bool> found) const {
  ReadingHost host(company, filter());
  return filter().contains(items, found, now(), host);
}

Census WindowValue::census() const {
  ReadingHost host(filter());
  return filter().census(now(), host);
}

// Its capacities count more than one window's items.
FilterValue::Figures WindowValue::figures() const {
  const Census counted = census();
  Figures figures = figures_of(counted);
  figures.reserved_capacity = static_cast<uint64_t>(
      __uint128_t{figures.reserved_capacity} * counted.capacity / filter().capacity_of_layers());
  return figures;
}

void WindowValue::add_layout(const LayerShape& shape, Stats& stats) {
  stats.push_back({"slot_bits", uint64_t{shape.bits}});
}

void WindowValue::add_stats(Stats& stats) const {
  add_figures(figures(), stats);
  stats.push_back({"window_seconds", std::chrono::duration<double>(filter().window()).count()});
}

bool WindowValue::is_slow_to_take(size_t items) const {
  constexpr uint64_t kMaxLoopSweeps = 128;
  return LayeredValueOf::is_slow_to_take(items) ||
         (items * filter().layer_count() > kMaxLoopSweeps &&
          filter().segments_to_sweep(items, now()) > kMaxLoopSweeps);
}

WindowFilter::Millis read_window(ArgReader& args) {
  constexpr double kFarTooLong = 1e12;
  const double seconds =
      std::clamp(args.real("ERR window must be a number of seconds"), 0.0, kFarTooLong);
  return WindowFilter::Millis(std::llround(seconds * 1000));
}

}  // namespace winnow
