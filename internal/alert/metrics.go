package alert

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracker/tracker/internal/stuck"
)

// Describe describes nothing, because a figure with no data has no series.
func (*Service) Describe(chan<- *prometheus.Desc) {}

// Collect gives Prometheus the alerts, and the figures that only they measure.
func (s *Service) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("tracker_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	for _, a := range s.Alerts() {
		if !a.Off {
			gauge("alert_level", "A built-in alert: 0 is ok, 1 warning and 2 critical.", float64(a.Level.Rank()), prometheus.Labels{"alert": string(a.Name)})
		}
		switch {
		case a.Value == nil:
		case a.Name == NewGroups:
			gauge("new_groups", "Failure groups whose first death was in the last 15 minutes.", *a.Value, nil)
		case a.Name == Gaps:
			gauge("recent_gaps", "Gaps in the record in the last 15 minutes.", *a.Value, nil)
		case a.Name == BackupAge:
			gauge("backup_age_seconds", "The age of the last backup.", *a.Value, nil)
		}
	}
	if report := s.options.Stuck(); report != nil {
		for _, kind := range stuck.Kinds() {
			gauge("stuck_legs", "Legs that are stuck, at least.", float64(report.Total(kind)), prometheus.Labels{"kind": string(kind)})
		}
		gauge("queues_in_doubt", "Queues of which it is unknown whether what was stuck has moved.", float64(report.InDoubt()), nil)
	}
	waiting := 0.0
	for _, n := range s.History() {
		if n.Delivery == Waiting {
			waiting++
		}
	}
	gauge("notifications_waiting", "Notifications that the webhook has not taken yet.", waiting, nil)
}
