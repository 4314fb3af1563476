package ledger

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/tracker/tracker/internal/message"
)

const (
	// longestStretch is the most pages that one goroutine reads in a row.
	longestStretch = 16
	// stretchBytes is roughly the most that the results of a stretch hold, after the match that takes them past it.
	stretchBytes = 4 << 20
	// maxWalkers leaves most connections, and on a large machine most cores, to others.
	maxWalkers = 4
	// widePage is the size from which pages are read one at a time.
	widePage = 1 << 20
)

// Derive makes something of a match, and may read its contents. It is called from several goroutines,
// and for some matches that nobody gets to see. It must keep none of the contents' bytes.
type Derive[T any] func(context.Context, *Item, *ContentReader) (T, error)

// walk reads the candidate pages in stretches and visits them in order. It starts with one page at a time, since most
// walks end within a few, and goes on to read several stretches at once.
type walk[T any] struct {
	ledger *Ledger
	filter *Filter
	order  Order
	derive Derive[T]
	// visit gets what came of each part, and says whether to go on.
	visit func(part, []T) bool

	// below is the filter's Before or, if that is zero, the position of the first message recorded after the walk began.
	below    message.Seq
	gathered []part
	// longest is the most pages that have been found to fit in a stretch.
	longest int
	reading []*stretch[T]
	idle    []*matcher
	// visited counts the pages since the last wide one.
	visited int
	readers sync.WaitGroup
	failure error
}

// stretch is some pages that are being read.
type stretch[T any] struct {
	matcher *matcher
	// done is closed when the reading stops. Until then the rest belongs to the reader.
	done   chan struct{}
	read   []readPart[T]
	unread []part
	err    error
	// wide means that it has met a wide page.
	wide bool
	// panicked is passed to the walk's caller, who may recover as if it had read the page itself.
	panicked string
}

type readPart[T any] struct {
	part
	found []T
}

func (w *walk[T]) run(ctx context.Context) error {
	l := w.ledger
	if w.below = w.filter.Before; w.below <= 0 {
		if !w.filter.Folded {
			l.catchUp(ctx)
		}
		w.below = l.NextSeq()
	}
	var err error
	if w.filter, err = l.withScopeNames(ctx, w.filter); err != nil {
		return fmt.Errorf("read messages: %w", err)
	}
	last, from := pageOf(w.below-1), pageOf(w.filter.After)
	if w.order == NewestFirst {
		from = last
	}
	ctx, cancel := context.WithCancel(ctx)
	defer w.readers.Wait()
	defer cancel()

	goOn := true
	// Whoever names many messages wants them all.
	w.longest, w.visited = longestStretch, len(w.filter.IDs)+len(w.filter.AnyIDs)+len(w.filter.Key.Values)
	err = l.candidates(ctx, w.filter, w.order, from, func(p part) bool {
		if p.from >= w.below || w.order == NewestFirst && p.to <= w.filter.After+1 {
			return false
		}
		if p = p.within(w.filter.After+1, w.below); p.isEmpty() {
			return true
		}
		// Reading ahead is kept to a fraction of what has been of use.
		if w.gathered = append(w.gathered, p); p.failures || len(w.gathered) >= min(w.visited/8, w.longest) {
			goOn = w.start(ctx, min(w.visited/8, runtime.GOMAXPROCS(0), maxWalkers-1))
		}
		return goOn
	})
	if err == nil && goOn {
		w.start(ctx, 0)
	}
	if err == nil {
		err = w.failure
	}
	if err != nil {
		return fmt.Errorf("read messages: %w", err)
	}
	return nil
}

// start begins on the gathered pages, then visits stretches until only some are left ahead. It reports whether to go on.
func (w *walk[T]) start(ctx context.Context, ahead int) bool {
	if len(w.gathered) > 0 {
		s := &stretch[T]{done: make(chan struct{}), unread: w.gathered}
		if len(w.idle) > 0 {
			s.matcher, w.idle = w.idle[0], w.idle[1:]
		} else {
			s.matcher = w.ledger.newMatcher(w.filter)
		}
		w.gathered, w.reading = nil, append(w.reading, s)
		if ahead == 0 {
			w.read(ctx, s)
		} else {
			w.readers.Go(func() { w.read(ctx, s) })
		}
	}
	for ; len(w.reading) > ahead; w.reading = w.reading[1:] {
		if !w.finish(ctx, w.reading[0]) {
			return false
		}
		w.idle = append(w.idle, w.reading[0].matcher)
	}
	return true
}

// finish visits a stretch, and reads what did not fit in it. It reports whether to go on.
func (w *walk[T]) finish(ctx context.Context, s *stretch[T]) bool {
	for {
		<-s.done
		for _, read := range s.read {
			if !w.visit(read.part, read.found) {
				return false
			}
			w.visited += read.pages()
		}
		if s.wide {
			w.visited = 0
		}
		if s.panicked != "" {
			panic(s.panicked)
		}
		if w.failure = s.err; s.err != nil || len(s.unread) == 0 {
			return s.err == nil
		}
		w.longest, s.read, s.done = len(s.read), nil, make(chan struct{})
		w.read(ctx, s)
	}
}

func (w *walk[T]) read(ctx context.Context, s *stretch[T]) {
	defer close(s.done)
	defer func() {
		if value := recover(); value != nil {
			s.panicked = fmt.Sprintf("%v\n\n%s", value, debug.Stack())
		}
	}()
	m, held := s.matcher, 0
	for m.reuseItems(); len(s.unread) > 0 && held < stretchBytes && s.err == nil; {
		next := s.unread[0]
		var instead []part
		if instead, s.err = m.load(ctx, s.unread); instead == nil && s.err == nil {
			instead = w.readLoaded(ctx, s, next, &held)
		} else if w.order == NewestFirst {
			slices.Reverse(instead)
		}
		s.unread = append(slices.DeleteFunc(instead, part.isEmpty), s.unread[1:]...)
	}
}

// readLoaded derives the matches in a part until the stretch is full, and returns what is left of the part.
func (w *walk[T]) readLoaded(ctx context.Context, s *stretch[T], p part, held *int) []part {
	m, read := s.matcher, readPart[T]{part: p}
	rest, err := m.eachMatch(ctx, p, w.order, func(item *Item) (bool, error) {
		// What is derived may be as large as what was read for it.
		before := m.contents.given
		derived, err := w.derive(ctx, item, m.contents)
		if err == nil {
			read.found, *held = append(read.found, derived), *held+m.contents.given-before+item.memory()
		}
		return *held < stretchBytes, err
	})
	if m.left = rest; len(read.found) > 0 {
		*held += min(len(m.encoded), p.pages()*maxSharedBytes) // An item's texts keep their row in memory.
	}
	s.wide = s.wide || !p.failures && len(m.encoded) > widePage
	if !rest.isEmpty() && w.order == NewestFirst {
		read.from = rest.to
	}
	s.read, s.err = append(s.read, read), err
	return []part{rest}
}
