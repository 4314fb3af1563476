package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tracker/tracker/internal/message"
)

func TestLongWalkKeepsItsOrderAndStopsWhereItIsTold(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var want []string
	for i := range 300 {
		f.nextSeq.Add(pageSize) // A page each, so that several stretches are read at once.
		entry := f.published("")
		entry.Content.Body = slices.Repeat([]byte{byte(i)}, 3000)
		f.Record(entry)
		want = append(want, string(entry.Content.Body))
	}
	failed, failAt := errors.New("failed"), message.Seq(0)
	body := func(ctx context.Context, item *Item, contents *ContentReader) (string, error) {
		if failAt != 0 && item.Seq >= failAt {
			return "", failed
		}
		content, err := contents.Read(ctx, item.Content)
		return string(content.Body), err
	}
	gather := func(order Order, most int) (got []string, _ error) {
		for one, err := range Gather(t.Context(), f.Ledger, Filter{}, order, body) {
			if err != nil || len(got) == most {
				return got, err
			}
			got = append(got, one)
		}
		return got, nil
	}
	for _, most := range []int{300, 250, 1} {
		if got, err := gather(OldestFirst, most); err != nil || !slices.Equal(got, want[:most]) {
			t.Errorf("of the first %d: got %d, or in another order (%v)", most, len(got), err)
		}
	}
	got, err := gather(NewestFirst, 300)
	if slices.Reverse(got); err != nil || !slices.Equal(got, want) {
		t.Errorf("newest first: got %d, or in another order (%v)", len(got), err)
	}
	failAt = f.scan(Filter{}, OldestFirst)[200].Seq
	if got, err := gather(OldestFirst, 300); !errors.Is(err, failed) || !slices.Equal(got, want[:200]) {
		t.Errorf("with a failure at 200: got %d and %v", len(got), err)
	}
}

// onePerPage records messages on a page each.
func (f *fixture) onePerPage(count, bodySize int) {
	for range count {
		f.nextSeq.Add(pageSize)
		entry := f.published("")
		entry.Content.Body = make([]byte, bodySize)
		f.ok(f.Commit(f.t.Context(), entry))
	}
}

func TestWalkReadsLittleAheadWhereMessagesTurnLarge(t *testing.T) {
	t.Parallel()
	const small, large = 8 * longestStretch, 3 * longestStretch
	f := newFixture(t)
	f.onePerPage(small, 10)
	f.onePerPage(large, stretchBytes/2)
	var derived atomic.Int64
	size := func(ctx context.Context, item *Item, contents *ContentReader) (int, error) {
		content, err := contents.Read(ctx, item.Content)
		if len(content.Body) > 10 {
			derived.Add(1)
		}
		return len(content.Body), err
	}
	var seen, mostAhead int64
	for got, err := range Gather(t.Context(), f.Ledger, Filter{}, OldestFirst, size) {
		if f.ok(err); got > 10 {
			mostAhead = max(mostAhead, derived.Load()-seen)
			seen++
		}
	}
	if seen != large || mostAhead > 2*maxWalkers {
		t.Errorf("saw %d of %d large messages, and up to %d were read ahead", seen, large, mostAhead)
	}
}

func TestPanicInALongWalkReachesItsCaller(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.onePerPage(40, 10)
	faulty := f.scan(Filter{}, OldestFirst)[20].Seq
	defer func() {
		if recovered := fmt.Sprint(recover()); !strings.Contains(recovered, "a parser's fault") {
			t.Errorf("recovered %s", recovered)
		}
	}()
	f.scan(Filter{Where: func(item *Item, _ message.Content) bool {
		if item.Seq == faulty {
			panic("a parser's fault")
		}
		return true
	}}, OldestFirst)
}
