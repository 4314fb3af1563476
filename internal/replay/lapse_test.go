package replay_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/rig"
)

func TestARequestLapsesAfterADay(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{URLs: []string{testkit.NewVHost(t).URL}})
	s := replay.New(r.Ledger, r.Publisher, replay.Options{Approvals: func() replay.ApprovalSettings {
		return replay.ApprovalSettings{{Match: testkit.Must(pattern.ParseList([]string{"pay"}))}}
	}})
	r.Dead(publisher.Outgoing{RoutingKey: "pay"}, "pay", "timeout")
	job := testkit.Must(s.Kill(t.Context(), actor.Actor{Name: "ann"}, replay.Request{Reason: "stale"}))
	// A request that could not be announced is offered again.
	offered := 0
	for _, outcome := range []error{context.Canceled, nil, nil} {
		_ = r.Ledger.TellOfApprovals(t.Context(), func(*ledger.Job, bool) error { offered++; return outcome })
	}
	if offered != 2 {
		t.Errorf("it was offered %d times", offered)
	}
	for hours, want := range []ledger.JobState{ledger.JobAwaitingApproval, ledger.JobCancelled} {
		r.OK(s.Lapse(t.Context(), time.Now().Add(time.Duration(23+2*hours)*time.Hour)))
		if got := testkit.Must(r.Ledger.Job(t.Context(), job.ID)).State; got != want {
			t.Errorf("it is %s, want %s", got, want)
		}
	}
	if err := s.Approve(t.Context(), ledger.VerbApprove, actor.Actor{Name: "omar"}, job, ""); err == nil || !strings.Contains(err.Error(), "lapsed") {
		t.Errorf("a late approval gave %v", err)
	}
}
