#include "metrics/collector.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>
#include <limits>
#include <utility>
#include <variant>
#include <vector>

#include "base/text.h"
#include "keyspace/key_access.h"
#include "winnow/simd.h"

namespace winnow {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;
using Labels = std::vector<prometheus::ClientMetric::Label>;

constexpr MetricType kGauge = MetricType::Gauge;
constexpr MetricType kCounter = MetricType::Counter;

// One figure of STATS, for every value of a type family.
struct ValueSeries {
  std::string_view family;
  std::string_view stat;
  MetricType type;
  const char* name;
  const char* help;
};

constexpr auto kValueSeries = std::to_array<ValueSeries>({
    {"filter", "fill_ratio", kGauge, "winnow_filter_fill_ratio",
     "Items held, as a share of the filter's present capacity."},
    {"filter", "queries", kCounter, "winnow_filter_queries_total", "Items asked about."},
    {"filter", "filtered", kCounter, "winnow_filter_filtered_total",
     "Items answered absent, which the source was spared."},
    {"filter", "fallbacks", kCounter, "winnow_filter_fallbacks_total",
     "Items answered maybe, for which the caller goes to its source."},
    {"sketch", "items", kGauge, "winnow_sketch_items",
     "What a sketch has counted: increments, samples, or a HyperLogLog's estimate."},
    {"sketch", "error_bound", kGauge, "winnow_sketch_error_bound",
     "How far off its counts or ranks may be now, in the same unit."},
    {"sketch", "memory_bytes", kGauge, "winnow_sketch_memory_bytes", "Its memory."},
    {"ordered", "items", kGauge, "winnow_ordered_items",
     "A sorted set's members, a versioned map's rows, or a trie's fields."},
    {"ordered", "memory_bytes", kGauge, "winnow_ordered_memory_bytes", "Its memory."},
    {"ordered", "heights", kGauge, "winnow_ordered_items_by_height",
     "Items of a skip list that are in so many levels."},
    {"ordered", "search_path_p99", kGauge, "winnow_ordered_search_path_p99",
     "Comparisons within which 99% of a skip list's items are found."},
    {"ordered", "lock_wait_seconds", kCounter, "winnow_ordered_lock_wait_seconds_total",
     "Time that its commands have waited for locks."},
    {"ordered", "pool_used_bytes", kGauge, "winnow_ordered_pool_used_bytes",
     "Memory of its nodes."},
    {"ordered", "pool_bytes", kGauge, "winnow_ordered_pool_bytes",
     "Memory of its nodes, and of the free ones in their slabs."},
});

void add_sample(MetricFamily& family, Labels labels, double value) {
  prometheus::ClientMetric& sample = family.metric.emplace_back();
  sample.label = std::move(labels);
  (family.type == kCounter ? sample.counter.value : sample.gauge.value) = value;
}

// A value that lacks the figure has no sample.
void add_samples(MetricFamily& family, const Labels& labels, const Stats& stats,
                 std::string_view name) {
  const auto stat = std::ranges::find(stats, name, &Stat::name);
  if (stat == stats.end()) return;
  if (const auto* count = std::get_if<uint64_t>(&stat->value))
    return add_sample(family, labels, static_cast<double>(*count));
  if (const auto* real = std::get_if<double>(&stat->value))
    return add_sample(family, labels, *real);
  size_t height = 0;
  for (const uint64_t count : std::get<Histogram>(stat->value).counts()) {
    add_sample(family, labels, static_cast<double>(count));
    family.metric.back().label.push_back({"height", std::to_string(++height)});
  }
}

// Prometheus takes an empty label for none. printable() never gives this spelling.
std::string key_label(std::string_view key) { return key.empty() ? "\\empty" : printable(key); }

std::vector<MetricFamily> value_families(Keyspace& keyspace) {
  std::vector<MetricFamily> families;
  families.reserve(kValueSeries.size());
  for (const ValueSeries& series : kValueSeries) {
    families.push_back({series.name, series.help, series.type, {}});
  }
  KeyAccess(keyspace, unix_millis()).for_each_value([&](const Entry& entry) {
    const Stats stats = stats_of(entry);
    const ValueType& type = entry.value()->type();
    Labels labels{{"key", key_label(entry.key())}};
    // Outside the filters, each type counts in a unit of its own.
    if (type.family != "filter") labels.push_back({"type", std::string(type.name)});
    for (size_t i = 0; i < kValueSeries.size(); ++i) {
      if (kValueSeries[i].family != type.family) continue;
      add_samples(families[i], labels, stats, kValueSeries[i].stat);
    }
  });
  return families;
}

template <class Number>
void add_single(std::vector<MetricFamily>& families, MetricType type, const char* name,
                const char* help, Number value, Labels labels = {}) {
  families.push_back({name, help, type, {}});
  add_sample(families.back(), std::move(labels), static_cast<double>(value));
}

MetricFamily sync_family(const SyncTimes& times) {
  MetricFamily family{
      "winnow_log_fsync_seconds", "Time of each fsync of the log.", MetricType::Histogram, {}};
  auto& histogram = family.metric.emplace_back().histogram;
  for (size_t i = 0; i < times.counts.size(); ++i) {
    histogram.sample_count += times.counts[i];
    histogram.bucket.push_back(
        {histogram.sample_count, i < SyncTimes::kUpperSeconds.size()
                                     ? SyncTimes::kUpperSeconds[i]
                                     : std::numeric_limits<double>::infinity()});
  }
  histogram.sample_sum = static_cast<double>(times.total_nanos) / 1e9;
  return family;
}

void add_storage_families(const Storage& storage, std::vector<MetricFamily>& families) {
  const auto add = [&](const auto&... parts) { add_single(families, parts...); };
  const Storage::Figures figures = storage.figures();
  const Log* log = storage.log();
  families.push_back(sync_family(storage.sync_times()));
  add(kGauge, "winnow_log_size_bytes", "The log since the last snapshot.", figures.log_bytes);
  add(kGauge, "winnow_log_refusing_writes", "1 while the log cannot be written.",
      log != nullptr && log->health() != Log::Health::kSound);
  add(kCounter, "winnow_log_failures_total", "Times that the log began to refuse writes.",
      log != nullptr ? log->failures() : 0);
  add(kGauge, "winnow_snapshot_in_progress", "1 while a snapshot is written.", figures.is_saving);
  add(kCounter, "winnow_snapshots_total", "Snapshots that were published.", figures.saves);
  add(kCounter, "winnow_snapshot_failures_total", "Snapshots that failed.", figures.failed_saves);
  add(kGauge, "winnow_snapshot_last_timestamp_seconds",
      "When the snapshot on disk was taken; 0 if there is none.",
      static_cast<double>(figures.saved_at) / 1000);
  add(kGauge, "winnow_snapshot_last_size_bytes", "Size of the snapshot on disk.",
      figures.snapshot_bytes);
  add(kGauge, "winnow_snapshot_last_duration_seconds",
      "Time that this process's last snapshot took.", figures.last_save_seconds);
}

}  // namespace

std::string scrape_metrics(ServerState& server) {
  // A half-loaded filter would show as degraded.
  const bool is_loading = server.is_loading;
  auto families = is_loading ? std::vector<MetricFamily>() : value_families(server.keyspace);
  const auto add_gauge = [&](const auto&... parts) { add_single(families, kGauge, parts...); };
  add_gauge(
      "winnow_build_info", "Always 1. The labels describe the server.", 1,
      Labels{{"version", std::string(winnow_version())}, {"simd", std::string(simd_target())}});
  add_gauge("winnow_loading", "1 while the data directory is being loaded.", is_loading);
  add_gauge("winnow_keys", "Keys of every type.", server.keyspace.size());
  add_gauge("winnow_connections", "Open client connections.", server.clients.size());
  add_gauge("winnow_memory_used_bytes", "Memory of keys and values.",
            server.keyspace.budget().used());
  add_gauge("winnow_memory_limit_bytes", "The maxmemory setting; 0 is no limit.",
            server.settings.max_memory_bytes.load());
  add_gauge("winnow_blocked_connections", "Clients that wait in a blocking pop.",
            server.waiters.size());
  add_single(families, kCounter, "winnow_validations_total", "Values that were checked.",
             server.validator.checks());
  add_single(families, kCounter, "winnow_validation_failures_total",
             "Checks that found a broken invariant.", server.validator.failures());
  add_storage_families(server.storage, families);
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace winnow
