//go:build long

package retry_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/retry"
	"github.com/tracker/tracker/internal/tap/consumer"
	"github.com/tracker/tracker/internal/testkit"
)

func TestAStormMakesFewJobs(t *testing.T) {
	const storm = 100_000
	f := newFixture(t)
	group := consumer.NewGroup(f.Ledger, testkit.Must(link.NewDialer(f.URLs, link.Options{})), slog.New(slog.DiscardHandler))
	defer group.Close()
	mended := testkit.Must(group.New(consumer.Options{Queue: "pay", Name: "pay", Handle: func(context.Context, consumer.Delivery) error { return nil }}))
	go func() { _ = mended.Run(t.Context()) }()

	f.Configure(t.Context(), timeouts("pay", time.Hour))
	for i := range storm {
		if f.die("timeout"); i%1000 == 0 {
			f.OK(f.Ledger.Sync(t.Context()))
			time.Sleep(100 * time.Millisecond) // Their times spread over ten seconds.
		}
	}
	f.wantShares(storm, 0)
	fresh := retry.New(f.Ledger, f.Replays, retry.Options{})
	fresh.Configure(t.Context(), f.Entries())
	for _, look := range []string{"the first look", "a later one"} {
		began := time.Now()
		testkit.Must(fresh.Shares(t.Context()))
		t.Log(look, "took", time.Since(began))
	}

	f.Configure(t.Context(), timeouts("pay", 12*time.Second))
	for deadline := time.Now().Add(3 * time.Minute); testkit.Must(f.Ledger.States(t.Context()))[message.StateConsumed] < storm; time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			t.Fatalf("the jobs are %+v", f.jobs())
		}
	}
	jobs := testkit.Must(f.Ledger.Jobs(t.Context(), ledger.ActionFilter{}, storm))
	if t.Log(len(jobs), "jobs"); len(jobs) > 10 {
		t.Error("that is too many")
	}
}
