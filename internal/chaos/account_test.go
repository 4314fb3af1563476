//go:build linux

package chaos

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

// figure is a row of the table.
type figure string

const (
	promisedByAPI    figure = "Accepted by the API"
	promisedByTap    figure = "Confirmed through the wire tap"
	promisedDirectly figure = "Confirmed by the broker, bypassing Tracker"
	notPromised      figure = "Refused or never answered"
	replayed         figure = "Rejected, captured and replayed"
	replayedInGo     figure = "Failed in the Go consumer, and replayed"
	expired          figure = "Removed by retention, when old enough"
	keptFailures     figure = "Old failures that retention left"
	erased           figure = "Erased"
	restored         figure = "Found whole in a restored backup"
	lost             figure = "**Lost**"
	invented         figure = "**Invented**"
	altered          figure = "**Altered**"
	wrongState       figure = "**Wrong or missing in the ledger, outside a recorded gap**"
	acceptedTwice    figure = "**Accepted twice under one idempotency key**"
	deposedWrites    figure = "**Commits by a removed node or a deposed leader**"
	deposedSends     figure = "**Batches sent by a removed node**"
	wrongInGap       figure = "Out of date or missing in the ledger, inside a recorded gap"
	duplicated       figure = "Processed more than once"
	sentTwice        figure = "Of those, with a second copy not marked as redelivered"
	recordedTwice    figure = "Recorded as more than one message"
)

func figures(shared bool) []figure {
	all := []figure{promisedByAPI, promisedByTap, promisedDirectly, notPromised, replayed, replayedInGo, expired, keptFailures, erased, restored,
		lost, invented, altered, wrongState}
	if shared {
		all = append(all, acceptedTwice, deposedWrites, deposedSends)
	}
	return append(all, wrongInGap, duplicated, sentTwice, recordedTwice)
}

const (
	// transit is how long a client's frame may take to reach the wire tap.
	transit     = time.Second
	maxExamples = 8
)

type account struct {
	// oldBefore is the time before which retention may have removed what did not fail.
	oldBefore message.Instant
	gaps      []ledger.Gap
	counts    map[figure]int
	// wrong holds examples of what fails the test.
	wrong map[figure][]string
}

func (a *account) fail(name figure, format string, args ...any) {
	if a.counts[name]++; len(a.wrong[name]) < maxExamples {
		a.wrong[name] = append(a.wrong[name], fmt.Sprintf(format, args...))
	}
}

func (a *account) count(name figure, applies bool) {
	if applies {
		a.counts[name]++
	}
}

// inGap reports whether what a client did at an instant may have reached Tracker during a gap.
func (a *account) inGap(from, to message.Instant) bool {
	return from != 0 && slices.ContainsFunc(a.gaps, func(g ledger.Gap) bool { return g.From <= max(from, to).Add(transit) && from <= g.To })
}

func (a *account) gapTime() (total time.Duration) {
	for _, gap := range a.gaps {
		total += gap.To.Sub(gap.From)
	}
	return total
}

// account compares the book with a ledger whose servers have stopped.
func (b *book) account(t *testing.T, location string, oldBefore message.Instant) *account {
	l, err := ledger.Open(t.Context(), location, ledger.Options{})
	testkit.OK(t, err)
	defer l.Close()
	a := &account{oldBefore: oldBefore, counts: map[figure]int{}, wrong: map[figure][]string{}}
	a.gaps, err = l.Gaps(t.Context(), 0)
	testkit.OK(t, err)
	for _, gap := range a.gaps {
		t.Logf("gap from %s to %s: %s", clock(gap.From), clock(gap.To), gap.Reason)
	}
	for _, stranger := range b.strangers {
		a.fail(invented, "%s", stranger)
	}

	parked := maps.Clone(b.parked)
	records, contents := make([][]message.ID, len(b.entries)), l.ContentReader()
	for item, err := range l.Scan(t.Context(), ledger.Filter{}, ledger.OldestFirst) {
		testkit.OK(t, err)
		ref := item.Summary.Lead().Copy.Content
		var content message.Content
		if ref.Stored() {
			content, err = contents.Read(t.Context(), ref)
			testkit.OK(t, err)
		}
		if b.parked[item.MessageID] {
			if state := item.Summary.State(); string(content.Body) == item.MessageID && (state == message.StateDead || state == message.StateKilled) {
				delete(parked, item.MessageID)
			}
			continue
		}
		e, o := b.find(item.MessageID)
		told := story{e, o, []message.ID{item.ID}, l}
		if e == nil || e.answer == refused {
			a.fail(invented, "%s", told)
			continue
		}
		if records[o.number] = append(records[o.number], item.ID); item.Accepted && e.answer == safe && item.ID != e.id {
			a.fail(acceptedTwice, "the API gave %s: %s", e.id, told)
		}
		switch {
		case ref.Stored() && e.erased:
			a.fail(wrongState, "erased, and still has its content: %s", told)
		case ref.Stored():
			e.altered = e.altered || !bytes.Equal(content.Body, o.body())
		case e.erasing:
			a.counts[erased]++
		// A delivery may come after retention has removed the publish.
		case item.At > e.offeredAt && e.offeredAt < oldBefore && !slices.ContainsFunc(item.Events, func(e message.Event) bool { return e.Kind == message.Sent }):
		case !a.inGap(e.offeredAt, e.answeredAt):
			a.fail(wrongState, "no content: %s", told)
		}
		a.judgeRecord(told, item)
	}
	a.counts[keptFailures] = len(b.parked) - len(parked)
	for name := range parked {
		a.fail(lost, "the failure %q, or its body, is gone", name)
	}
	for number := range b.entries {
		e := &b.entries[number]
		a.judgeEntry(story{e, newOrder(b.seed, number, e.way), records[number], l})
	}
	return a
}

func (a *account) judgeEntry(told story) {
	e, o, records := told.entry, told.order, len(told.records)
	a.count([]figure{byAPI: promisedByAPI, byTap: promisedByTap, direct: promisedDirectly}[e.way], e.answer == safe)
	a.count(notPromised, e.answer != safe)
	a.count(replayed, o.poison && e.processed > 0 && o.queue != goQueue)
	a.count(replayedInGo, o.poison && e.processed > 0 && o.queue == goQueue)
	a.count(duplicated, e.processed > 1)
	a.count(sentTwice, e.copies > 1)
	a.count(recordedTwice, records > 1)
	old := e.offeredAt < a.oldBefore
	// Retention may have removed one of two records.
	foreign := records > 0 && (!old || len(e.carried) == 1) && slices.ContainsFunc(e.carried, func(c carriedID) bool { return !slices.Contains(told.records, c.id) })
	if e.altered || foreign {
		a.fail(altered, "%s", told)
	}
	switch known := e.answer == safe || e.deliveries > 0; {
	case e.due():
		a.fail(lost, "%s", told)
	case e.answer == refused && e.deliveries > 0:
		a.fail(invented, "%s", told)
	case o.queue == goQueue:
		// The server never sees these.
	case old && records == 0 && known && (e.way != direct || o.poison):
		a.counts[expired]++
	case e.way == byAPI && e.answer == safe && !old && !slices.Contains(told.records, e.id):
		a.fail(wrongState, "the id that the API gave is missing: %s", told)
	case records > 0 || !known || e.way == direct && !o.poison:
	// No gap excuses the absence of a message that Tracker held.
	case e.way == byTap && !o.poison && a.inGap(e.offeredAt, e.answeredAt):
		a.counts[wrongInGap]++
	default:
		a.fail(wrongState, "missing: %s", told)
	}
}

func (a *account) judgeRecord(told story, item *ledger.Item) {
	e, o, state := told.entry, told.order, item.Summary.State()
	want := message.StateConfirmed
	if o.queue == tappedQueue {
		want = message.StateConsumed
	}
	unseen := e.processed == 0 || o.queue == plainQueue && !o.poison
	switch {
	case item.Summary.Held():
		a.fail(wrongState, "still held: %s", told)
	case e.processed == 0 && (state == message.StateConfirmed || state == message.StateConsumed):
		a.fail(wrongState, "a success that never was: %s", told)
	case state == want:
	// Tracker cannot know more of a publish that was never answered and that it did not see again.
	case state == message.StateDead && e.way == byTap && e.answer == unanswered && unseen:
	case e.way == byTap && unseen && a.inGap(e.offeredAt, e.answeredAt),
		o.queue == tappedQueue && (a.inGap(cmp.Or(e.lastDeliveredAs(item.ID), e.handledAt), 0) || a.inGap(e.rejectedAt, 0)):
		a.counts[wrongInGap]++
	default:
		a.fail(wrongState, "want %s: %s", want, told)
	}
}

// story is what the clients and the ledger each say of a message.
type story struct {
	entry   *entry
	order   order
	records []message.ID
	ledger  *ledger.Ledger
}

func (s story) String() string {
	var text strings.Builder
	if e := s.entry; e != nil {
		fmt.Fprintf(&text, "message %d %s to %s (poison %t), offered %s, %s %s, delivered %d times, rejected %s, processed %d times, last %s",
			s.order.number, e.way, s.order.queue, s.order.poison, clock(e.offeredAt), [...]string{"unanswered", "safe", "refused"}[e.answer],
			clock(e.answeredAt), e.deliveries, clock(e.rejectedAt), e.processed, clock(e.handledAt))
		for _, c := range e.carried {
			fmt.Fprintf(&text, "\n    last delivered as %s at %s", c.id, clock(c.at))
		}
	}
	for _, id := range s.records {
		item, err := s.ledger.Get(context.Background(), id)
		if err != nil {
			return err.Error()
		}
		fmt.Fprintf(&text, "\n    the ledger has %s (%q) as %s", id, item.MessageID, item.Summary.State())
		for _, e := range item.Events {
			fmt.Fprintf(&text, "\n      %s %s %s attempt %d flags %#x node %d round %d %.50s | %.90s",
				clock(e.At), e.Kind, e.Queue, e.Attempt, e.Flags, e.Node, e.Round, e.Actor, e.Reason)
		}
	}
	return text.String()
}

func clock(at message.Instant) string {
	if at == 0 {
		return "never"
	}
	return at.Time().Format("15:04:05.000")
}
