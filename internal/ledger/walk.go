package ledger

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"github.com/tracker/tracker/internal/message"
)

const (
	// longestStretch is the most pages that one goroutine reads in a row.
	longestStretch = 16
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
	reading  []stretch[T]
	idle     []*matcher
	visited  int
	readers  sync.WaitGroup
	failure  error
}

// stretch is some pages that are being read.
type stretch[T any] struct {
	matcher *matcher
	// pages has room for them all, and is closed after the last.
	pages chan readPage[T]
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
	err := l.candidates(ctx, w.filter, w.order, from, func(number pageNumber) bool {
		if number > last {
			return false
		}
		// Reading ahead is kept to a fraction of what has been of use.
		if w.gathered = append(w.gathered, number); len(w.gathered) >= min(w.visited/8, longestStretch) {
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
	if numbers := w.gathered; len(numbers) > 0 {
		s := stretch[T]{pages: make(chan readPage[T], len(numbers))}
		if len(w.idle) > 0 {
			s.matcher, w.idle = w.idle[0], w.idle[1:]
		} else {
			s.matcher = w.ledger.newMatcher(w.filter)
		}
		w.gathered, w.reading = nil, append(w.reading, s)
		if ahead == 0 {
			w.read(ctx, s, numbers)
		} else {
			w.readers.Go(func() { w.read(ctx, s, numbers) })
		}
	}
	for ; len(w.reading) > ahead; w.reading = w.reading[1:] {
		for page := range w.reading[0].pages {
			if w.failure = page.err; page.err != nil || !w.visit(page.number, page.found) {
				return false
			}
			w.visited++
		}
		w.idle = append(w.idle, w.reading[0].matcher)
	}
	return true
}

func (w *walk[T]) read(ctx context.Context, s stretch[T], numbers []pageNumber) {
	defer close(s.pages)
	for _, number := range numbers {
		page := readPage[T]{number: number}
		page.err = s.matcher.eachMatch(ctx, number, w.order, w.below, func(item *Item) error {
			derived, err := w.derive(ctx, item, s.matcher.contents)
			page.found = append(page.found, derived)
			return err
		})
		if s.pages <- page; page.err != nil {
			return
		}
	}
}
