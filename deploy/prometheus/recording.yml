# Recording rules for Tracker. alerts.yml needs them.
groups:
  - name: tracker.recording
    rules:
      - record: instance_event:tracker_events:rate5m
        expr: sum by (job, instance, event) (rate(tracker_events_total[5m]))
      # A series that vanishes would resolve its alert. So a level is held while Tracker is down, and while it is silenced there.
      - record: place:tracker_alert_level:held
        expr: >-
          tracker_alert_level
          or (place:tracker_alert_level:held and tracker_alert_silenced_level)
          or (place:tracker_alert_level:held and on (job, instance) up == 0)
