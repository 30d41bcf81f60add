#include "metrics/collector.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>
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

// One figure of STATS, for every value of a type family.
struct ValueSeries {
  std::string_view family;
  std::string_view stat;
  MetricType type;
  const char* name;
  const char* help;
};

constexpr auto kValueSeries = std::to_array<ValueSeries>({
    {"filter", "fill_ratio", MetricType::Gauge, "winnow_filter_fill_ratio",
     "Items held, as a share of the filter's present capacity."},
    {"filter", "queries", MetricType::Counter, "winnow_filter_queries_total", "Items asked about."},
    {"filter", "filtered", MetricType::Counter, "winnow_filter_filtered_total",
     "Items answered absent, which the source was spared."},
    {"filter", "fallbacks", MetricType::Counter, "winnow_filter_fallbacks_total",
     "Items answered maybe, for which the caller goes to its source."},
});

void add_sample(MetricFamily& family, Labels labels, double value) {
  prometheus::ClientMetric& sample = family.metric.emplace_back();
  sample.label = std::move(labels);
  (family.type == MetricType::Counter ? sample.counter.value : sample.gauge.value) = value;
}

double number_named(const Stats& stats, std::string_view name) {
  const auto& figure = std::ranges::find(stats, name, &Stat::name)->value;
  const auto* count = std::get_if<uint64_t>(&figure);
  return count != nullptr ? static_cast<double>(*count) : std::get<double>(figure);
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
    const Labels labels{{"key", key_label(entry.key())}};
    for (size_t i = 0; i < kValueSeries.size(); ++i) {
      if (kValueSeries[i].family != entry.value()->type().family) continue;
      add_sample(families[i], labels, number_named(stats, kValueSeries[i].stat));
    }
  });
  return families;
}

}  // namespace

std::string scrape_metrics(ServerState& server) {
  std::vector<MetricFamily> families = value_families(server.keyspace);
  const auto add_gauge = [&](const char* name, const char* help, uint64_t value,
                             Labels labels = {}) {
    families.push_back({name, help, MetricType::Gauge, {}});
    add_sample(families.back(), std::move(labels), static_cast<double>(value));
  };
  add_gauge("winnow_build_info", "Always 1. The labels describe the server.", 1,
            {{"version", std::string(winnow_version())}, {"simd", std::string(simd_target())}});
  add_gauge("winnow_keys", "Keys of every type.", server.keyspace.size());
  add_gauge("winnow_connections", "Open client connections.", server.clients.size());
  add_gauge("winnow_memory_used_bytes", "Memory of keys and values.",
            server.keyspace.budget().used());
  add_gauge("winnow_memory_limit_bytes", "The maxmemory setting; 0 is no limit.",
            server.settings.max_memory_bytes);
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace winnow
