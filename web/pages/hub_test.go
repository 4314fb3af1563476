package pages

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tracker/tracker/internal/query"
)

// counter stands in for the ledger: a number that changes, and a view of it that takes time to render.
type counter struct {
	value, renders atomic.Int64
	mu             sync.Mutex
	signal         chan struct{}
}

func (c *counter) changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.signal == nil {
		c.signal = make(chan struct{})
	}
	return c.signal
}

// churn changes the number every millisecond of synctest's clock.
func (c *counter) churn(times int) {
	for range times {
		c.value.Add(1)
		c.mu.Lock()
		if c.signal != nil {
			close(c.signal)
			c.signal = nil
		}
		c.mu.Unlock()
		time.Sleep(time.Millisecond)
	}
}

func (c *counter) view(key string, cost time.Duration) source {
	return source{key: key, frame: func(context.Context) frame {
		c.renders.Add(1)
		text := strconv.FormatInt(c.value.Load(), 10)
		time.Sleep(cost)
		return frame{pieces: []string{text}}
	}}
}

func TestRendersDoNotGrowWithReadersOrChanges(t *testing.T) {
	t.Parallel()
	for cost, most := range map[time.Duration]int64{0: 1 + int64(time.Second/quickest), 50 * time.Millisecond: 5} {
		synctest.Test(t, func(t *testing.T) {
			var c counter
			h := newHub(c.changed)
			defer h.stop()
			boxes := make([]*mailbox, 100)
			for i := range boxes {
				boxes[i] = newMailbox()
				h.watch(boxes[i], c.view("n", cost))
			}
			c.churn(1000)
			if n := c.renders.Load(); n > most || n < most/2 {
				t.Errorf("a view that costs %v was rendered %d times in a second, want about %d", cost, n, most)
			}
			// Nobody has read anything yet, and so each must get exactly the newest frame.
			time.Sleep(idleRefresh / 2)
			for _, box := range boxes {
				if frames := h.take(box); len(frames) != 1 || frames["n"].pieces[0] != "1000" {
					t.Fatalf("a slow reader has %v", frames)
				}
			}
		})
	}
}

func TestViewsShareACoreFairly(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const slowViews, slowCost, quickCost = 20, 100 * time.Millisecond, time.Millisecond
		var quick, slow counter
		h := newHub(quick.changed)
		defer h.stop()
		for i := range slowViews {
			h.watch(newMailbox(), slow.view(strconv.Itoa(i), slowCost))
		}
		h.watch(newMailbox(), quick.view("quick", quickCost))
		quick.churn(3000)
		slow.renders.Store(0)
		quick.renders.Store(0)
		quick.churn(10_000)
		if spent := time.Duration(slow.renders.Load()) * slowCost; spent > 11*time.Second || spent < 5*time.Second {
			t.Errorf("slow views took %v of ten seconds, want about one core", spent)
		}
		if n, want := quick.renders.Load(), int64(10*time.Second/quickest); n < want-2 {
			t.Errorf("beside slow views, a quick one was rendered %d times, want %d", n, want)
		}
	})
}

func TestAListSlowsOnlyWhenItsRowsPassUnseen(t *testing.T) {
	t.Parallel()
	for rowsAMillisecond, interval := range map[int64]time.Duration{1: quickest, 2: whileFlooded} {
		synctest.Test(t, func(t *testing.T) {
			var c counter
			h := newHub(c.changed)
			defer h.stop()
			h.watch(newMailbox(), source{key: "rows", frame: func(context.Context) (f frame) {
				c.renders.Add(1)
				newest := c.value.Load() * rowsAMillisecond
				for i := range int64(query.PageLength) {
					f.pieces = append(f.pieces, strconv.FormatInt(newest-i, 10))
				}
				return f
			}})
			c.churn(2000)
			if n, want := c.renders.Load(), int64(2*time.Second/interval); n < want-2 || n > want+2 {
				t.Errorf("at %d rows a millisecond, the list was rendered %d times, want %d", rowsAMillisecond, n, want)
			}
		})
	}
}

func TestOnlyChangesAreSent(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var c counter
		h, early, late := newHub(c.changed), newMailbox(), newMailbox()
		defer h.stop()
		h.watch(early, c.view("n", 0))
		synctest.Wait()
		h.take(early)
		time.Sleep(time.Minute)
		if frames := h.take(early); len(frames) != 0 {
			t.Errorf("an unchanged view was sent again: %v", frames)
		}
		if h.watch(late, c.view("n", 0)); h.take(late)["n"].pieces[0] != "0" {
			t.Error("a new reader did not get the current render")
		}

		h.watch(early)
		h.watch(late)
		synctest.Wait()
		renders := c.renders.Load()
		if c.churn(500); c.renders.Load() != renders {
			t.Error("a view that nobody watches is still rendered")
		}
	})
}
