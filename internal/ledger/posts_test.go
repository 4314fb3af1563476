package ledger

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/testkit"
)

func TestTheLeadersPostIsCurrentOnlyWhileItLeads(t *testing.T) {
	database := newDatabase(t)
	a, b := join(t, database, "a"), join(t, database, "b")
	var value atomic.Pointer[string]
	value.Store(new("first"))
	stop := background(t.Context(), func(ctx context.Context) {
		NewPost[string](a.Ledger, "news").KeepAsLeader(ctx, time.Millisecond, value.Load)
	})
	defer stop()
	post := NewPost[string](b.Ledger, "news")
	for _, want := range []string{"first", "second"} {
		value.Store(&want)
		testkit.Eventually(t, "the post "+want, func() bool { p := post.OfLeader(); return p.Current && *p.Value == want && p.Node.Name == "a" })
	}
	if others := post.Others(); len(others) != 0 {
		t.Errorf("the leader's post is among the nodes' own: %v", others)
	}
	a.Resign()
	testkit.Eventually(t, "the other node to lead", func() bool { return b.Leads() && !post.OfLeader().Current })
	value.Store(new("too late"))
	stop()
	if b.ReadPosts(t.Context()); *post.OfLeader().Value != "second" {
		t.Errorf("a node that no longer leads has posted %q", *post.OfLeader().Value)
	}
}

func TestTheNextLeaderAnswersWhatTheLastLeft(t *testing.T) {
	database := newDatabase(t)
	a, b := join(t, database, "a"), join(t, database, "b")
	serve := func(n node, answer func(context.Context, int) (int, error)) *Question[int, int] {
		q := NewQuestion(n.Ledger, "double", answer)
		t.Cleanup(background(t.Context(), func(ctx context.Context) {
			_ = n.Lead(ctx, func(ctx context.Context) error { q.Answer(ctx); return nil })
		}))
		return q
	}
	fromA := serve(a, func(ctx context.Context, _ int) (int, error) {
		a.Resign()
		<-ctx.Done()
		return 0, ctx.Err()
	})
	fromB := serve(b, func(_ context.Context, n int) (int, error) {
		switch n {
		case 0:
			return 0, refusal.BadField("n", "give a number")
		case 1:
			return 0, errors.New("it broke")
		}
		return 2 * n, nil
	})
	if got, err := fromB.Ask(t.Context(), 21); got != 42 || err != nil {
		t.Errorf("the answer is %d, %v", got, err)
	}
	if _, err := fromA.Ask(t.Context(), 0); refusal.Of(err) == nil || refusal.Of(err).Field != "n" {
		t.Errorf("a refusal arrives as %v", err)
	}
	if _, err := fromA.Ask(t.Context(), 1); err == nil || refusal.Of(err) != nil {
		t.Errorf("a failure arrives as %v", err)
	}
}

func TestImportsTakeTurnsAcrossNodes(t *testing.T) {
	database := newDatabase(t)
	a, b := join(t, database, "a"), join(t, database, "b")
	done := testkit.Must(a.BeginImport(t.Context()))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := b.BeginImport(ctx); err == nil {
		t.Fatal("two imports began at once")
	}
	done()
	testkit.Must(b.BeginImport(t.Context()))()
}
