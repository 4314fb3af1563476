package health_test

import (
	"testing"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/team"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/verdict"
)

func TestATeamDoubtsWhileASharedCaptureFailsInItsVHost(t *testing.T) {
	good := health.Condition{Verdict: verdict.Good()}
	report := health.Report{System: health.System{Writing: good, Reading: good, Reachable: good, Accepting: good}, Coverage: good.Verdict, Uncaptured: []string{"shop"}}
	for vhost, want := range map[string]verdict.State{"shop": verdict.Unknown, "bank": verdict.Well} {
		report.Queues = []*health.Record{{Destination: topology.Destination{Place: topology.Place{VHost: vhost, Name: "pay.in"}}, Verdict: good.Verdict}}
		own := report.In(team.Teams{{Name: "pay", Queues: testkit.Must(pattern.ParseList([]string{"pay.*"}))}}.Named([]string{"pay"}))
		if own.Verdict().State != want || own.SeesDeaths().State != want {
			t.Errorf("in %s the team is %+v, and of deaths %+v", vhost, own.Verdict(), own.SeesDeaths())
		}
	}
}
