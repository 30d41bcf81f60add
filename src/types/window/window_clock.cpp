#include "types/window/window_clock.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "types/window/window_value.h"

namespace winnow {
namespace {

constexpr int64_t kLeastStepMillis = 50;
constexpr int64_t kForwardDelayNanos = 3000 * kNanosPerMilli;
// About 140 years. A stored lag may come from a client.
constexpr int64_t kMaxLagMillis = int64_t{1} << 42U;

int64_t wall_lead_millis() { return (unix_nanos() - steady_nanos()) / kNanosPerMilli; }

// Their sum is the wall clock's lead over the steady one, as of the last step that was noticed.
struct SharedTime {
  std::atomic<int64_t> lead_millis = wall_lead_millis();
  std::atomic<int64_t> lag_millis = 0;
};

SharedTime& shared_time() {
  static SharedTime time;
  return time;
}

// Empty if a pause of this thread between the readings could look like a step.
std::optional<int64_t> unnoticed_step_millis() {
  const int64_t before = steady_nanos();
  const int64_t step = wall_lead_millis() - shared_time().lead_millis - shared_time().lag_millis;
  if (steady_nanos() - before > kNanosPerMilli) return std::nullopt;
  return std::abs(step) < kLeastStepMillis ? 0 : step;
}

WindowValue* as_window(FilterValue* filter) {
  return filter != nullptr && &filter->type() == &WindowValue::kType
             ? static_cast<WindowValue*>(filter)
             : nullptr;
}

// visit(window, is_next_version)
template <class Visit>
void for_each_window(const Entry* entry, Visit visit) {
  FilterValue* filter = as_filter(entry);
  if (WindowValue* window = as_window(filter)) visit(*window, false);
  if (filter == nullptr || filter->rebuild() == nullptr) return;
  if (WindowValue* window = as_window(&*filter->rebuild()->next)) visit(*window, true);
}

}  // namespace

UnixMillis WindowClock::now() const {
  return (steady_nanos() / kNanosPerMilli) + shared_time().lead_millis + offset_millis_;
}

int64_t WindowClock::lag() const { return shared_time().lag_millis - offset_millis_; }

void WindowClock::set_lag(int64_t millis) {
  offset_millis_ = shared_time().lag_millis - std::clamp(millis, -kMaxLagMillis, kMaxLagMillis);
}

// When the clocks of a whole group step, a replica gets two corrections that cancel: its own step
// and its primary's lags. The one that moves its time forward waits, so that it forgets nothing
// between.
bool ClockWatch::tick(bool is_replica, bool may_write) {
  SharedTime& shared = shared_time();
  const std::optional<int64_t> step = unnoticed_step_millis();
  if (!step) return false;
  const bool is_forward = is_replica ? *step > 0 : unrecorded_millis_ < 0;
  if (!is_forward) calm_nanos_ = steady_nanos();
  const bool waits = is_forward && steady_nanos() - calm_nanos_ < kForwardDelayNanos;
  if (is_replica && waits) return false;
  if (*step != 0) spdlog::info("The system clock has stepped by {} ms", *step);
  if (is_replica) {
    shared.lag_millis -= unrecorded_millis_;
    shared.lead_millis += *step + std::exchange(unrecorded_millis_, 0);
    return false;
  }
  shared.lag_millis += *step;
  unrecorded_millis_ += *step;
  if (!may_write || (unrecorded_millis_ < 0 && (waits || *step != 0))) return false;
  return std::exchange(unrecorded_millis_, 0) != 0;
}

void record_window_lags(Keyspace& keyspace) {
  KeyAccess keys(keyspace, kBeforeAllDeadlines);
  std::vector<std::string> names;
  keys.for_each_value([&](const Entry& entry) {
    for_each_window(&entry, [&](WindowValue&, bool) { names.emplace_back(entry.key()); });
  });
  for (const std::string& name : names) {
    const Key key = keys.key(name);
    keys.lock(key, LockMode::kExclusive);
    if (keyspace.journal().is_mirroring()) return;
    const Entry* entry = keyspace.slots().shows(name) ? keys.find(key) : nullptr;
    for_each_window(entry, [&](WindowValue& window, bool is_next) {
      window.record_lag({keys, key, entry->value()->type(), is_next});
    });
    keys.unlock();
  }
}

}  // namespace winnow
