package templates

import (
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/stats"
)

func TestThroughputIsZeroOnlyWhereTrackerWasRecording(t *testing.T) {
	t.Parallel()
	second := func(n int64) message.Instant { return message.InstantOf(time.Unix(n, 0)) }
	report := stats.Report{Step: 10 * time.Second}
	for i := range int64(7) {
		report.Points = append(report.Points, stats.Point{At: second(10 * i).Time()})
	}
	report.Points[4].Figures = stats.Figures{Events: map[message.Kind]int64{message.Sent: 20}, Throughput: map[message.Kind]float64{message.Sent: 2}}
	chart, err := panels()[0].figures(&report, []query.Gap{{To: second(15)}, {From: second(30), To: second(60)}}, "", "")
	for _, want := range []string{"[null,null,0,null,2,null,0]", "[null,null,0,null,0,null,0]"} {
		if err != nil || !strings.Contains(chart, want) {
			t.Errorf("no line %s in %s (%v)", want, chart, err)
		}
	}
}
