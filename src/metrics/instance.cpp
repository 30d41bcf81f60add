#include "metrics/instance.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <variant>

#include "base/text.h"
#include "winnow/hash.h"

namespace winnow {
namespace {

// The empty ones follow from other stats.
constexpr auto kStatNames = std::to_array<std::string_view>({"memory_bytes",
                                                             "items",
                                                             "capacity",
                                                             "queries",
                                                             "filtered",
                                                             "fallbacks",
                                                             "false_positives",
                                                             "lock_wait_seconds",
                                                             "pool_used_bytes",
                                                             "pool_bytes",
                                                             "",
                                                             "",
                                                             "",
                                                             "",
                                                             "",
                                                             "reserved_capacity",
                                                             "fill_ratio",
                                                             "reserved_fill_ratio",
                                                             "layers",
                                                             "target_error",
                                                             "estimated_error",
                                                             "measured_error",
                                                             "measured_queries",
                                                             "version",
                                                             "watermark",
                                                             "last_rebuild_seconds",
                                                             "rebuild_version",
                                                             "rebuild_progress",
                                                             "rebuild_watermark",
                                                             "rebuild_target",
                                                             "rebuild_seconds",
                                                             "rebuild_idle_seconds",
                                                             "error_bound",
                                                             "search_path_p99"});
static_assert(kStatNames.size() == kFigures);

constexpr double kNearCapacity = 0.9;
constexpr double kStalledSeconds = 600;

// A measurement counts once chance does not explain it: four standard deviations, and a few more
// for small counts.
bool is_error_too_high(const Instance& filter) {
  const double promised = filter[Figure::kTargetError] * filter[Figure::kMeasuredQueries];
  const double reported = filter[Figure::kMeasuredError] * filter[Figure::kMeasuredQueries];
  return filter[Figure::kEstimatedError] > filter[Figure::kTargetError] ||
         reported > promised + (4 * std::sqrt(promised)) + 4;
}

// One item in 32 should rise. The lists of a smaller set's shards may be single nodes.
bool is_skewed(const Histogram& heights) {
  constexpr uint64_t kMinItems = 100'000;
  const uint64_t items = std::reduce(heights.all.begin(), heights.all.end());
  const uint64_t risen = items - heights.all[0];
  return items >= kMinItems && (96 * risen < items || 32 * risen > 3 * items);
}

void derive_flags(Instance& instance) {
  instance.set(Figure::kInstances, 1);
  if (instance.state.empty()) return;
  const auto flag = [&](Figure figure, bool is_set) { instance.set(figure, is_set ? 1 : 0); };
  flag(Figure::kDegraded, instance.state == "degraded");
  flag(Figure::kComplete, instance.state == "complete");
  flag(Figure::kRebuilding, !instance.rebuild_state.empty());
  flag(Figure::kRebuildSpoiled,
       !instance.rebuild_state.empty() && instance.rebuild_state != "running");
}

}  // namespace

void Instance::add(const Instance& other) {
  for (size_t i = 0; i < kAdditiveFigures; ++i) figures[i] += other.figures[i];
  present |= other.present & ((uint64_t{1} << kAdditiveFigures) - 1);
}

bool Instance::has(Concern concern) const {
  const Instance& self = *this;
  // A degraded filter's size and error matter no more.
  const bool answers = has(Figure::kReservedCapacity) && self[Figure::kDegraded] == 0;
  const auto fills = [&](double share) {
    return answers && self[Figure::kReservedFillRatio] >= share;
  };
  switch (concern) {
    case Concern::kDegraded:
      return self[Figure::kDegraded] != 0;
    case Concern::kRebuildSpoiled:
      return self[Figure::kRebuildSpoiled] != 0;
    case Concern::kErrorTooHigh:
      return answers && is_error_too_high(self);
    case Concern::kRebuildStalled:
      return self[Figure::kRebuildIdleSeconds] > kStalledSeconds;
    case Concern::kOverCapacity:
      return fills(1);
    case Concern::kHeightsSkewed:
      return heights.size != 0 && is_skewed(heights);
    case Concern::kNearCapacity:
      return fills(kNearCapacity) && !fills(1);
    case Concern::kRebuilding:
      return self[Figure::kRebuilding] != 0;
    case Concern::kNone:
      break;
  }
  return true;
}

Concern Instance::gravest_concern() const {
  uint8_t concern = 0;
  while (!has(static_cast<Concern>(concern))) ++concern;
  return static_cast<Concern>(concern);
}

// printable() doubles a key's backslashes, so it never gives these spellings. Prometheus would take
// an empty label for none.
std::string key_label(std::string_view key) {
  constexpr size_t kMaxShownBytes = 200;
  if (key.empty()) return "\\empty";
  if (key.size() <= kMaxShownBytes) return printable(key);
  const Hash128 hash = hash_item(key, kDefaultSeed);
  return fmt::format("{}\\...{:016x}{:016x}", printable(key.substr(0, kMaxShownBytes)), hash.high,
                     hash.low);
}

Instance InstanceReader::read(const Entry& entry) {
  Instance instance{.type = &entry.value()->type()};
  read_stats(entry, stats_);
  std::vector<Place>& places = places_[instance.type->id];
  places.resize(std::max(places.size(), stats_.size()));
  for (size_t i = 0; i < stats_.size(); ++i) {
    const auto& [name, value] = stats_[i];
    Place& place = places[i];
    if (place.name.data() != name.data())
      place = {name, static_cast<size_t>(std::ranges::find(kStatNames, name) - kStatNames.begin())};
    if (place.figure != kFigures) {
      const auto* count = std::get_if<uint64_t>(&value);
      instance.set(static_cast<Figure>(place.figure),
                   count != nullptr ? static_cast<double>(*count) : std::get<double>(value));
    } else if (name == "state" || name == "rebuild_state") {
      (name == "state" ? instance.state : instance.rebuild_state) =
          std::get<std::string_view>(value);
    } else if (name == "heights") {
      instance.heights = std::get<Histogram>(value);
    }
  }
  derive_flags(instance);
  return instance;
}

}  // namespace winnow
