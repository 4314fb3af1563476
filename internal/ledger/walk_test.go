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
	"github.com/tracker/tracker/internal/pattern"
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

// partsOf lists what a filter's index leads to.
func (f *fixture) partsOf(filter Filter) (parts []part) {
	named, err := f.withScopeNames(f.t.Context(), &filter)
	f.ok(err)
	f.ok(f.candidates(f.t.Context(), named, OldestFirst, 0, func(p part) bool {
		parts = append(parts, p)
		return true
	}))
	return parts
}

func TestFailuresOnListedPagesAreReadByRange(t *testing.T) {
	t.Parallel()
	f := newFileFixture(t)
	var want []message.ID
	filter := Filter{State: message.StateDead}
	for i := range 40 {
		f.nextSeq.Add(pageSize)
		if id := f.dead("", "no"); i < 10 && i%2 == 0 || i == 25 || i > 37 {
			want, filter.Pages = append(want, id), append(filter.Pages, pageOf(id.Seq()))
		}
	}
	for _, order := range []Order{OldestFirst, NewestFirst} {
		if got := f.scan(filter, order); !slices.EqualFunc(got, want, func(item *Item, id message.ID) bool { return item.ID == id }) {
			t.Errorf("with newest first %t, it finds %d of %d, or others", order, len(got), len(want))
		}
		slices.Reverse(want)
	}
	if parts := f.partsOf(filter); len(parts) != 3 || !parts[0].failures || parts[1].failures || !parts[2].failures {
		t.Errorf("it reads %v", parts)
	}
}

func TestAPatternOfQueuesReadsOnlyTheirPages(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, queue := range []string{"pay-in", "mail", "pay-out", "amq.gen-1", "", "mail"} {
		f.nextSeq.Add(pageSize)
		publish := f.published(queue)
		if f.Record(publish); queue != "" {
			f.Record(f.event(publish.ID, message.Event{Kind: message.Acked, Attempt: 1}), f.event(publish.ID, message.Event{Kind: message.Consumed, Queue: queue}))
		}
	}
	for text, want := range map[string][]string{
		"pay*": {"pay-in", "pay-out"}, "amq.gen-1 pay-in": {"pay-in", "amq.gen-1"}, "!mail": {"pay-in", "pay-out", "amq.gen-1", ""},
		NoQueue + " pay-in": {"pay-in", ""}, "pay*?vhost=other": nil,
	} {
		queues, err := pattern.ParseList(strings.Fields(text))
		f.ok(err)
		filter := Filter{Queues: queues}
		if got := f.scan(filter, OldestFirst); !slices.EqualFunc(got, want, func(item *Item, id string) bool { return item.MessageID == id }) {
			t.Errorf("%s finds %d of %d, or others", text, len(got), len(want))
		}
		// The counters do not tell one server-named queue from another.
		if parts := f.partsOf(filter); len(parts) > len(want)+1 {
			t.Errorf("%s reads %d pages", text, len(parts))
		}
	}
}
