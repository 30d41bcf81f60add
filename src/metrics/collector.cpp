#include "metrics/collector.h"

#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>
#include <set>
#include <sstream>
#include <thread>
#include <utility>

#include "metrics/series.h"

namespace winnow {

// A sum's members change. Prometheus would take its fall for a restart, and a new member's past for
// a burst. So it is exported as the growth that is certain, which errs low in such an interval.
void Collector::steady_summed_counters(Survey& survey) {
  constexpr std::array kCounters{Figure::kQueries, Figure::kFiltered, Figure::kFallbacks,
                                 Figure::kFalsePositives, Figure::kLockWaitSeconds};
  const Survey last = std::exchange(last_survey_, survey);
  std::set<std::string_view> listed;
  for (const Instance& instance : survey.listed) listed.insert(instance.label);
  std::map<uint8_t, Instance> counted_before;
  for (const Instance& sum : last.rest) counted_before[sum.type->id].add(sum);
  for (const Instance& instance : last.listed) {
    if (!listed.contains(instance.label)) counted_before[instance.type->id].add(instance);
  }
  for (Instance& sum : survey.rest) {
    Instance& exported = exported_sums_[sum.type->id];
    for (const Figure figure : kCounters) {
      const double growth = sum[figure] - counted_before[sum.type->id][figure];
      if (sum.has(figure)) sum.set(figure, exported[figure] + std::max(growth, 0.0));
    }
    exported = sum;
  }
}

std::string Collector::scrape() {
  metrics::Families families;
  // A half-loaded filter would show as degraded.
  if (!server_.is_loading) {
    Survey survey = take_survey(server_.keyspace, server_.settings.metrics_max_instances);
    steady_summed_counters(survey);
    metrics::add_instance_series(survey, server_.types, families);
  }
  metrics::add_server_series(server_, families);
  std::ostringstream text;
  for (prometheus::MetricFamily& family : families) {
    if (family.metric.empty()) continue;
    prometheus::TextSerializer().Serialize(text, {std::move(family)});
    // As between the steps of the survey.
    std::this_thread::yield();
  }
  return std::move(text).str();
}

}  // namespace winnow
