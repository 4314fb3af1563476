# Recording rules for Tracker. alerts.yml needs them.
groups:
  - name: tracker.recording
    rules:
      - record: instance_event:tracker_events:rate5m
        expr: sum by (job, instance, event) (rate(tracker_events_total[5m]))
      # Nodes that share a ledger all give the same levels. Theirs become one series, with the label ledger in place of instance and pod.
      - record: place:tracker_alert_level:once
        expr: >-
          (tracker_alert_level unless on (job, instance) (tracker_shared_ledger == 1))
          or max without (instance, pod) (tracker_alert_level * on (job, instance) group_left (ledger) (tracker_shared_ledger == 1))
      - record: place:tracker_alert_silenced_level:once
        expr: >-
          (tracker_alert_silenced_level unless on (job, instance) (tracker_shared_ledger == 1))
          or max without (instance, pod) (tracker_alert_silenced_level * on (job, instance) group_left (ledger) (tracker_shared_ledger == 1))
      # A series that vanishes would resolve its alert. So a level is held while Tracker is down, and while it is silenced there.
      - record: place:tracker_alert_level:held
        expr: >-
          place:tracker_alert_level:once
          or (place:tracker_alert_level:held and place:tracker_alert_silenced_level:once)
          or (place:tracker_alert_level:held and on (job, instance) up == 0)
          or ((place:tracker_alert_level:held{ledger!=""} unless on (job, ledger) tracker_shared_ledger) and on (job) up == 0)
