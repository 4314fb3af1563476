rule_files: [recording.yml, alerts.yml]
tests:
  - name: a low confirm rate fires only with enough publishes behind it
    interval: 1m
    input_series:
      - {series: 'tracker_confirm_ratio{job="tracker", instance="busy", window="5m"}', values: 0.97x10}
      - {series: 'tracker_events_total{job="tracker", instance="busy", event="acked"}', values: 0+100x10}
      - {series: 'tracker_confirm_ratio{job="tracker", instance="quiet", window="5m"}', values: 0.5x10}
      - {series: 'tracker_events_total{job="tracker", instance="quiet", event="acked"}', values: 0+1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: TrackerConfirmRateLow
        exp_alerts:
          - exp_labels: {job: tracker, instance: busy, severity: warning}
            exp_annotations: {summary: The confirm rate is 97%}
  - name: dead messages add up over queues
    interval: 1m
    input_series:
      - {series: 'tracker_dead_legs{job="tracker", instance="a", queue="billing"}', values: 60x3}
      - {series: 'tracker_dead_legs{job="tracker", instance="a", queue="emails"}', values: 40x3}
    alert_rule_test:
      - eval_time: 3m
        alertname: TrackerDeadMessages
        exp_alerts:
          - exp_labels: {job: tracker, instance: a, severity: warning}
            exp_annotations: {summary: "Dead messages: 100"}
          - exp_labels: {job: tracker, instance: a, severity: critical}
            exp_annotations: {summary: "Dead messages: 100"}
  - name: a gap turns stuck messages into unknown ones
    interval: 1m
    input_series:
      - {series: 'tracker_stuck_legs{job="tracker", instance="a", kind="undelivered"}', values: 5 5 0 0}
      - {series: 'tracker_queues_in_doubt{job="tracker", instance="a"}', values: 0 0 1 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: TrackerStuckMessagesUnknown, exp_alerts: []}
      - eval_time: 2m
        alertname: TrackerStuckMessagesUnknown
        exp_alerts:
          - exp_labels: {job: tracker, instance: a, severity: warning}
            exp_annotations: {summary: "Queues that may have stuck messages: 1"}
