package ledger

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/message"
)

const (
	scrubEvery = 24 * time.Hour
	// facetsEvery is short because a damaged facet or posting hides its messages from lists, and checking them reads no page.
	facetsEvery = time.Minute
	// A scrub works for scrubBurst without a rest, which is enough for a small ledger, and from then on for one part in scrubShare.
	scrubBurst = 250 * time.Millisecond
	scrubShare = 30
)

// Scrub checks the whole ledger at once and then daily, slowly, until ctx ends. It sets aside or mends what it finds,
// so that damage is known before somebody needs the message.
func (l *Ledger) Scrub(ctx context.Context) {
	var facets sync.WaitGroup
	defer facets.Wait()
	facets.Go(func() {
		pause(ctx, facetsEvery)
		l.scrubEvery(ctx, facetsEvery, (*checker).checkLists)
	})
	l.scrubEvery(ctx, scrubEvery, (*checker).checkAll)
}

func (l *Ledger) scrubEvery(ctx context.Context, interval time.Duration, check func(*checker, context.Context) error) {
	for ; ctx.Err() == nil; pause(ctx, interval) {
		if err := l.scrub(ctx, check); err != nil && ctx.Err() == nil {
			l.log.Error("the ledger could not be checked", "error", err)
		}
	}
}

func (l *Ledger) scrub(ctx context.Context, check func(*checker, context.Context) error) error {
	var found []Damage
	c := checker{Ledger: l, q: l.reads, found: func(d Damage) { found = append(found, d) }}
	worked := -scrubBurst
	c.step = func(work func() error) error {
		l.actOn(ctx, found) // What the last step could not read.
		began := time.Now()
		found, c.copied = nil, l.upkeep.indexed.Load()
		err := work()
		if worked += time.Since(began); worked > 10*time.Millisecond {
			pause(ctx, worked*scrubShare)
			worked = 0
		}
		return err
	}
	err := check(&c, ctx)
	l.actOn(ctx, found)
	return errors.Join(err, ctx.Err())
}

// actOn has the writer look again at a page, since it may have changed while it was being read.
func (l *Ledger) actOn(ctx context.Context, found []Damage) {
	mended := map[pageNumber]bool{}
	for _, d := range found {
		number := pageNumber(d.Place)
		switch d.Part {
		case partContent:
			number = pageOf(message.Seq(d.Place))
			fallthrough
		case partPage, partIndex:
			if !mended[number] {
				mended[number] = true
				l.mendPage(ctx, number)
			}
		case partJournal: // The next fold sets it aside.
		case partFile:
			l.noteDamage(d)
		default:
			if err := l.mendTable(ctx, d); err != nil && ctx.Err() == nil {
				l.noteDamage(d)
			}
		}
	}
}
