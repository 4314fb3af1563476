//go:build long

package pages_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit/browser"
)

// watchScreen notes, in Unix milliseconds, when each probe's row was painted and how late each 20 ms timer ran.
const watchScreen = `(() => {
	Object.assign(window, {painted: {}, lateness: [], renders: 0});
	const now = () => performance.timeOrigin + performance.now();
	document.addEventListener("rendered", () => {
		renders++;
		const names = [...document.querySelectorAll("[data-open]")].map(a => a.textContent).filter(name => name.startsWith("probe-"));
		// A render happens in an animation frame, so the next task runs once that frame is painted.
		setTimeout(() => names.forEach(name => painted[name] ??= now()));
	});
	(function tick(due) { lateness.push(now() - due); setTimeout(tick, 20, now() + 20) })(now());
	return true })()`

func spread(millis []float64) string {
	slices.Sort(millis)
	return fmt.Sprintf("p50 %.0f ms, p95 %.0f ms, max %.0f ms (n=%d)", millis[len(millis)/2], millis[len(millis)*95/100], millis[len(millis)-1], len(millis))
}

// traffic records whole lives of 1 KB messages at a rate until ctx ends, as a wire tap would, and returns how many.
// No broker carries them, so that its work does not compete with what is measured.
func (d *dashboard) traffic(ctx context.Context, rate int) (count int) {
	start, ticker := time.Now(), time.NewTicker(5*time.Millisecond)
	defer ticker.Stop()
	for ; ctx.Err() == nil; <-ticker.C {
		for due := int(time.Since(start).Seconds() * float64(rate)); count < due && ctx.Err() == nil; count++ {
			at := d.Ledger.Now()
			id := d.Ledger.NewID(at)
			d.Ledger.Record(ledger.Entry{
				ID: id, Envelope: &message.Envelope{At: at, VHost: d.vhost.Name, MessageID: strconv.Itoa(count), Copy: message.Copy{Exchange: "orders"}},
				Content: &message.Content{Body: fmt.Appendf(nil, `{"order":%d,"note":"%01000d"}`, count, at)}, Event: message.Event{Kind: message.Sent, Attempt: 1, At: at},
			},
				ledger.Entry{ID: id, Event: message.Event{Kind: message.Acked, Attempt: 1, At: d.Ledger.Now()}},
				ledger.Entry{ID: id, Event: message.Event{Kind: message.Delivered, Queue: "shipping", At: d.Ledger.Now()}},
				ledger.Entry{ID: id, Event: message.Event{Kind: message.Consumed, Queue: "shipping", At: d.Ledger.Now()}})
		}
	}
	return count
}

// TestScreenSpeed prints figures and judges none. It fails only if the newest change never reaches the screen.
func TestScreenSpeed(t *testing.T) {
	const probes, gap = 100, 97 * time.Millisecond
	for _, rate := range []int{200, 20_000} {
		t.Run(strconv.Itoa(rate), func(t *testing.T) {
			d := newDashboard(t)
			b := d.signIn(d.address, "ada", actor.Operator)
			ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
			var load sync.WaitGroup
			defer load.Wait()
			defer stop()
			began, count := time.Now(), 0
			load.Go(func() { count = d.traffic(ctx, rate) })

			b.visit("/messages?state=dead")
			browser.Eval[bool](b.Browser, watchScreen)
			var died []message.Instant
			for i := range probes {
				died = append(died, d.Ledger.Now())
				d.record(message.Envelope{MessageID: fmt.Sprint("probe-", i)}, died[i], message.Event{Kind: message.DeadLettered, Queue: "billing", Reason: "declined"})
				time.Sleep(gap)
			}
			// A machine that cannot keep up drops probes into a gap, or moves them off the page between two renders.
			newest := must(d.Ledger.List(t.Context(), ledger.Filter{State: message.StateDead}, 0, 1))(t).Items[0]
			b.WaitFor(fmt.Sprintf("painted[%q]", newest.MessageID))
			painted, delays := browser.Eval[map[string]float64](b.Browser, "painted"), []float64{}
			for i := range died {
				if at, seen := painted[fmt.Sprint("probe-", i)]; seen {
					delays = append(delays, at-float64(died[i])/1000)
				}
			}
			t.Logf("from a death to its painted row: %s; %d were never painted", spread(delays), probes-len(delays))

			for _, path := range []string{"/", "/messages"} {
				asked := time.Now()
				b.visit(path)
				loaded := time.Since(asked)
				browser.Eval[bool](b.Browser, watchScreen)
				time.Sleep(5 * time.Second)
				t.Logf("%s: live in %d ms; %d renders in 5 s; input would wait %s", path, loaded.Milliseconds(),
					browser.Eval[int](b.Browser, "renders"), spread(browser.Eval[[]float64](b.Browser, "lateness")))
			}
			stop()
			load.Wait()
			t.Logf("load: %.0f messages a second, with %d gaps in the record", float64(count)/time.Since(began).Seconds(), len(must(d.Ledger.Gaps(t.Context(), 0))(t)))
		})
	}
}
