# Alert rules for Tracker, with the built-in alerts' default thresholds. They need recording.yml.
groups:
  - name: tracker.alerts
    rules:
      - alert: TrackerDown
        expr: up{job="tracker"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Tracker cannot be scraped, so its own alerts are silent too"}
      - alert: TrackerLedgerFailing
        expr: tracker_ledger_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The ledger cannot write"}
      - alert: TrackerLedgerDamaged
        expr: tracker_ledger_damaged_places > 0
        labels: {severity: critical}
        annotations: {summary: "The ledger is damaged; tracker verify names what"}
      - alert: TrackerLedgerOverSize
        expr: tracker_ledger_over_size == 1
        labels: {severity: warning}
        annotations: {summary: "The ledger is over its size limit, and retention cannot bring it under"}
      - alert: TrackerFailuresRemoved
        expr: tracker_ledger_removing_failures == 1
        labels: {severity: critical}
        annotations: {summary: "The size limit is removing failures"}
      - alert: TrackerBrokerUnreachable
        expr: tracker_broker_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Tracker cannot reach the broker"}
      - alert: TrackerBrokerBlocked
        expr: tracker_broker_blocked == 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The broker is blocking publishers"}
      - alert: TrackerNotificationsWaiting
        expr: tracker_notifications_waiting > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The webhook is not taking notifications"}

      - alert: TrackerConfirmRateLow
        expr: instance:tracker_confirm_ratio:5m < 0.99
        labels: {severity: warning}
        annotations: {summary: "The confirm rate is {{ $value | humanizePercentage }}"}
      - alert: TrackerConfirmRateLow
        expr: instance:tracker_confirm_ratio:5m < 0.95
        labels: {severity: critical}
        annotations: {summary: "The confirm rate is {{ $value | humanizePercentage }}"}

      - alert: TrackerCompensationSlow
        expr: instance:tracker_compensation_latency_seconds:p95_1h >= 3 * 3600
        labels: {severity: warning}
        annotations: {summary: "Compensation latency is {{ $value | humanizeDuration }}"}
      - alert: TrackerCompensationSlow
        expr: instance:tracker_compensation_latency_seconds:p95_1h >= 24 * 3600
        labels: {severity: critical}
        annotations: {summary: "Compensation latency is {{ $value | humanizeDuration }}"}

      - alert: TrackerCompensationFailing
        expr: instance:tracker_compensation_success_ratio:1h < 0.9
        labels: {severity: warning}
        annotations: {summary: "Compensation success is {{ $value | humanizePercentage }}"}
      - alert: TrackerCompensationFailing
        expr: instance:tracker_compensation_success_ratio:1h < 0.5
        labels: {severity: critical}
        annotations: {summary: "Compensation success is {{ $value | humanizePercentage }}"}

      - alert: TrackerDeadMessages
        expr: instance:tracker_dead_legs:sum >= 1
        labels: {severity: warning}
        annotations: {summary: "Dead messages: {{ $value }}"}
      - alert: TrackerDeadMessages
        expr: instance:tracker_dead_legs:sum >= 100
        labels: {severity: critical}
        annotations: {summary: "Dead messages: {{ $value }}"}

      - alert: TrackerDeadMessageOld
        expr: tracker_oldest_dead_age_seconds >= 3600
        labels: {severity: warning}
        annotations: {summary: "A message has been dead for {{ $value | humanizeDuration }}"}
      - alert: TrackerDeadMessageOld
        expr: tracker_oldest_dead_age_seconds >= 24 * 3600
        labels: {severity: critical}
        annotations: {summary: "A message has been dead for {{ $value | humanizeDuration }}"}

      - alert: TrackerNewFailureGroups
        expr: tracker_new_groups >= 1
        labels: {severity: warning}
        annotations: {summary: "New failure groups: {{ $value }}"}
      - alert: TrackerNewFailureGroups
        expr: tracker_new_groups >= 5
        labels: {severity: critical}
        annotations: {summary: "New failure groups: {{ $value }}"}

      - alert: TrackerStuckMessages
        expr: instance:tracker_stuck_legs:sum >= 1
        labels: {severity: warning}
        annotations: {summary: "Stuck messages: {{ $value }}"}
      - alert: TrackerStuckMessages
        expr: instance:tracker_stuck_legs:sum >= 100
        labels: {severity: critical}
        annotations: {summary: "Stuck messages: {{ $value }}"}
      # This takes over when a gap or a silent broker empties the count above.
      - alert: TrackerStuckMessagesUnknown
        expr: tracker_queues_in_doubt >= 1
        labels: {severity: warning}
        annotations: {summary: "Queues that may have stuck messages: {{ $value }}"}

      - alert: TrackerRecordingGaps
        expr: tracker_recent_gaps >= 1
        labels: {severity: warning}
        annotations: {summary: "Gaps in the record: {{ $value }}"}
      - alert: TrackerRecordingGaps
        expr: tracker_recent_gaps >= 3
        labels: {severity: critical}
        annotations: {summary: "Gaps in the record: {{ $value }}"}

      - alert: TrackerBackupOld
        expr: tracker_backup_age_seconds >= 12 * 3600
        labels: {severity: warning}
        annotations: {summary: "The last backup is {{ $value | humanizeDuration }} old"}
      - alert: TrackerBackupOld
        expr: tracker_backup_age_seconds >= 24 * 3600
        labels: {severity: critical}
        annotations: {summary: "The last backup is {{ $value | humanizeDuration }} old"}
