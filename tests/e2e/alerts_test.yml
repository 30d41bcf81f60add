# For promtool test rules. A check with no exp_alerts expects none.
rule_files:
  - ../../config/alerts.yml

tests:
  - name: A filter fills up, and a degraded one has only that alert
    interval: 1m
    input_series:
      - series: 'winnow_filter_reserved_fill_ratio{key="f"}'
        values: '0.89x9 0.95x19 1.2x9 0.5x9'
      - series: 'winnow_filter_degraded{key="f"}'
        values: '0x49'
      - series: 'winnow_filter_reserved_fill_ratio{key="lost"}'
        values: '50x49'
      - series: 'winnow_filter_degraded{key="lost"}'
        values: '1x49'
    alert_rule_test:
      - eval_time: 20m
        alertname: WinnowFilterNearCapacity
      - eval_time: 26m
        alertname: WinnowFilterNearCapacity
        exp_alerts:
          - exp_labels: {severity: warning, key: f}
            exp_annotations:
              summary: Filter f is at 95% of its capacity.
              runbook_url: docs/runbooks.md#filter-near-capacity
      - eval_time: 26m
        alertname: WinnowFilterOverCapacity
      - eval_time: 31m
        alertname: WinnowFilterNearCapacity
      - eval_time: 31m
        alertname: WinnowFilterOverCapacity
        exp_alerts:
          - exp_labels: {severity: warning, key: f}
            exp_annotations:
              summary: Filter f is at 120% of its capacity.
              runbook_url: docs/runbooks.md#filter-over-capacity
      - eval_time: 41m
        alertname: WinnowFilterOverCapacity
      - eval_time: 2m
        alertname: WinnowFilterDegraded
        exp_alerts:
          - exp_labels: {severity: critical, key: lost}
            exp_annotations:
              summary: Filter lost is degraded, so all of its queries reach the source.
              runbook_url: docs/runbooks.md#filter-degraded

  - name: Only an error that neither chance nor degradation explains
    interval: 1m
    input_series:
      - series: 'winnow_filter_false_positives_total{key="high"}'
        values: '0+30x30'
      - series: 'winnow_filter_filtered_total{key="high"}'
        values: '0+970x30'
      - series: 'winnow_filter_estimated_error_ratio{key="high"}'
        values: '0.005x30'
      - series: 'winnow_filter_target_error_ratio{key="high"}'
        values: '0.01x30'
      - series: 'winnow_filter_degraded{key="high"}'
        values: '0x30'
      - series: 'winnow_filter_false_positives_total{key="sound"}'
        values: '0+10x30'
      - series: 'winnow_filter_filtered_total{key="sound"}'
        values: '0+990x30'
      - series: 'winnow_filter_estimated_error_ratio{key="sound"}'
        values: '0.005x30'
      - series: 'winnow_filter_target_error_ratio{key="sound"}'
        values: '0.01x30'
      - series: 'winnow_filter_degraded{key="sound"}'
        values: '0x30'
      - series: 'winnow_filter_false_positives_total{key="unlucky"}'
        values: '0x20 1x9'
      - series: 'winnow_filter_filtered_total{key="unlucky"}'
        values: '0+1x30'
      - series: 'winnow_filter_estimated_error_ratio{key="unlucky"}'
        values: '0.005x30'
      - series: 'winnow_filter_target_error_ratio{key="unlucky"}'
        values: '0.01x30'
      - series: 'winnow_filter_degraded{key="unlucky"}'
        values: '0x30'
      - series: 'winnow_filter_false_positives_total{key="model"}'
        values: '0x30'
      - series: 'winnow_filter_filtered_total{key="model"}'
        values: '0x30'
      - series: 'winnow_filter_estimated_error_ratio{key="model"}'
        values: '0.02x30'
      - series: 'winnow_filter_target_error_ratio{key="model"}'
        values: '0.01x30'
      - series: 'winnow_filter_degraded{key="model"}'
        values: '0x30'
      - series: 'winnow_filter_false_positives_total{key="rebuilt"}'
        values: '0+900x20 18000x9'
      - series: 'winnow_filter_filtered_total{key="rebuilt"}'
        values: '0x20 0+900x9'
      - series: 'winnow_filter_estimated_error_ratio{key="rebuilt"}'
        values: '1x20 0.005x9'
      - series: 'winnow_filter_target_error_ratio{key="rebuilt"}'
        values: '0.01x30'
      - series: 'winnow_filter_degraded{key="rebuilt"}'
        values: '1x20 0x9'
    alert_rule_test:
      - eval_time: 29m
        alertname: WinnowFilterErrorAbovePromise
        exp_alerts:
          - exp_labels: {severity: warning, key: high}
            exp_annotations:
              summary: Filter high passes 3% of the absent items.
              runbook_url: docs/runbooks.md#filter-error-above-promise
          - exp_labels: {severity: warning, key: model}
            exp_annotations:
              summary: Filter model passes 2% of the absent items.
              runbook_url: docs/runbooks.md#filter-error-above-promise

  - name: Rebuilds
    interval: 1m
    input_series:
      - series: 'winnow_filter_rebuild_idle_seconds{key="f"}'
        values: '0+60x12'
      - series: 'winnow_filter_rebuild_spoiled{key="f"}'
        values: '0x5 1x6'
    alert_rule_test:
      - eval_time: 10m
        alertname: WinnowRebuildStalled
      - eval_time: 11m
        alertname: WinnowRebuildStalled
        exp_alerts:
          - exp_labels: {severity: warning, key: f}
            exp_annotations:
              summary: The rebuild of f has had no backfill for 11m 0s.
              runbook_url: docs/runbooks.md#rebuild-stalled
      - eval_time: 5m
        alertname: WinnowRebuildSpoiled
      - eval_time: 6m
        alertname: WinnowRebuildSpoiled
        exp_alerts:
          - exp_labels: {severity: warning, key: f}
            exp_annotations:
              summary: The next version of f lacks an add.
              runbook_url: docs/runbooks.md#rebuild-spoiled

  - name: Skip lists
    interval: 1m
    input_series:
      - series: 'winnow_ordered_items_by_height{key="sound",height="1"}'
        values: '969000x20'
      - series: 'winnow_ordered_items_by_height{key="sound",height="2"}'
        values: '31000x20'
      - series: 'winnow_ordered_items_by_height{key="flat",height="1"}'
        values: '995000x20'
      - series: 'winnow_ordered_items_by_height{key="flat",height="2"}'
        values: '5000x20'
      - series: 'winnow_ordered_items_by_height{key="tall",height="1"}'
        values: '800000x20'
      - series: 'winnow_ordered_items_by_height{key="tall",height="2"}'
        values: '200000x20'
      - series: 'winnow_ordered_items_by_height{key="small",height="1"}'
        values: '900x20'
      - series: 'winnow_ordered_items_by_height{key="small",height="2"}'
        values: '0x20'
    alert_rule_test:
      - eval_time: 16m
        alertname: WinnowSkipListHeightsSkewed
        exp_alerts:
          - exp_labels: {severity: warning, key: flat}
            exp_annotations:
              summary: In flat, 0.5% of the items rise, and not 3.1%.
              runbook_url: docs/runbooks.md#skip-list-heights-skewed
          - exp_labels: {severity: warning, key: tall}
            exp_annotations:
              summary: In tall, 20% of the items rise, and not 3.1%.
              runbook_url: docs/runbooks.md#skip-list-heights-skewed

  - name: Servers
    interval: 1m
    input_series:
      - series: 'winnow_log_refusing_writes{instance="a"}'
        values: '0 0 1x7'
      - series: 'winnow_log_failures_total{instance="b"}'
        values: '0 0 1x7'
      - series: 'winnow_snapshot_failures_total{instance="c"}'
        values: '0 0 1x7'
      - series: 'winnow_snapshot_failures_total{instance="d"}'
        values: '3x9'
      - series: 'winnow_memory_used_bytes{instance="a"}'
        values: '95x9'
      - series: 'winnow_memory_limit_bytes{instance="a"}'
        values: '100x9'
      - series: 'winnow_memory_used_bytes{instance="b"}'
        values: '95x9'
      - series: 'winnow_memory_limit_bytes{instance="b"}'
        values: '0x9'
      - series: 'up{job="winnow",instance="a"}'
        values: '1x5 0x3'
    alert_rule_test:
      - eval_time: 1m
        alertname: WinnowDiskFailing
      - eval_time: 3m
        alertname: WinnowDiskFailing
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: Winnow on a cannot write its log or its snapshot.
              runbook_url: docs/runbooks.md#disk-failing
          - exp_labels: {severity: critical, instance: b}
            exp_annotations:
              summary: Winnow on b cannot write its log or its snapshot.
              runbook_url: docs/runbooks.md#disk-failing
          - exp_labels: {severity: critical, instance: c}
            exp_annotations:
              summary: Winnow on c cannot write its log or its snapshot.
              runbook_url: docs/runbooks.md#disk-failing
      - eval_time: 6m
        alertname: WinnowMemoryNearLimit
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: Winnow on a is at 95% of maxmemory.
              runbook_url: docs/runbooks.md#memory-near-limit
      - eval_time: 5m
        alertname: WinnowDown
      - eval_time: 8m
        alertname: WinnowDown
        exp_alerts:
          - exp_labels: {severity: critical, job: winnow, instance: a}
            exp_annotations:
              summary: Winnow on a cannot be scraped.
              runbook_url: docs/runbooks.md#server-down

  - name: A failover is no alert, but what lasts is
    interval: 1m
    input_series:
      - {series: 'winnow_replication_is_replica{instance="p"}', values: '0x20'}
      - {series: 'winnow_replication_serves_writes{instance="p"}', values: '1 0 1x2 0x15'}
      - {series: 'winnow_replication_link_up{instance="p"}', values: '0x20'}
      - {series: 'winnow_replication_is_replica{instance="r"}', values: '1x20'}
      - {series: 'winnow_replication_serves_writes{instance="r"}', values: '0x20'}
      - {series: 'winnow_replication_link_up{instance="r"}', values: '1 0 1x2 0x15'}
      - {series: 'winnow_replica_in_sync{instance="p",replica="r:1"}', values: '1 0 1x2 0x15'}
      - {series: 'winnow_replica_lag_bytes{instance="p",replica="r:1"}', values: '1e8+1e7x20'}
      - {series: 'winnow_replica_lag_bytes{instance="p",replica="s:1"}', values: '1e9-1e7x20'}
    alert_rule_test:
      - eval_time: 1m
        alertname: WinnowPrimaryFenced
      - eval_time: 6m
        alertname: WinnowReplicaOutOfSync
      - eval_time: 15m
        alertname: WinnowPrimaryFenced
        exp_alerts:
          - exp_labels: {severity: critical, instance: p}
            exp_annotations:
              summary: The primary on p refuses reads and writes.
              runbook_url: docs/runbooks.md#primary-fenced
      - eval_time: 15m
        alertname: WinnowReplicaOutOfSync
        exp_alerts:
          - exp_labels: {severity: warning, instance: p, replica: "r:1"}
            exp_annotations:
              summary: Replica r:1 is out of sync with p.
              runbook_url: docs/runbooks.md#replica-out-of-sync
      - eval_time: 15m
        alertname: WinnowReplicaLinkDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: r}
            exp_annotations:
              summary: The replica on r does not follow its primary.
              runbook_url: docs/runbooks.md#replica-link-down
      - eval_time: 15m
        alertname: WinnowReplicaLagging
        exp_alerts:
          - exp_labels: {severity: warning, instance: p, replica: "r:1"}
            exp_annotations:
              summary: Replica r:1 falls ever further behind p.
              runbook_url: docs/runbooks.md#replica-lagging

  - name: A usual freeze is no alert, but one that lasts is
    interval: 1m
    input_series:
      - {series: 'winnow_cluster_frozen_slots{instance="p"}', values: '0 512 0x2 512x15'}
      - {series: 'winnow_cluster_missing_slots{instance="p"}', values: '0x4 9x15'}
      - {series: 'winnow_cluster_etcd_up{instance="p"}', values: '1x4 0x15'}
    alert_rule_test:
      - eval_time: 1m
        alertname: WinnowSlotsFrozen
      - eval_time: 15m
        alertname: WinnowSlotsFrozen
        exp_alerts:
          - exp_labels: {severity: critical, instance: p}
            exp_annotations:
              summary: A move has left slots frozen on p.
              runbook_url: docs/runbooks.md#slots-frozen
      - eval_time: 15m
        alertname: WinnowSlotsMissing
        exp_alerts:
          - exp_labels: {severity: critical, instance: p}
            exp_annotations:
              summary: The map has slots on p, which lacks their keys.
              runbook_url: docs/runbooks.md#slots-missing
      - eval_time: 15m
        alertname: WinnowEtcdUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, instance: p}
            exp_annotations:
              summary: Winnow on p cannot watch the slot map.
              runbook_url: docs/runbooks.md#etcd-unreachable
