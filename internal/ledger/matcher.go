package ledger

import (
	"context"
	"errors"
	"strings"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/payload"
)

// matcher applies a filter to one page after another. It is not safe for concurrent use.
type matcher struct {
	*Filter
	ledger *Ledger
	ahead  readAhead
	pages  map[Page]bool
	ids    map[message.ID]bool
	anyIDs map[string]bool
	// anyTrackerIDs are those of AnyIDs that are one.
	anyTrackerIDs map[message.ID]bool
	hints         []*textSearch
	contents      *ContentReader
	// missed is set when anyContent does not find a content.
	missed bool

	encoded, buffer []byte
	rows            []storedRow
	records         []record
	// left is the part of the records that the last eachMatch stopped short of.
	left    part
	scratch Item
	// reading has the settings with which records are decoded.
	reading decoder
	// items holds those that a Transient filter uses again. The first few, up to given, are in use.
	items []*Item
	given int
}

func (l *Ledger) newMatcher(f *Filter) *matcher {
	m := &matcher{Filter: f, ledger: l, contents: l.ContentReader(), reading: decoder{mask: l.mask}}
	m.contents.recycles = true
	for _, hint := range f.Hints {
		m.hints = append(m.hints, newTextSearch(hint))
	}
	m.pages, m.ids, m.anyIDs, m.anyTrackerIDs = setOf(f.Pages), setOf(f.IDs), setOf(f.AnyIDs), setOf(trackerIDs(f.AnyIDs))
	return m
}

// setOf is nil for nil.
func setOf[T comparable](values []T) map[T]bool {
	if values == nil {
		return nil
	}
	set := make(map[T]bool, len(values))
	for _, value := range values {
		set[value] = true
	}
	return set
}

// reuseItems takes back the items that were given out, unless they have grown large.
func (m *matcher) reuseItems() {
	size := 0
	for _, item := range m.items {
		size += item.memory()
	}
	if m.given = 0; size > 2*stretchBytes {
		m.items = nil
	}
}

// load reads the records of the first of some parts, or else says which parts to read in its place.
func (m *matcher) load(ctx context.Context, parts []part) (instead []part, err error) {
	p, left := parts[0], m.left
	if m.left = (part{}); p == left {
		return nil, nil
	}
	clear(m.records)
	if m.records = m.records[:0]; p.failures {
		return m.loadFailures(ctx, p)
	}
	m.ahead.planned = m.ahead.planned[:0]
	for i := 0; i < min(len(parts), maxRowsAhead) && !parts[i].failures; i++ {
		m.ahead.planned = append(m.ahead.planned, int64(pageOf(parts[i].from)))
	}
	l, number := m.ledger, pageOf(p.from)
	if m.records, err = l.readRecords(ctx, l.reads, number, m.records, &m.encoded, &m.ahead); errors.Is(err, ErrDamaged) {
		// The writer sets the page aside, and brings back its failures. If it cannot, the damage is still reported.
		l.mendPage(ctx, number)
		m.records, err = l.readRecords(ctx, l.reads, number, nil, &m.encoded, nil)
	}
	if isUnreadable(err) {
		return nil, nil
	}
	return nil, err
}

// eachMatch visits the matches among the loaded records until visit returns false. It returns what is then left of the part.
func (m *matcher) eachMatch(ctx context.Context, p part, order Order, visit func(*Item) (bool, error)) (rest part, _ error) {
	for i := range m.records {
		r := &m.records[i]
		if order == NewestFirst {
			r = &m.records[len(m.records)-1-i]
		}
		if r.seq < p.from || r.seq >= p.to {
			continue
		}
		item, err := m.match(ctx, r)
		goOn := true
		if item != nil {
			goOn, err = visit(item)
		}
		switch {
		case err != nil:
			return part{}, err
		case !goOn && order == NewestFirst:
			return p.within(p.from, r.seq), nil
		case !goOn:
			return p.within(r.seq+1, p.to), nil
		}
	}
	return part{}, nil
}

// match returns a record's item if it matches.
func (m *matcher) match(ctx context.Context, r *record) (*Item, error) {
	// These tests spare most messages of a selective filter the cost of being decoded.
	if m.State != 0 && r.states&(1<<m.State) == 0 || m.ids != nil && !m.ids[r.id] || m.pages != nil && !m.pages[pageOf(r.seq)] {
		return nil, nil
	}
	if r.compressed {
		r = new(r.expanded(&m.buffer))
	}
	if m.Queue != NoQueue && !strings.Contains(r.rest, m.Queue) || m.byEnvelope() && !m.hasEnvelope(r) {
		return nil, nil
	}
	if possible, err := m.mayHaveHints(ctx, r); !possible {
		return nil, err
	}
	if m.given == len(m.items) {
		m.items = append(m.items, &Item{ledger: m.ledger})
	}
	item := m.items[m.given]
	if err := r.decode(m.reading, item); err != nil {
		return nil, err
	}
	if m.ledger.mask.refresh(ctx, m.ledger.ContentReader, item); !m.unmasked {
		item.conceal()
	}
	if !item.narrow(m.Scope) {
		return nil, nil
	}
	if matches, err := m.matches(ctx, item); !matches {
		return nil, err
	}
	if m.Transient {
		m.given++
	} else {
		m.items[m.given] = &Item{ledger: m.ledger}
	}
	return item, nil
}

// hasEnvelope decodes no more than that. A damaged one passes, to be reported.
func (m *matcher) hasEnvelope(r *record) bool {
	d, e := decoder{rest: r.rest}, &m.scratch.Envelope
	d.envelope(e)
	return d.err != nil || admits(m.VHost, e.VHost) && admits(m.Exchange, e.ExchangeName()) && fits(m.Exchanges, e.VHost, e.ExchangeName()) &&
		admits(m.MessageID, e.MessageID) && admits(m.CorrelationID, e.CorrelationID) && admits(m.Parent, e.Parent) &&
		(m.anyIDs == nil || m.anyIDs[e.MessageID] || m.anyIDs[e.CorrelationID] || m.anyTrackerIDs[r.id])
}

func (m *matcher) mayHaveHints(ctx context.Context, r *record) (bool, error) {
	if len(m.hints) == 0 {
		return true, nil
	}
	if err := r.decodeEvents(decoder{}, &m.scratch); err != nil {
		return false, err
	}
	for i, hint := range m.hints {
		if possible, err := m.mayHave(ctx, r, hint); !possible {
			m.hints[0], m.hints[i] = hint, m.hints[0] // It will probably rule out the next one too.
			return false, err
		}
	}
	return true, nil
}

// mayHave needs the record decoded in scratch.
func (m *matcher) mayHave(ctx context.Context, r *record, hint *textSearch) (bool, error) {
	if hint.id == r.id || hint.in([]byte(r.rest)) {
		return true, nil
	}
	for ref := range m.scratch.contents {
		content, err := m.contents.Read(ctx, *ref)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return false, err
		}
		if hint.in(content.Body) || hint.inProperties(content.Properties) || payload.IsEncoded(content.Properties, content.Body) {
			return true, nil
		}
	}
	return false, nil
}

func (m *matcher) matches(ctx context.Context, item *Item) (bool, error) {
	if !m.hasAnyEvent(item) {
		return false, nil
	}
	leg := m.FirstLeg(item)
	if leg == nil {
		return false, nil
	} else if found, err := m.inAnyCopy(ctx, item); !found || m.Where == nil {
		return found, err
	}
	content, err := m.contents.Read(ctx, leg.Copy.Content)
	if errors.Is(err, ErrNotFound) && leg.Copy.Content.Stored() {
		return false, nil // Retention has just removed it, or it has just been found damaged.
	} else if err != nil && !errors.Is(err, ErrNotFound) {
		return false, err
	}
	return m.Where(item, content), nil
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
