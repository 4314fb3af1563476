# Recording rules for Tracker. alerts.yml needs them.
groups:
  - name: tracker.recording
    rules:
      - record: instance_event:tracker_events:rate5m
        expr: sum by (job, instance, event) (rate(tracker_events_total[5m]))
      - record: instance:tracker_publishes_answered:increase5m
        expr: sum by (job, instance) (increase(tracker_events_total{event=~"acked|nacked|lost"}[5m]))
      - record: instance:tracker_compensations:increase1h
        expr: sum by (job, instance) (increase(tracker_events_total{event=~"resent|replayed"}[1h]))
      # With few attempts, one failure would be a large share.
      - record: instance:tracker_confirm_ratio:5m
        expr: max by (job, instance) (tracker_confirm_ratio{window="5m"}) and instance:tracker_publishes_answered:increase5m >= 20
      - record: instance:tracker_compensation_success_ratio:1h
        expr: max by (job, instance) (tracker_compensation_success_ratio{window="1h"}) and instance:tracker_compensations:increase1h >= 10
      - record: instance:tracker_compensation_latency_seconds:p95_1h
        expr: max by (job, instance) (tracker_compensation_latency_seconds{window="1h", statistic="p95"})
      - record: instance:tracker_dead_legs:sum
        expr: sum by (job, instance) (tracker_dead_legs)
      - record: instance:tracker_stuck_legs:sum
        expr: sum by (job, instance) (tracker_stuck_legs)
