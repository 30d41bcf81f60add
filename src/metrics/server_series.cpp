#include <limits>
#include <string>

#include "base/resources.h"
#include "metrics/series.h"
#include "winnow/simd.h"

namespace winnow::metrics {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

template <class Number>
void add_single(Families& families, MetricType type, const char* name, const char* help,
                Number value, Labels labels = {}) {
  families.push_back({name, help, type, {}});
  add_sample(families.back(), std::move(labels), static_cast<double>(value));
}

// upper_seconds(i) bounds each bucket but the last.
template <class Counts, class UpperSeconds>
void add_histogram(MetricFamily& family, Labels labels, const Counts& counts,
                   UpperSeconds upper_seconds, uint64_t total_nanos) {
  prometheus::ClientMetric& sample = family.metric.emplace_back();
  sample.label = std::move(labels);
  for (size_t i = 0; i < counts.size(); ++i) {
    sample.histogram.sample_count += counts[i];
    sample.histogram.bucket.push_back(
        {sample.histogram.sample_count,
         i + 1 < counts.size() ? upper_seconds(i) : std::numeric_limits<double>::infinity()});
  }
  sample.histogram.sample_sum = static_cast<double>(total_nanos) / 1e9;
}

MetricFamily sync_family(const SyncTimes& times) {
  MetricFamily family{
      "winnow_log_fsync_seconds", "Time of each fsync of the log.", MetricType::Histogram, {}};
  add_histogram(
      family, {}, times.counts, [](size_t i) { return SyncTimes::kUpperSeconds[i]; },
      static_cast<uint64_t>(times.total_nanos));
  return family;
}

void add_storage_families(const Storage& storage, Families& families) {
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

void add_replication_families(replication::Replication& replication, Families& families) {
  const auto add = [&](const auto&... parts) { add_single(families, parts...); };
  const auto figures = replication.figures();
  const replication::Node::Counters& counters = replication.node().counters;
  add(kGauge, "winnow_replication_is_replica", "1 on a replica, 0 on a primary.",
      !figures.primary.empty());
  add(kGauge, "winnow_replication_link_up", "1 on a replica that is in sync with its primary.",
      figures.is_up);
  add(kGauge, "winnow_replication_serves_reads",
      "1 while the server is sure to have every acknowledged write.", figures.serves_reads);
  add(kGauge, "winnow_replication_serves_writes", "1 on a primary that has the replicas it needs.",
      figures.serves_writes);
  add(kGauge, "winnow_replication_position_bytes", "The position in the group's log.",
      figures.position);
  add(kCounter, "winnow_replication_full_syncs_total", "Links that it began with a snapshot.",
      counters.full_syncs.load());
  add(kCounter, "winnow_replication_resumptions_total",
      "Links that it began from a replica's position.", counters.resumptions.load());
  add(kCounter, "winnow_replication_promotions_total", "Times that it took over as primary.",
      counters.promotions.load());
  add(kCounter, "winnow_replication_degradations_total",
      "Times that it degraded its filters, since a failover may have lost writes.",
      counters.degradations.load());
  MetricFamily in_sync{"winnow_replica_in_sync", "1 for each replica that is in sync.", kGauge, {}};
  MetricFamily lag{
      "winnow_replica_lag_bytes", "The log that a linked replica has yet to confirm.", kGauge, {}};
  for (const auto& replica : figures.replicas) {
    const Labels labels{{"replica", replica.address}};
    add_sample(in_sync, labels, replica.is_in_sync ? 1 : 0);
    if (replica.is_connected) add_sample(lag, labels, static_cast<double>(replica.lag_bytes));
  }
  for (MetricFamily* family : {&in_sync, &lag}) families.push_back(std::move(*family));
}

void add_cluster_families(cluster::Cluster& cluster, Families& families) {
  const auto add = [&](const auto&... parts) { add_single(families, parts...); };
  const auto figures = cluster.figures();
  const cluster::Member::Figures& own = cluster.member().figures;
  add(kGauge, "winnow_cluster_map_version", "The version of its slot map; 0 if it has none.",
      figures.map_version);
  add(kGauge, "winnow_cluster_etcd_up", "1 while it watches the map in etcd.",
      own.reaches_store.load());
  add(kGauge, "winnow_cluster_served_slots", "Slots that its shard serves.", figures.served_slots);
  add(kGauge, "winnow_cluster_frozen_slots", "Slots that wait for their move to end.",
      figures.frozen_slots);
  add(kGauge, "winnow_cluster_missing_slots",
      "Slots that the map has here, and whose keys are not.", figures.missing_slots);
  add(kCounter, "winnow_cluster_moves_total", "Moves from this server that were completed.",
      own.moves.load());
  add(kCounter, "winnow_cluster_failed_moves_total", "Moves from this server that failed.",
      own.failed_moves.load());
  add(kGauge, "winnow_cluster_longest_pause_seconds",
      "The longest that a move has stopped a slot here.",
      static_cast<double>(own.longest_pause_nanos) / 1e9);
}

void add_command_families(const ServerState& server, Families& families) {
  MetricFamily calls{"winnow_commands_total", "Commands that have run.", kCounter, {}};
  MetricFamily times{"winnow_command_duration_seconds",
                     "Time that a command runs, without the network and the wait for the disk.",
                     MetricType::Histogram,
                     {}};
  const auto upper_seconds = [](size_t i) {
    return static_cast<double>(CommandCounters::upper_nanos(i)) / 1e9;
  };
  const auto totals = server.counters.lifetime_totals();
  for (const CommandRow& row : server.commands.rows()) {
    const CommandCounters::Total& total = totals[row.id];
    if (total.calls == 0) continue;
    const Labels labels{{"command", std::string(row.name)}};
    add_sample(calls, labels, static_cast<double>(total.calls));
    add_histogram(times, labels, total.by_time, upper_seconds, total.nanos);
  }
  MetricFamily errors{"winnow_errors_total", "Error replies, by their first word.", kCounter, {}};
  for (size_t i = 0; i < resp::ErrorCounts::kCodes.size(); ++i) {
    add_sample(errors, {{"code", std::string(resp::ErrorCounts::kCodes[i])}},
               static_cast<double>(server.errors[i]));
  }
  for (MetricFamily* family : {&calls, &times, &errors}) families.push_back(std::move(*family));
}

}  // namespace

void add_server_series(ServerState& server, Families& families) {
  const auto add_gauge = [&](const auto&... parts) { add_single(families, kGauge, parts...); };
  const auto add_counter = [&](const auto&... parts) { add_single(families, kCounter, parts...); };
  add_gauge(
      "winnow_build_info", "Always 1. The labels describe the server.", 1,
      Labels{{"version", std::string(winnow_version())}, {"simd", std::string(simd_target())}});
  add_gauge("winnow_start_time_seconds", "When the server started.",
            static_cast<double>(server.started_at) / 1000);
  add_gauge("winnow_loading", "1 while the data directory is being loaded.",
            server.is_loading.load());
  add_gauge("winnow_keys", "Keys of every type.", server.keyspace.size());
  add_gauge("winnow_connections", "Open client connections.", server.clients.size());
  add_gauge("winnow_blocked_connections", "Clients that wait in a blocking pop.",
            server.waiters.size());
  add_counter("winnow_connections_accepted_total", "Connections that were accepted.",
              server.clients.accepted_total.load());
  add_counter("winnow_connections_rejected_total", "Connections beyond maxclients.",
              server.clients.rejected_total.load());
  add_gauge("winnow_memory_used_bytes", "Memory of keys and values.",
            server.keyspace.budget().used());
  add_gauge("winnow_memory_limit_bytes", "The maxmemory setting; 0 is no limit.",
            server.settings.max_memory_bytes.load());
  add_gauge("winnow_memory_clients_bytes", "Memory of the clients' buffers.",
            server.client_memory.used());
  add_gauge("winnow_memory_resident_bytes", "Resident memory of the process.", resident_bytes());
  add_counter("winnow_validations_total", "Values that were checked.", server.validator.checks());
  add_counter("winnow_validation_failures_total", "Checks that found a broken invariant.",
              server.validator.failures());
  add_command_families(server, families);
  add_storage_families(server.storage, families);
  add_replication_families(server.replication, families);
  if (server.settings.is_in_cluster()) add_cluster_families(server.cluster, families);
}

}  // namespace winnow::metrics
