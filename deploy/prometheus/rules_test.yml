rule_files: [recording.yml, alerts.yml]
group_eval_order: [tracker.recording, tracker.alerts]
tests:
  - name: each place fires by itself, and a critical alert beside its warning
    interval: 1m
    input_series:
      - {series: 'tracker_alert_level{job="tracker", instance="a", alert="dead-count", vhost="/", queue="billing"}', values: 2x3}
      - {series: 'tracker_alert_level{job="tracker", instance="a", alert="gaps"}', values: 1x3}
      - {series: 'tracker_alert_level{job="tracker", instance="a", alert="stuck"}', values: 0x3}
      - {series: 'tracker_shared_ledger{job="tracker", instance="a", ledger="0a"}', values: 0x3}
    alert_rule_test:
      - eval_time: 3m
        alertname: TrackerAlert
        exp_alerts:
          - exp_labels: {job: tracker, instance: a, alert: dead-count, vhost: /, queue: billing, severity: warning}
            exp_annotations: {summary: dead-count in billing}
          - exp_labels: {job: tracker, instance: a, alert: dead-count, vhost: /, queue: billing, severity: critical}
            exp_annotations: {summary: dead-count in billing}
          - exp_labels: {job: tracker, instance: a, alert: gaps, severity: warning}
            exp_annotations: {summary: gaps}
  - name: an alert resolves when Tracker says so, and not when Tracker is down
    interval: 1m
    input_series:
      - {series: 'tracker_alert_level{job="tracker", instance="a", alert="stuck", vhost="/", queue="billing"}', values: 1 1 stale _x17 1 stale}
      - {series: 'up{job="tracker", instance="a"}', values: 1 1 0x17 1 1 1}
    alert_rule_test:
      - eval_time: 19m
        alertname: TrackerAlert
        exp_alerts:
          - exp_labels: {job: tracker, instance: a, alert: stuck, vhost: /, queue: billing, severity: warning}
            exp_annotations: {summary: stuck in billing}
      - eval_time: 19m
        alertname: TrackerDown
        exp_alerts:
          - exp_labels: {job: tracker, instance: a, severity: critical}
            exp_annotations: {summary: "Tracker cannot be scraped; unless another node runs, its own alerts are silent too"}
      - {eval_time: 22m, alertname: TrackerAlert, exp_alerts: []}
  - name: a silence in Tracker neither fires an alert nor resolves one
    interval: 1m
    input_series:
      - {series: 'tracker_alert_level{job="tracker", instance="a", alert="stuck", vhost="/", queue="billing"}', values: 1 1 stale}
      - {series: 'tracker_alert_silenced_level{job="tracker", instance="a", alert="stuck", vhost="/", queue="billing"}', values: _ _ 2x10}
      - {series: 'tracker_alert_silenced_level{job="tracker", instance="a", alert="stuck", vhost="/", queue="emails"}', values: _ _ 1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: TrackerAlert
        exp_alerts:
          - exp_labels: {job: tracker, instance: a, alert: stuck, vhost: /, queue: billing, severity: warning}
            exp_annotations: {summary: stuck in billing}
  - name: nodes that share a ledger fire once, through the loss of one and of both, and resolve while one is still down
    interval: 1m
    input_series:
      - {series: 'tracker_alert_level{job="tracker", instance="a", alert="gaps"}', values: 1x11 stale}
      - {series: 'tracker_shared_ledger{job="tracker", instance="a", ledger="0a"}', values: 1x11 stale}
      - {series: 'tracker_leader{job="tracker", instance="a"}', values: 1x11 stale}
      - {series: 'tracker_notifications_waiting{job="tracker", instance="a"}', values: 1x11 stale}
      - {series: 'up{job="tracker", instance="a"}', values: 1x11 0x20}
      - {series: 'tracker_alert_level{job="tracker", instance="b", alert="gaps"}', values: 1x14 stale}
      - {series: 'tracker_shared_ledger{job="tracker", instance="b", ledger="0a"}', values: 1x14 stale _x9 1x5}
      - {series: 'tracker_leader{job="tracker", instance="b"}', values: 0x11 stale}
      - {series: 'tracker_notifications_waiting{job="tracker", instance="b"}', values: 1x11 stale}
      - {series: 'up{job="tracker", instance="b"}', values: 1x14 0x9 1x5}
    alert_rule_test:
      - eval_time: 11m
        alertname: TrackerAlert
        exp_alerts: &once
          - exp_labels: {job: tracker, ledger: 0a, alert: gaps, severity: warning}
            exp_annotations: {summary: gaps}
      - eval_time: 11m
        alertname: TrackerNotificationsWaiting
        exp_alerts:
          - exp_labels: {job: tracker, instance: a, severity: warning}
            exp_annotations: {summary: A webhook is not taking notifications}
      - {eval_time: 13m, alertname: TrackerAlert, exp_alerts: *once}
      - {eval_time: 23m, alertname: TrackerAlert, exp_alerts: *once}
      - {eval_time: 27m, alertname: TrackerAlert, exp_alerts: []}
