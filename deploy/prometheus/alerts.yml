# Alert rules for Tracker. They need recording.yml. Thresholds are set in Tracker, and not here.
groups:
  - name: tracker.alerts
    rules:
      # Tracker's own alerts. The labels alert, vhost and queue or exchange say which, and where.
      - alert: TrackerAlert
        expr: place:tracker_alert_level:held >= 1
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.alert }}{{ with or $labels.queue $labels.exchange }} in {{ . }}{{ end }}"}
      - alert: TrackerAlert
        expr: place:tracker_alert_level:held >= 2
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.alert }}{{ with or $labels.queue $labels.exchange }} in {{ . }}{{ end }}"}

      # What Tracker cannot say of itself.
      - alert: TrackerDown
        expr: up{job="tracker"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Tracker cannot be scraped; unless another node runs, its own alerts are silent too"}
      - alert: TrackerMissing
        expr: absent(up{job="tracker"})
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Prometheus has no Tracker to scrape"}
      - alert: TrackerNotificationsWaiting
        expr: tracker_notifications_waiting > 0 unless on (job, instance) tracker_leader == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A webhook is not taking notifications"}
      - alert: TrackerHealthUnknown
        expr: tracker_health == 1 unless on (job, instance) tracker_leader == 0
        for: 30m
        labels: {severity: info}
        annotations: {summary: "Tracker cannot tell whether all is well; its overview says why"}
