package pages

import (
	"context"
	"sync"
	"time"
)

const (
	// quickest is the least time between two frames of one view.
	quickest = 40 * time.Millisecond
	// whileFlooded is used instead while every row changes between two frames, since such frames cost the most and cannot be read.
	whileFlooded = 200 * time.Millisecond
	// soonest is the least rest after a render that found nothing new.
	soonest = 10 * time.Millisecond
	// idleRefresh catches what changes without the ledger: the clock, and the broker's health.
	idleRefresh = time.Second
	// leastRest is how many times its own cost a view rests after a render.
	leastRest = 4
	// A view's cost falls at once but rises by one part in rise, so that one render that waited for a core brings no long rest.
	rise = 4
)

// source makes the frames of one view. Viewers whose sources have the same key share its renders.
type source struct {
	key   string
	every time.Duration
	frame func(context.Context) frame
}

// hub renders each distinct view once, however many browsers show it.
type hub struct {
	changed func() <-chan struct{}

	mu        sync.Mutex
	feeds     map[string]*feed
	stopped   bool
	rendering sync.WaitGroup
}

type feed struct {
	stop    context.CancelFunc
	readers map[*mailbox]struct{}
	latest  *frame
	// cost is how long its renders have lately taken.
	cost time.Duration
}

// mailbox holds the newest unsent frame of each of one browser's views. A newer
// frame replaces an older one, so a slow browser costs no memory and delays nobody.
type mailbox struct {
	// unsent is guarded by the hub's mutex.
	unsent map[string]*frame
	ready  chan struct{}
}

func newHub(changed func() <-chan struct{}) *hub {
	return &hub{changed: changed, feeds: map[string]*feed{}}
}

func newMailbox() *mailbox {
	return &mailbox{unsent: map[string]*frame{}, ready: make(chan struct{}, 1)}
}

func (m *mailbox) put(key string, newest *frame) {
	m.unsent[key] = newest
	select {
	case m.ready <- struct{}{}:
	default:
	}
}

// take empties a mailbox.
func (h *hub) take(box *mailbox) map[string]*frame {
	h.mu.Lock()
	defer h.mu.Unlock()
	frames := box.unsent
	box.unsent = map[string]*frame{}
	return frames
}

// watch makes these the only views that a mailbox receives. Each new one starts with its current render.
func (h *hub) watch(box *mailbox, sources ...source) {
	h.mu.Lock()
	defer h.mu.Unlock()
	wanted := map[string]bool{}
	for _, s := range sources {
		if h.stopped {
			break
		}
		wanted[s.key] = true
		f := h.feeds[s.key]
		if f == nil {
			f = h.start(s)
		}
		if _, reading := f.readers[box]; !reading && f.latest != nil {
			box.put(s.key, f.latest)
		}
		f.readers[box] = struct{}{}
	}
	for key, f := range h.feeds {
		if wanted[key] {
			continue
		}
		delete(box.unsent, key)
		if delete(f.readers, box); len(f.readers) == 0 {
			f.stop()
			delete(h.feeds, key)
		}
	}
}

func (h *hub) start(s source) *feed {
	ctx, stop := context.WithCancel(context.Background())
	f := &feed{stop: stop, readers: map[*mailbox]struct{}{}}
	h.feeds[s.key] = f
	h.rendering.Go(func() { h.render(ctx, f, s) })
	return f
}

func (h *hub) render(ctx context.Context, f *feed, s source) {
	for {
		// Asked for before the render, so that a change during it is not missed.
		changed, began := h.changed(), time.Now()
		frame := s.frame(ctx)
		if ctx.Err() != nil {
			return
		}
		cost := time.Since(began)
		rest := max(s.every, soonest, h.charge(f, cost))
		rest = max(rest, h.deliver(f, s.key, &frame)-cost)
		select {
		case <-ctx.Done():
			return
		case <-time.After(rest):
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(idleRefresh - rest):
		}
	}
}

// charge records how long a render took, and returns how long to wait before the next: time for every view to render once,
// so that together they use about one core. No view counts as slower than this one, so a slow view does not delay a quick one.
func (h *hub) charge(f *feed, cost time.Duration) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f.latest == nil {
		f.cost = cost
	}
	f.cost = min(cost, f.cost+(cost-f.cost)/rise)
	var turns time.Duration
	for _, other := range h.feeds {
		turns += min(other.cost, f.cost)
	}
	return max(turns, leastRest*f.cost)
}

// deliver hands a frame to the feed's readers if it has changed, and returns the least time until the next.
func (h *hub) deliver(f *feed, key string, newest *frame) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if newest.equal(f.latest) {
		return 0
	}
	interval := quickest
	if newest.replaces(f.latest) {
		interval = whileFlooded
	}
	f.latest = newest
	for box := range f.readers {
		box.put(key, newest)
	}
	return interval
}

// stop ends every render, and waits for them.
func (h *hub) stop() {
	h.mu.Lock()
	h.stopped = true
	for _, f := range h.feeds {
		f.stop()
	}
	h.mu.Unlock()
	h.rendering.Wait()
}
