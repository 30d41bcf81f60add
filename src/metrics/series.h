// The series of a scrape, before they are text.
#pragma once

#include <prometheus/metric_family.h>

#include <utility>
#include <vector>

#include "command/server_state.h"
#include "metrics/survey.h"

namespace winnow::metrics {

using Families = std::vector<prometheus::MetricFamily>;
using Labels = std::vector<prometheus::ClientMetric::Label>;

inline constexpr auto kGauge = prometheus::MetricType::Gauge;
inline constexpr auto kCounter = prometheus::MetricType::Counter;

inline void add_sample(prometheus::MetricFamily& family, Labels labels, double value) {
  prometheus::ClientMetric& sample = family.metric.emplace_back();
  sample.label = std::move(labels);
  (family.type == kCounter ? sample.counter.value : sample.gauge.value) = value;
}

void add_instance_series(const Survey& survey, ValueTypes types, Families& families);
void add_server_series(ServerState& server, Families& families);

}  // namespace winnow::metrics
