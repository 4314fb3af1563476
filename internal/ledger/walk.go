package ledger

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/tracker/tracker/internal/message"
)

const (
	// longestStretch is the most pages that one goroutine reads in a row.
	longestStretch = 16
	// stretchBytes is roughly the most that the results of a stretch hold, after the page that takes them past it.
	stretchBytes = 8 << 20
	// eventBytes is roughly what a decoded event takes, with its share of the summary.
	eventBytes = 256
	// maxWalkers leaves most connections, and on a large machine most cores, to others.
	maxWalkers = 4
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
	// below leaves out the messages from a position on. Zero stands for those recorded after the walk began.
	below  message.Seq
	derive Derive[T]
	// visit gets what came of each page, and says whether to go on.
	visit func(pageNumber, []T) bool

	gathered []pageNumber
	// longest is the most pages that have been found to fit in a stretch.
	longest int
	reading []*stretch[T]
	idle    []*matcher
	visited int
	readers sync.WaitGroup
	failure error
}

// stretch is some pages that are being read.
type stretch[T any] struct {
	matcher *matcher
	// pages has room for them all, and is closed when the reading stops. Until then the rest belongs to the reader.
	pages  chan readPage[T]
	unread []pageNumber
	// panicked is passed to the walk's caller, who may recover as if it had read the page itself.
	panicked string
}

type readPage[T any] struct {
	number pageNumber
	found  []T
	err    error
}

func (w *walk[T]) run(ctx context.Context) error {
	l := w.ledger
	if w.below <= 0 {
		if !w.filter.Folded {
			l.catchUp(ctx)
		}
		w.below = l.NextSeq()
	}
	last, from := pageOf(w.below-1), pageOf(w.filter.After)
	if w.order == NewestFirst {
		from = last
	}
	ctx, cancel := context.WithCancel(ctx)
	defer w.readers.Wait()
	defer cancel()

	goOn := true
	w.longest = longestStretch
	err := l.candidates(ctx, w.filter, w.order, from, func(number pageNumber) bool {
		if number > last {
			return false
		}
		// Reading ahead is kept to a fraction of what has been of use.
		if w.gathered = append(w.gathered, number); len(w.gathered) >= min(w.visited/8, w.longest) {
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
		s := &stretch[T]{pages: make(chan readPage[T], len(w.gathered)), unread: w.gathered}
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
		before := w.visited
		for page := range s.pages {
			if w.failure = page.err; page.err != nil || !w.visit(page.number, page.found) {
				return false
			}
			w.visited++
		}
		if s.panicked != "" {
			panic(s.panicked)
		}
		if len(s.unread) == 0 {
			return true
		}
		w.longest, s.pages = w.visited-before, make(chan readPage[T], len(s.unread))
		w.read(ctx, s)
	}
}

func (w *walk[T]) read(ctx context.Context, s *stretch[T]) {
	defer close(s.pages)
	defer func() {
		if value := recover(); value != nil {
			s.panicked = fmt.Sprintf("%v\n\n%s", value, debug.Stack())
		}
	}()
	m := s.matcher
	for held := 0; len(s.unread) > 0 && held < stretchBytes; s.unread = s.unread[1:] {
		page := readPage[T]{number: s.unread[0]}
		page.err = m.eachMatch(ctx, page.number, w.order, w.below, func(item *Item) error {
			// What is derived may be as large as what was read for it.
			before := m.contents.given
			derived, err := w.derive(ctx, item, m.contents)
			held += m.contents.given - before + len(item.Events)*eventBytes
			page.found = append(page.found, derived)
			return err
		})
		if len(page.found) > 0 {
			held += len(m.encoded) // An item's texts keep their whole page in memory.
		}
		if s.pages <- page; page.err != nil {
			return
		}
	}
}
