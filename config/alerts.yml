# Prometheus rules for Winnow. Each runbook_url is a path within Winnow's source; put the address of
# your copy before it.
groups:
  - name: winnow
    rules:
      # The share of the absent items that passed, as FILTER.REPORT tells it.
      - record: winnow:filter_error:ratio15m
        expr: |
          increase(winnow_filter_false_positives_total[15m])
          / (increase(winnow_filter_false_positives_total[15m])
            + increase(winnow_filter_filtered_total[15m]))

      # How many of them may pass. The alert allows four standard deviations more.
      - record: winnow:filter_promised_false_positives:increase15m
        expr: |
          winnow_filter_target_error_ratio
          * (increase(winnow_filter_false_positives_total[15m])
            + increase(winnow_filter_filtered_total[15m]))

      # The share of a large skip list's items that are in more than one level.
      - record: winnow:ordered_risen:ratio
        expr: |
          1 - sum without (height) (winnow_ordered_items_by_height{height="1"})
          / (sum without (height) (winnow_ordered_items_by_height) >= 100000)

      - alert: WinnowFilterNearCapacity
        expr: winnow_filter_reserved_fill_ratio >= 0.9 < 1 unless winnow_filter_degraded == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            Filter {{ $labels.key }} is at {{ $value | humanizePercentage }} of its capacity.
          runbook_url: docs/runbooks.md#filter-near-capacity

      - alert: WinnowFilterOverCapacity
        expr: winnow_filter_reserved_fill_ratio >= 1 unless winnow_filter_degraded == 1
        labels:
          severity: warning
        annotations:
          summary: >-
            Filter {{ $labels.key }} is at {{ $value | humanizePercentage }} of its capacity.
          runbook_url: docs/runbooks.md#filter-over-capacity

      - alert: WinnowFilterErrorAbovePromise
        expr: |
          (
            (winnow_filter_estimated_error_ratio > winnow_filter_target_error_ratio)
            or
            (
              winnow:filter_error:ratio15m
              and increase(winnow_filter_false_positives_total[15m])
                > winnow:filter_promised_false_positives:increase15m
                  + 4 * sqrt(winnow:filter_promised_false_positives:increase15m) + 4
            )
          )
          unless max_over_time(winnow_filter_degraded[15m]) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Filter {{ $labels.key }} passes {{ $value | humanizePercentage }} of the absent items.
          runbook_url: docs/runbooks.md#filter-error-above-promise

      - alert: WinnowFilterDegraded
        expr: winnow_filter_degraded > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            Filter {{ $labels.key }} is degraded, so all of its queries reach the source.
          runbook_url: docs/runbooks.md#filter-degraded

      - alert: WinnowRebuildStalled
        expr: winnow_filter_rebuild_idle_seconds > 600
        labels:
          severity: warning
        annotations:
          summary: >-
            The rebuild of {{ $labels.key }} has had no backfill for {{ $value | humanizeDuration }}.
          runbook_url: docs/runbooks.md#rebuild-stalled

      - alert: WinnowRebuildSpoiled
        expr: winnow_filter_rebuild_spoiled > 0
        labels:
          severity: warning
        annotations:
          summary: >-
            The next version of {{ $labels.key }} lacks an add.
          runbook_url: docs/runbooks.md#rebuild-spoiled

      - alert: WinnowSkipListHeightsSkewed
        expr: winnow:ordered_risen:ratio < 1 / 96 or winnow:ordered_risen:ratio > 3 / 32
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            In {{ $labels.key }}, {{ $value | humanizePercentage }} of the items rise, and not 3.1%.
          runbook_url: docs/runbooks.md#skip-list-heights-skewed

      - alert: WinnowDiskFailing
        expr: |
          winnow_log_refusing_writes == 1
          or increase(winnow_log_failures_total[10m]) > 0
          or increase(winnow_snapshot_failures_total[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: >-
            Winnow on {{ $labels.instance }} cannot write its log or its snapshot.
          runbook_url: docs/runbooks.md#disk-failing

      - alert: WinnowMemoryNearLimit
        expr: winnow_memory_used_bytes / (winnow_memory_limit_bytes > 0) > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Winnow on {{ $labels.instance }} is at {{ $value | humanizePercentage }} of maxmemory.
          runbook_url: docs/runbooks.md#memory-near-limit

      - alert: WinnowPrimaryFenced
        expr: winnow_replication_serves_writes == 0 and winnow_replication_is_replica == 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: >-
            The primary on {{ $labels.instance }} refuses reads and writes.
          runbook_url: docs/runbooks.md#primary-fenced

      - alert: WinnowReplicaOutOfSync
        expr: winnow_replica_in_sync == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            Replica {{ $labels.replica }} is out of sync with {{ $labels.instance }}.
          runbook_url: docs/runbooks.md#replica-out-of-sync

      - alert: WinnowReplicaLinkDown
        expr: winnow_replication_link_up == 0 and winnow_replication_is_replica == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            The replica on {{ $labels.instance }} does not follow its primary.
          runbook_url: docs/runbooks.md#replica-link-down

      - alert: WinnowReplicaLagging
        expr: winnow_replica_lag_bytes > 64 * 1024 * 1024 and deriv(winnow_replica_lag_bytes[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            Replica {{ $labels.replica }} falls ever further behind {{ $labels.instance }}.
          runbook_url: docs/runbooks.md#replica-lagging

      - alert: WinnowSlotsFrozen
        expr: winnow_cluster_frozen_slots > 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: >-
            A move has left slots frozen on {{ $labels.instance }}.
          runbook_url: docs/runbooks.md#slots-frozen

      - alert: WinnowSlotsMissing
        expr: winnow_cluster_missing_slots > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            The map has slots on {{ $labels.instance }}, which lacks their keys.
          runbook_url: docs/runbooks.md#slots-missing

      - alert: WinnowEtcdUnreachable
        expr: winnow_cluster_etcd_up == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            Winnow on {{ $labels.instance }} cannot watch the slot map.
          runbook_url: docs/runbooks.md#etcd-unreachable

      - alert: WinnowDown
        expr: up{job="winnow"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            Winnow on {{ $labels.instance }} cannot be scraped.
          runbook_url: docs/runbooks.md#server-down
