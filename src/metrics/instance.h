// One value's figures, as the metrics and the status page take them from STATS.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "keyspace/entry.h"

namespace winnow {

// instance.cpp has their names in STATS, in this order.
enum class Figure : uint8_t {
  // These add up over instances.
  kMemoryBytes,
  kItems,
  kCapacity,
  kQueries,
  kFiltered,
  kFallbacks,
  kFalsePositives,
  kLockWaitSeconds,
  kPoolUsedBytes,
  kPoolBytes,
  // So do these, which are 0 or 1.
  kInstances,
  kDegraded,
  kComplete,
  kRebuilding,
  kRebuildSpoiled,

  kReservedCapacity,
  kFillRatio,
  kReservedFillRatio,
  kLayers,
  kTargetError,
  kEstimatedError,
  kMeasuredError,
  kMeasuredQueries,
  kVersion,
  kWatermark,
  kLastRebuildSeconds,
  kRebuildVersion,
  kRebuildProgress,
  kRebuildWatermark,
  kRebuildTarget,
  kRebuildSeconds,
  kRebuildIdleSeconds,
  kErrorBound,
  kSearchPathP99,
};
inline constexpr auto kAdditiveFigures = static_cast<size_t>(Figure::kReservedCapacity);
inline constexpr size_t kFigures = static_cast<size_t>(Figure::kSearchPathP99) + 1;

// The gravest comes first. config/alerts.yml has the same bounds.
enum class Concern : uint8_t {
  kDegraded,
  kRebuildSpoiled,
  kErrorTooHigh,
  kRebuildStalled,
  kOverCapacity,
  kHeightsSkewed,
  kNearCapacity,
  // No fault, but worth watching.
  kRebuilding,
  kNone,
};
inline constexpr auto kConcerns = static_cast<size_t>(Concern::kNone);

struct Instance {
  bool has(Figure figure) const { return ((present >> static_cast<size_t>(figure)) & 1U) != 0; }
  // 0 if it has none.
  double operator[](Figure figure) const { return figures[static_cast<size_t>(figure)]; }
  void set(Figure figure, double value) {
    figures[static_cast<size_t>(figure)] = value;
    present |= uint64_t{1} << static_cast<size_t>(figure);
  }
  // Of the figures that add up.
  void add(const Instance& other);

  bool has(Concern concern) const;
  Concern gravest_concern() const;

  const ValueType* type = nullptr;
  // The key as key_label() gives it.
  std::string label = {};
  std::array<double, kFigures> figures = {};
  uint64_t present = 0;
  Histogram heights = {};
  // Views of constants. Empty where it has none.
  std::string_view state = {};
  std::string_view rebuild_state = {};
};

// Valid text of bounded length, and different for every key.
std::string key_label(std::string_view key);

// Takes the figures of one value after another, without a search for each name.
class InstanceReader {
 public:
  // It has no label.
  Instance read(const Entry& entry);

 private:
  struct Place {
    std::string_view name;
    size_t figure = 0;
  };

  Stats stats_;
  // By a type's id, where each of its stats went last time.
  std::array<std::vector<Place>, 256> places_;
};

}  // namespace winnow
