package pages

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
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

func (c *counter) view(cost time.Duration) source {
	return source{key: "n", frame: func(context.Context) []byte {
		c.renders.Add(1)
		text := strconv.AppendInt(nil, c.value.Load(), 10)
		time.Sleep(cost)
		return text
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
				h.watch(boxes[i], c.view(cost))
			}
			c.churn(1000)
			if n := c.renders.Load(); n > most || n < most/2 {
				t.Errorf("a view that costs %v was rendered %d times in a second, want about %d", cost, n, most)
			}
			// Nobody has read anything yet, and so each is owed exactly the newest frame.
			time.Sleep(idleRefresh / 2)
			for _, box := range boxes {
				if frames := h.take(box); len(frames) != 1 || string(frames["n"]) != "1000" {
					t.Fatalf("a slow reader has %q", frames)
				}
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
		h.watch(early, c.view(0))
		synctest.Wait()
		h.take(early)
		time.Sleep(time.Minute)
		if frames := h.take(early); len(frames) != 0 {
			t.Errorf("an unchanged view was sent again: %q", frames)
		}
		if h.watch(late, c.view(0)); string(h.take(late)["n"]) != "0" {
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
