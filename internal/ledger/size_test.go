package ledger

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/message"
)

func (f *fixture) used() int64 {
	usage, err := f.Usage(f.t.Context())
	f.ok(err)
	return usage.Used
}

func (f *fixture) shrink(s *sweeper, limit int64) {
	f.ok(f.Sync(f.t.Context()))
	f.ok(s.shrinkTo(f.t.Context(), limit, f.fromNow()))
}

func (f *fixture) audited(verb Verb) []Action {
	actions, err := f.Actions(f.t.Context(), ActionFilter{Verb: verb}, 100)
	f.ok(err)
	return actions
}

func (f *fixture) health() Health {
	health, err := f.Health(f.t.Context())
	f.ok(err)
	return health
}

func observedDeath() message.Event {
	return message.Event{Kind: message.Rejected, Flags: message.Final}
}

func heldDeath() message.Event { return message.Event{Kind: message.DeadLettered, Source: "dlq"} }

func TestRequeueLoopIsStoredOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	id, content := message.NewID(f.Now().Add(-time.Hour), f.origin, 1<<30), &message.Content{Body: noise(0, 50_000)}
	for range 2000 {
		delivery := f.event(id, message.Event{Kind: message.Redelivered, Queue: "q"})
		delivery.Envelope, delivery.Content = &message.Envelope{At: delivery.Event.At}, content
		f.Record(delivery, f.event(id, message.Event{Kind: message.Requeued, Queue: "q"}))
	}
	if f.wantBody(id, content.Body); f.used() > 1<<20 || f.get(id).Summary.Lead().Deliveries != 2000 {
		t.Errorf("the ledger uses %d bytes", f.used())
	}

	// Once retention has taken it, the next delivery stores it again.
	f.ok((&sweeper{Ledger: f.Ledger}).expire(t.Context(), Retention{Age: 1}))
	delivery := f.event(id, message.Event{Kind: message.Redelivered, Queue: "q"})
	delivery.Envelope, delivery.Content = &message.Envelope{At: delivery.Event.At}, content
	f.Record(delivery)
	f.wantBody(id, content.Body)
}

func TestBytesThatNoMessageNeedsGoBeforeAnyFailure(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for n := range 200 {
		f.past(n, time.Hour, observedDeath())
	}
	looping := f.published("looping")
	looping.Envelope.Accepted = true
	for n := range 100 {
		looping.Content = &message.Content{Body: noise(n, 50_000)}
		f.Record(looping)
	}
	if f.shrink(&sweeper{Ledger: f.Ledger}, 2<<20); f.used() > 2<<20 || f.states()[message.StateDead] != 200 {
		t.Errorf("%d bytes hold %v", f.used(), f.states())
	}
	f.wantBody(looping.ID, noise(0, 50_000))
}

func TestFailuresAreNotRemovedInVain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for n := range 2200 {
		if n < 200 {
			f.past(n, time.Hour, observedDeath())
		} else {
			f.past(n, time.Minute, heldDeath())
		}
	}
	s := &sweeper{Ledger: f.Ledger}
	if f.shrink(s, 2<<20); f.health().Overrun != nil {
		t.Error("an overrun is reported before it has lasted")
	}
	s.overSince = time.Now().Add(-overrunAfter)
	f.shrink(s, 2<<20)
	f.shrink(s, 2<<20)
	if f.states()[message.StateDead] != 2200 || f.health().Overrun == nil || len(f.audited(VerbOverrun)) != 1 || len(f.audited(VerbRemoveFailures)) > 0 {
		t.Errorf("%v remain in %d bytes, and the overrun is %v; leading: %t", f.states(), f.used(), f.health().Overrun, f.Leads())
	}
	if f.shrink(s, 20<<20); f.health().Overrun != nil {
		t.Errorf("the overrun stays: %v", f.health().Overrun)
	}
}

func TestSizeLimitAuditsTheFailuresThatItRemovesAndSparesAFreshKill(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	killed, oldest := f.past(1, time.Hour, observedDeath()), f.past(2, time.Hour, observedDeath())
	f.Record(f.event(killed, message.Event{Kind: message.Killed, Queue: "billing"}))
	for n := range 2000 {
		f.past(3+n, time.Hour, observedDeath())
	}
	f.shrink(&sweeper{Ledger: f.Ledger}, 3<<20)
	f.wantBody(killed, noise(1, 2000))
	if _, err := f.Get(t.Context(), oldest); !errors.Is(err, ErrNotFound) || f.used() > 3<<20 || f.used() < 2<<20 {
		t.Errorf("the ledger uses %d bytes, and the oldest failure gives %v", f.used(), err)
	}
	removed := 0
	for _, action := range f.audited(VerbRemoveFailures) {
		var n int
		if _, err := fmt.Sscanf(action.Detail, "removed the oldest %d", &n); err != nil || !strings.Contains(action.Detail, "in billing") {
			t.Errorf("the record says %q", action.Detail)
		}
		removed += n
	}
	if f.health().Removal == nil || removed != 2001-f.states()[message.StateDead] {
		t.Errorf("the records count %d, and %v remain", removed, f.states())
	}
}

func TestRetentionStepDoesNotOvershoot(t *testing.T) {
	t.Parallel()
	const body, limit = 1 << 20, 12 << 20
	f := newFixture(t)
	first := f.NextNumber() % ownNumbers
	for n := range 14 {
		entry := f.published("")
		entry.Content.Body = noise(n, body)
		f.Record(entry)
	}
	if f.shrink(&sweeper{Ledger: f.Ledger}, limit); f.used() > limit || f.used() < limit-2*body || f.count("kept") > 1 {
		t.Errorf("%d bytes are left, with %d contents moved", f.used(), f.count("kept"))
	}
	for _, item := range f.scan(Filter{}, OldestFirst) {
		f.wantBody(item.ID, noise(int(item.Seq-first), body))
	}
}
