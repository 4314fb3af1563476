package ledger

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/payload"
)

// matcher applies a filter to one page after another. It is not safe for concurrent use.
type matcher struct {
	*Filter
	ledger   *Ledger
	ids      map[message.ID]bool
	hints    []*textSearch
	contents *ContentReader

	encoded []byte
	records []record
	scratch Item
}

func (l *Ledger) newMatcher(f *Filter) *matcher {
	m := &matcher{Filter: f, ledger: l, contents: l.ContentReader()}
	m.contents.recycles = true
	for _, hint := range f.Hints {
		m.hints = append(m.hints, newTextSearch(hint))
	}
	if f.IDs != nil {
		m.ids = make(map[message.ID]bool, len(f.IDs))
		for _, id := range f.IDs {
			m.ids[id] = true
		}
	}
	return m
}

// eachMatch visits a page's matches below a position.
func (m *matcher) eachMatch(ctx context.Context, number pageNumber, order Order, below message.Seq, visit func(*Item) error) (err error) {
	if m.encoded, err = m.ledger.unpackPage(ctx, m.ledger.reads, number, m.encoded[:0]); err != nil {
		return err
	}
	if m.records, err = appendRecords(m.records[:0], number, string(m.encoded)); err != nil {
		return err
	}
	if order == NewestFirst {
		slices.Reverse(m.records)
	}
	for _, r := range m.records {
		if r.seq >= below || r.seq <= m.After || !m.mayMatch(&r) {
			continue
		}
		if possible, err := m.mayHaveHints(ctx, &r); err != nil {
			return err
		} else if !possible {
			continue
		}
		item := &Item{ledger: m.ledger}
		if err := r.decode(item); err != nil {
			return err
		}
		if matches, err := m.matches(ctx, item); err != nil {
			return err
		} else if !matches {
			continue
		}
		if err := visit(item); err != nil {
			return err
		}
	}
	return nil
}

// mayMatch spares most messages of a selective filter the cost of being decoded.
func (m *matcher) mayMatch(r *record) bool {
	return (m.State == 0 || r.states&(1<<m.State) != 0) && (m.ids == nil || m.ids[r.id]) &&
		strings.Contains(r.rest, m.MessageID) && strings.Contains(r.rest, m.CorrelationID) && (m.Queue == NoQueue || strings.Contains(r.rest, m.Queue))
}

func (m *matcher) mayHaveHints(ctx context.Context, r *record) (bool, error) {
	if len(m.hints) == 0 {
		return true, nil
	}
	if err := r.decodeEvents(&m.scratch); err != nil {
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
		if hint.in(content.Body) || hint.in(content.Properties) || payload.IsCompressed(content.Properties, content.Body) {
			return true, nil
		}
	}
	return false, nil
}

func (m *matcher) matches(ctx context.Context, item *Item) (bool, error) {
	if m.ids != nil && !m.ids[item.ID] || !admits(m.VHost, item.VHost) || !admits(m.Exchange, item.ExchangeName()) ||
		!admits(m.MessageID, item.MessageID) || !admits(m.CorrelationID, item.CorrelationID) || !admits(m.Parent, item.Parent) ||
		!fits(m.Exchanges, item.VHost, item.ExchangeName()) || !m.hasAnyEvent(item) {
		return false, nil
	}
	leg := m.FirstLeg(item)
	if leg == nil || m.Where == nil {
		return leg != nil, nil
	}
	content, err := m.contents.Read(ctx, leg.Copy.Content)
	if errors.Is(err, ErrNotFound) && leg.Copy.Content.Stored() {
		return false, nil // Retention has just removed it.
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
