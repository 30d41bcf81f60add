#include <algorithm>
#include <array>
#include <string>

#include "metrics/series.h"

namespace winnow::metrics {
namespace {

// One figure, for every value of a type family.
struct Series {
  std::string_view family;
  Figure figure;
  prometheus::MetricType type;
  // What follows "winnow_" and the family.
  std::string_view name;
  const char* help;
};

using enum Figure;

constexpr auto kSeries = std::to_array<Series>({
    {"filter", kItems, kGauge, "items", "Items held."},
    {"filter", kCapacity, kGauge, "capacity", "Items that fit before it next grows."},
    {"filter", kReservedCapacity, kGauge, "reserved_capacity", "Its capacity before it grew."},
    {"filter", kFillRatio, kGauge, "fill_ratio", "The share of its present room that is taken."},
    {"filter", kReservedFillRatio, kGauge, "reserved_fill_ratio",
     "The same of its reserved capacity. Above 1 it has outgrown that."},
    {"filter", kLayers, kGauge, "layers", "1 until it grows. Each slows its queries."},
    {"filter", kMemoryBytes, kGauge, "memory_bytes", "Its memory, with that of a rebuild."},
    {"filter", kTargetError, kGauge, "target_error_ratio", "The promised error rate."},
    {"filter", kEstimatedError, kGauge, "estimated_error_ratio",
     "The rate that its model expects."},
    {"filter", kMeasuredError, kGauge, "measured_error_ratio",
     "The rate that FILTER.REPORT shows for this version."},
    {"filter", kQueries, kCounter, "queries_total", "Items asked about."},
    {"filter", kFiltered, kCounter, "filtered_total",
     "Items answered absent, which the source was spared."},
    {"filter", kFallbacks, kCounter, "fallbacks_total",
     "Items answered maybe, for which the caller goes to its source."},
    {"filter", kFalsePositives, kCounter, "false_positives_total",
     "Items answered maybe that the source lacked, as reported."},
    {"filter", kDegraded, kGauge, "degraded", "1 if it may lack an add, and so filters nothing."},
    {"filter", kComplete, kGauge, "complete", "1 if it holds all of its source."},
    {"filter", kVersion, kGauge, "version", "The version that serves."},
    {"filter", kWatermark, kGauge, "watermark", "How far that version was backfilled."},
    {"filter", kLastRebuildSeconds, kGauge, "last_rebuild_duration_seconds",
     "Time that that version took to build."},
    {"filter", kRebuilding, kGauge, "rebuilding", "1 while a next version is built."},
    {"filter", kRebuildSpoiled, kGauge, "rebuild_spoiled", "1 if the next version lacks an add."},
    {"filter", kRebuildProgress, kGauge, "rebuild_progress_ratio",
     "The backfill's watermark, as a share of the one that it must reach."},
    {"filter", kRebuildWatermark, kGauge, "rebuild_watermark", "The backfill's watermark."},
    {"filter", kRebuildSeconds, kGauge, "rebuild_duration_seconds", "Time since FILTER.BEGIN."},
    {"filter", kRebuildIdleSeconds, kGauge, "rebuild_idle_seconds",
     "Time since the last backfill."},
    {"sketch", kItems, kGauge, "items",
     "What a sketch has counted: increments, samples, or a HyperLogLog's estimate."},
    {"sketch", kErrorBound, kGauge, "error_bound",
     "How far off its counts or ranks may be now, in the same unit."},
    {"sketch", kMemoryBytes, kGauge, "memory_bytes", "Its memory."},
    {"ordered", kItems, kGauge, "items",
     "A sorted set's members, a versioned map's rows, or a trie's fields."},
    {"ordered", kMemoryBytes, kGauge, "memory_bytes", "Its memory."},
    {"ordered", kSearchPathP99, kGauge, "search_path_p99",
     "Comparisons within which 99% of a skip list's items are found."},
    {"ordered", kLockWaitSeconds, kCounter, "lock_wait_seconds_total",
     "Time that its commands have waited for locks."},
    {"ordered", kPoolUsedBytes, kGauge, "pool_used_bytes", "Memory of its nodes."},
    {"ordered", kPoolBytes, kGauge, "pool_bytes",
     "Memory of its nodes, and of the free ones in their slabs."},
});

// A filter's series outlast a rebuild that changes its type, so only its info has that label.
Labels labels_of(const Instance& instance) {
  Labels labels{{"key", instance.label}};
  if (instance.type->family != "filter" || instance.label == kRestLabel)
    labels.push_back({"type", std::string(instance.type->name)});
  return labels;
}

void add_descriptions(const Survey& survey, Families& families) {
  prometheus::MetricFamily info{
      "winnow_filter_info", "Always 1. The labels describe the filter.", kGauge, {}};
  prometheus::MetricFamily heights{"winnow_ordered_items_by_height",
                                   "Items of a skip list that are in so many levels.",
                                   kGauge,
                                   {}};
  for (const Instance& instance : survey.listed) {
    if (!instance.state.empty()) {
      add_sample(info,
                 {{"key", instance.label},
                  {"type", std::string(instance.type->name)},
                  {"state", std::string(instance.state)}},
                 1);
    }
    size_t height = 0;
    for (const uint64_t count : instance.heights.counts()) {
      add_sample(heights, labels_of(instance), static_cast<double>(count));
      heights.metric.back().label.push_back({"height", std::to_string(++height)});
    }
  }
  families.push_back(std::move(info));
  families.push_back(std::move(heights));
}

void add_counts(const Survey& survey, ValueTypes types, Families& families) {
  prometheus::MetricFamily all{"winnow_instances", "Keys that hold this type.", kGauge, {}};
  prometheus::MetricFamily summed{
      "winnow_instances_summed", "Those of them that have no series of their own.", kGauge, {}};
  for (const ValueType* type : types) {
    const auto sum = std::ranges::find(survey.rest, type, &Instance::type);
    const double unlisted = sum != survey.rest.end() ? (*sum)[kInstances] : 0;
    const auto listed =
        static_cast<double>(std::ranges::count(survey.listed, type, &Instance::type));
    const Labels labels{{"type", std::string(type->name)}};
    add_sample(all, labels, listed + unlisted);
    add_sample(summed, labels, unlisted);
  }
  families.push_back(std::move(all));
  families.push_back(std::move(summed));
}

}  // namespace

void add_instance_series(const Survey& survey, ValueTypes types, Families& families) {
  for (const Series& series : kSeries) {
    const std::string name =
        "winnow_" + std::string(series.family) + '_' + std::string(series.name);
    families.push_back({name, series.help, series.type, {}});
    for (const auto* instances : {&survey.listed, &survey.rest}) {
      for (const Instance& instance : *instances) {
        if (instance.type->family == series.family && instance.has(series.figure))
          add_sample(families.back(), labels_of(instance), instance[series.figure]);
      }
    }
  }
  add_descriptions(survey, families);
  add_counts(survey, types, families);
}

}  // namespace winnow::metrics
