package ledger

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/tracker/tracker/internal/message"
)

// NoQueue is the Queue of a Filter that selects the publishes that reached none. Brokers reserve such names.
const NoQueue = "amq.none"

// Filter selects the messages that meet every field that is set.
type Filter struct {
	// IDs, if not nil, lists the only messages that can match.
	IDs []message.ID
	// State is the one that a message shows or, together with any of the next three, that of the matching leg.
	State message.State
	// Queue, Cause and Source, the queue that it was captured from, are those of one leg.
	Queue, Cause, Source string
	VHost                string
	// Exchange names the one that the message was first published to; the default is message.DefaultExchange.
	Exchange                 string
	MessageID, CorrelationID string
	Parent                   message.ID
	// Since and Until (inclusive), Kind, Actor and Action must all fit one event.
	Since, Until message.Instant
	Kind         message.Kind
	Actor        string
	Action       message.ActionID
	// Text is looked for, in any case, in ids, routes, reasons, properties, headers and the body.
	Text string
	// Where has the last word. It gets the content of the first matching leg, which is empty if none is stored.
	Where func(*Item, message.Content) bool

	// After leaves out the messages up to a position.
	After message.Seq
	// Folded reads what is there now. Otherwise a read first has the writer fold what was recorded before it.
	Folded bool
}

func admits[T comparable](want, have T) bool {
	var anything T
	return want == anything || want == have
}

// HasLeg reports whether a leg fits the filter's State, Queue, Cause and Source.
func (f *Filter) HasLeg(leg *message.Leg) bool {
	return admits(f.State, leg.State) && admits(f.Queue, cmp.Or(leg.Queue, NoQueue)) && admits(f.Source, leg.Source) &&
		(f.Cause == "" || f.Cause == CauseOf(leg))
}

// HasEvent reports whether an event fits the filter's Since, Until, Kind, Actor and Action.
func (f *Filter) HasEvent(e *message.Event) bool {
	return f.covers(e.At) && admits(f.Kind, e.Kind) && admits(f.Actor, e.Actor) && admits(f.Action, e.Action)
}

func (f *Filter) covers(at message.Instant) bool {
	return at >= f.Since && (f.Until == 0 || at <= f.Until)
}

func (f *Filter) byLead() bool { return f.Queue == "" && f.Cause == "" && f.Source == "" }

// matcher applies a filter to one message after another.
type matcher struct {
	*Filter
	ids      map[message.ID]bool
	text     *textSearch
	contents *ContentReader
}

func (l *Ledger) newMatcher(f *Filter) *matcher {
	m := &matcher{Filter: f, text: newTextSearch(f.Text), contents: l.ContentReader()}
	if f.IDs != nil {
		m.ids = make(map[message.ID]bool, len(f.IDs))
		for _, id := range f.IDs {
			m.ids[id] = true
		}
	}
	return m
}

// mayMatch spares most messages of a selective filter the cost of being decoded.
func (m *matcher) mayMatch(r *record) bool {
	return (m.State == 0 || r.states&(1<<m.State) != 0) && (m.ids == nil || m.ids[r.id]) &&
		strings.Contains(r.rest, m.MessageID) && strings.Contains(r.rest, m.CorrelationID) && (m.Queue == NoQueue || strings.Contains(r.rest, m.Queue))
}

func (m *matcher) matches(ctx context.Context, item *Item) (bool, error) {
	if m.ids != nil && !m.ids[item.ID] || !admits(m.VHost, item.VHost) || !admits(m.Exchange, item.ExchangeName()) ||
		!admits(m.MessageID, item.MessageID) || !admits(m.CorrelationID, item.CorrelationID) || !admits(m.Parent, item.Parent) ||
		!m.hasAnyEvent(item) {
		return false, nil
	}
	leg := m.firstLeg(item)
	if leg == nil {
		return false, nil
	}
	found := m.text == nil || m.text.inDescription(item)
	if found && m.Where == nil {
		return true, nil
	}
	content, err := m.contents.Read(ctx, leg.Copy.Content)
	if errors.Is(err, ErrNotFound) && leg.Copy.Content.Stored() {
		return false, nil // Retention has just removed it.
	} else if err != nil && !errors.Is(err, ErrNotFound) {
		return false, err
	}
	found = found || m.text.in(content.Body) || m.text.in(content.Properties)
	return found && (m.Where == nil || m.Where(item, content)), nil
}

func (m *matcher) hasAnyEvent(item *Item) bool {
	if m.Kind == 0 && m.Actor == "" && m.Action == 0 && m.covers(item.At) {
		return true
	}
	for i := range item.Events {
		if m.HasEvent(&item.Events[i]) {
			return true
		}
	}
	return false
}

func (m *matcher) firstLeg(item *Item) *message.Leg {
	if m.byLead() {
		if lead := item.Summary.Lead(); m.HasLeg(lead) {
			return lead
		}
		return nil
	}
	for i := range item.Summary.Legs {
		if leg := &item.Summary.Legs[i]; m.HasLeg(leg) {
			return leg
		}
	}
	return nil
}
