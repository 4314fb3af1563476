package pages

import (
	"bytes"
	"context"
	"sync"
	"time"
)

const (
	// quickest is the least time between two renders of one view.
	quickest = 40 * time.Millisecond
	// idleRefresh catches what changes without the ledger: the clock, and the broker's health.
	idleRefresh = time.Second
	// leastRest is how many times its own cost a view rests after a render.
	leastRest = 4
)

// source makes the frames of one view. Viewers whose sources have the same key share its renders.
type source struct {
	key   string
	every time.Duration
	frame func(context.Context) []byte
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
	latest  []byte
}

// mailbox holds the newest unsent frame of each of one browser's views. A newer
// frame replaces an older one, so a slow browser costs no memory and delays nobody.
type mailbox struct {
	// unsent is guarded by the hub's mutex.
	unsent map[string][]byte
	ready  chan struct{}
}

func newHub(changed func() <-chan struct{}) *hub {
	return &hub{changed: changed, feeds: map[string]*feed{}}
}

func newMailbox() *mailbox {
	return &mailbox{unsent: map[string][]byte{}, ready: make(chan struct{}, 1)}
}

func (m *mailbox) put(key string, frame []byte) {
	m.unsent[key] = frame
	select {
	case m.ready <- struct{}{}:
	default:
	}
}

// take empties a mailbox.
func (h *hub) take(box *mailbox) map[string][]byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	frames := box.unsent
	box.unsent = map[string][]byte{}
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
		// Resting longer as views multiply keeps all of them together within one core.
		views := h.deliver(f, s.key, frame)
		rest := max(s.every, quickest, time.Since(began)*time.Duration(max(leastRest, views)))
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

// deliver hands a changed frame to the feed's readers, and returns the number of views being rendered.
func (h *hub) deliver(f *feed, key string, frame []byte) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !bytes.Equal(frame, f.latest) {
		f.latest = frame
		for box := range f.readers {
			box.put(key, frame)
		}
	}
	return len(h.feeds)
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
