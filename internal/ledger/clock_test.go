package ledger

import (
	"crypto/rand"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/message"
)

const day = 24 * time.Hour

// fromNow spares nothing that has been recorded.
func (f *fixture) fromNow() period { return period{f.Now(), f.Now().Add(minJump)} }

// eachWayToSetTheClock runs a test with the clock set between two runs, and again within one.
func eachWayToSetTheClock(t *testing.T, test func(f *fixture, setClock func(wrongBy time.Duration))) {
	t.Parallel()
	for name, restart := range map[string]bool{"between runs": true, "within a run": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, shift := &fixture{t: t, dir: newFolder(t)}, new(atomic.Int64)
			open := func() {
				var err error
				f.Ledger, err = Open(t.Context(), f.dir, Options{clockShift: shift})
				f.ok(err)
			}
			open()
			defer func() { f.ok(f.Close()) }()
			test(f, func(wrongBy time.Duration) {
				if f.ok(f.Sync(t.Context())); restart {
					f.ok(f.Close())
					defer open()
				}
				shift.Store(wrongBy.Microseconds())
			})
		})
	}
}

func (f *fixture) expire(r Retention) { f.ok((&sweeper{Ledger: f.Ledger}).expire(f.t.Context(), r)) }

func TestLedgerWorksAfterAFastClock(t *testing.T) {
	eachWayToSetTheClock(t, func(f *fixture, setClock func(time.Duration)) {
		t, ctx := f.t, f.t.Context()
		setClock(day)
		f.consumeIn("orders", "billing", 2*pageSize)
		nacked, delivered := f.published("nacked"), f.published("delivered")
		nacked.Envelope.Accepted = true
		f.Record(nacked, f.event(nacked.ID, message.Event{Kind: message.Nacked, Attempt: 1, Step: 1, RetryAt: f.Now().Add(time.Minute)}),
			delivered, f.event(delivered.ID, message.Event{Kind: message.Delivered, Queue: "billing"}))
		version := f.Version(ctx)
		setClock(0)

		if wrong := time.Since(f.Now().Time()).Abs(); wrong > time.Minute {
			t.Fatalf("the ledger's time is wrong by %v", wrong)
		}
		f.Record(f.event(delivered.ID, message.Event{Kind: message.Consumed, Queue: "billing"}))
		fresh := f.dead("fresh", "boom")
		if state := f.get(delivered.ID).Summary.State(); state != message.StateConsumed || f.Version(ctx) <= version {
			t.Errorf("a message delivered before the jump and consumed after it is %s; the version went from %d to %d", state, version, f.Version(ctx))
		}
		if f.get(fresh).Seq != fresh.Seq() {
			t.Error("a new message needs an alias")
		}
		if sum, _ := f.figures(bySecond, Filter{}); sum.Deaths != 1 {
			t.Errorf("the last minutes have %d deaths", sum.Deaths)
		}
		gaps, err := f.Gaps(ctx, f.Now().Add(-time.Hour))
		if f.ok(err); !strings.Contains(f.gapReasons(), "jumped back by 24h") || gaps[len(gaps)-1].To > f.Now() {
			t.Errorf("the gaps are %v", gaps)
		}
		steps, err := f.DueSteps(ctx, "/")
		f.ok(err)
		if n, err := f.Resend(ctx, "/", 1, 10, "test"); len(steps) != 1 || n != 1 || err != nil {
			t.Errorf("the steps %v are due, and %d re-sends: %v", steps, n, err)
		}

		f.consumeIn("orders", "billing", 2*pageSize)
		if f.expire(Retention{Age: time.Hour}); f.states()[message.StateConsumed] != 4*pageSize+1 {
			t.Errorf("retention took what is young, and left %v", f.states())
		}
		f.expire(Retention{Age: time.Microsecond})
		if states := f.states(); states[message.StateConsumed] != 0 || states[message.StateDead] != 1 {
			t.Errorf("retention left %v", states)
		}
	})
}

func TestSizeLimitHoldsAfterAFastClock(t *testing.T) {
	eachWayToSetTheClock(t, func(f *fixture, setClock func(time.Duration)) {
		const limit = 1 << 20
		for _, wrongBy := range []time.Duration{day, 0} {
			setClock(wrongBy)
			for range 200 {
				entry := f.published("")
				entry.Content.Body = make([]byte, 10_000)
				_, _ = rand.Read(entry.Content.Body)
				f.Record(entry, f.event(entry.ID, message.Event{Kind: message.Consumed, Queue: "billing"}))
			}
		}
		f.ok(f.Sync(f.t.Context()))
		f.ok((&sweeper{Ledger: f.Ledger}).shrinkTo(f.t.Context(), limit, f.recent(time.Microsecond)))
		if usage, err := f.Usage(f.t.Context()); err != nil || usage.Used > limit {
			f.t.Errorf("it uses %d bytes: %v", usage.Used, err)
		}
	})
}

func TestJumpForwardWipesNothing(t *testing.T) {
	eachWayToSetTheClock(t, func(f *fixture, setClock func(time.Duration)) {
		f.consumeIn("orders", "billing", 10)
		f.dead("young", "boom")
		f.addUp()
		// Setting it twice shows that the jump outlasts a restart.
		for range 2 {
			setClock(365 * day)
			f.expire(Retention{Age: 7 * day, FailureAge: 30 * day})
			f.ok(f.write(f.t.Context(), (*txn).pruneRollups))
		}
		setClock(0)
		sum, _ := f.figures(bySecond, Filter{})
		if states := f.states(); states[message.StateConsumed] != 10 || states[message.StateDead] != 1 || sum.Deaths != 1 {
			f.t.Errorf("%v remain, with %d deaths in the figures", states, sum.Deaths)
		}
	})
}

func TestTimeRisesThroughASmallStepBack(t *testing.T) {
	eachWayToSetTheClock(t, func(f *fixture, setClock func(time.Duration)) {
		f.dead("", "boom")
		before := f.Now()
		setClock(-20 * time.Second)
		first, began := f.Now(), time.Now()
		<-time.After(20 * time.Millisecond) // The passing of time is the subject.
		if passed := time.Since(began); first <= before || f.Now().Sub(first) < passed/2 || f.gapReasons() != "" {
			f.t.Errorf("the clock went from %d to %d, and to %d in %v; the gaps are %q", before, first, f.Now(), passed, f.gapReasons())
		}
	})
}

func TestEventTimedBeforeAJumpStaysBeforeIt(t *testing.T) {
	eachWayToSetTheClock(t, func(f *fixture, setClock func(time.Duration)) {
		publish := f.published("")
		f.Record(publish)
		delivery, l := f.event(publish.ID, message.Event{Kind: message.Delivered, Queue: "billing"}), f.Ledger
		if setClock(-day); f.Ledger != l {
			return // No event outlasts its run.
		}
		f.Record(f.event(publish.ID, message.Event{Kind: message.Consumed, Queue: "billing"}), delivery)
		if state := f.get(publish.ID).Summary.State(); state != message.StateConsumed {
			f.t.Errorf("it is %s", state)
		}
	})
}
