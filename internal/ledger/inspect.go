package ledger

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// This file checks one page against its checksums and its indexes. It changes nothing.

// lostPage is a page that cannot be read.
type lostPage struct {
	Damage
	first, last message.Instant
}

// loadPage fills an empty page. If the page is damaged or missing, it gets the failures that were copied from it, and the loss is returned.
func (l *Ledger) loadPage(ctx context.Context, q querier, p *page, buffer *[]byte) (*lostPage, error) {
	records, err := l.readRecords(ctx, q, p.number, nil, buffer, nil)
	if err == nil {
		err = p.decode(records)
	}
	if !isUnreadable(err) {
		return nil, err
	}
	missing := errors.Is(err, ErrNotFound)
	type group struct {
		facet       int64
		queue       string
		legs        int
		lead, held  bool
		first, last message.Instant
	}
	groups, err := readable(selectAll(ctx, q, func(g *group) []any { return []any{&g.facet, &g.queue, &g.legs, &g.lead, &g.held, &g.first, &g.last} }, `
		SELECT facet, queue, p.n, lead, held, coalesce(s.first_at, p.first_at), coalesce(s.last_at, p.last_at)
		FROM postings p INDEXED BY postings_by_page JOIN facets USING (facet) LEFT JOIN spans s USING (page) WHERE page = ?`, p.number))
	if err != nil || missing && len(groups) == 0 {
		return nil, err
	}
	lost, held, queues := &lostPage{Damage: Damage{Part: partPage, Place: int64(p.number)}}, 0, map[string]bool{}
	var rows []storedRow
	for _, g := range groups {
		copies, err := readable(selectAll(ctx, q, (*storedRow).columns, "SELECT posting, data FROM failures WHERE posting = ?", failureKey(g.facet, p.number)))
		if rows = append(rows, copies...); err != nil {
			return nil, err
		}
		if lost.first, lost.last = min(cmp.Or(lost.first, g.first), g.first), max(lost.last, g.last); g.lead {
			lost.Messages += g.legs
		}
		if len(copies) == 0 {
			if queues[cmp.Or(g.queue, "no queue")] = true; g.held {
				held += g.legs
			}
		}
	}
	p.reset()
	if records, _, *buffer = l.failureRecords(nil, rows, (*buffer)[:0]); p.decode(records) != nil {
		p.reset()
		records = nil
	}
	lost.Messages = max(lost.Messages-len(records), 0)
	names := slices.Sorted(maps.Keys(queues))
	lost.Detail = fmt.Sprintf("page %d (positions %d to %d, from %s to %s UTC) cannot be read: %s lost, %d held; %s recovered from their copies",
		p.number, p.number.seq(0), p.number.seq(pageSize-1), lost.first.Time().Format(time.DateTime), lost.last.Time().Format(time.DateTime),
		counted(lost.Messages, "message"), held, counted(len(records), "failure"))
	if len(names) > 0 {
		lost.Detail += fmt.Sprintf("; the lost were in %.500s", strings.Join(names, ", "))
	}
	return lost, nil
}

// damagedContents yields each content of a page that cannot be read.
func (r *ContentReader) damagedContents(ctx context.Context, p *page, visit func(*Item, message.ContentRef) error) error {
	for item := range p.all {
		var last int64
		for ref := range item.contents {
			if ref.Offset == last {
				continue
			}
			last = ref.Offset
			_, err := r.checked(ctx, *ref)
			if isUnreadable(err) {
				err = visit(item, *ref)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func damagedContent(item *Item) Damage {
	lead := item.Summary.Lead()
	detail := fmt.Sprintf("the content of message %s (%s", item.ID, lead.State)
	if lead.Queue != "" {
		detail += " in " + lead.Queue
	}
	if item.MessageID != "" {
		detail += fmt.Sprintf(", message id %.100q", item.MessageID)
	}
	if item.Summary.Held() {
		detail += ", held"
	}
	return Damage{Part: partContent, Place: int64(item.Seq), Messages: 1, Detail: detail + ") cannot be read"}
}

// damagedIndex holds a page's index rows against its messages. copied says whether its failures should have been copied by now.
func (l *Ledger) damagedIndex(ctx context.Context, q querier, p *page, copied bool, buffer *[]byte) (*Damage, error) {
	rows := p.rows(*buffer)
	*buffer = rows.encoded
	for _, check := range []struct {
		table string
		fits  func() (bool, error)
	}{
		{"postings, facets or failures", func() (bool, error) { return p.fitsPostings(ctx, q, rows, copied) }},
		{"spans", func() (bool, error) { return p.fitsSpan(ctx, q, rows) }},
		{"aliases", func() (bool, error) { return l.fitsAliases(ctx, q, p) }},
	} {
		if fits, err := check.fits(); err != nil && !errors.Is(err, ErrDamaged) {
			return nil, err
		} else if !fits {
			return &Damage{Part: partIndex, Place: int64(p.number),
				Detail: fmt.Sprintf("an index row of page %d (in %s) does not fit its messages; the server rebuilds it, and nothing is lost", p.number, check.table)}, nil
		}
	}
	return nil, nil
}

// fitsPostings leaves causes and routing keys out, because they depend on the rules that were in force.
func (p *page) fitsPostings(ctx context.Context, q querier, rows *pageRows, copied bool) (bool, error) {
	want, got := map[facetKey]posting{}, map[facetKey]posting{}
	add := func(sums map[facetKey]posting, key facetKey, post posting) {
		key.Cause = ""
		key.Exchange, _ = splitExchange(key.Exchange)
		sum := sums[key]
		sums[key] = posting{sum.legs + post.legs, min(cmp.Or(sum.first, post.first), post.first), max(sum.last, post.last),
			min(cmp.Or(sum.due, post.due), cmp.Or(post.due, sum.due))}
	}
	for key, post := range rows.postings {
		add(want, key, post.posting)
		copied = copied && !post.uncopied
	}
	type stored struct {
		facetKey
		posting
		copied bool
	}
	whole := true
	err := eachRow(ctx, q, func(s *stored) []any {
		return []any{&s.VHost, &s.Exchange, &s.Queue, &s.State, &s.SendState, &s.Step, &s.Capture, &s.Held, &s.Lead, &s.legs, &s.first, &s.last, &s.due, &s.copied}
	}, func(s *stored) bool {
		add(got, s.facetKey, s.posting)
		whole = s.copied || !copied || !isFailure(s.State)
		return whole
	}, `SELECT vhost, exchange, queue, state, send_state, step, capture, held, lead, p.n, first_at, p.last_at, due_at,
			EXISTS (SELECT 1 FROM failures WHERE posting = (facet << 33) + page)
		FROM postings p INDEXED BY postings_by_page LEFT JOIN facets USING (facet) WHERE page = ?`, p.number)
	return err == nil && whole && maps.Equal(want, got), err
}

func (p *page) fitsSpan(ctx context.Context, q querier, rows *pageRows) (bool, error) {
	type span struct {
		first, last       message.Instant
		start, end, floor int64
		low               sql.Null[int64]
	}
	spans, err := selectAll(ctx, q, func(s *span) []any { return []any{&s.first, &s.last, &s.start, &s.end, &s.low, &s.floor} },
		"SELECT first_at, last_at, first, last, low, coalesce((SELECT min(block) FROM blocks) * ?, (SELECT min(start) FROM tail), 0) FROM spans WHERE page = ?", blockSize, p.number)
	if len(spans) == 0 {
		return err == nil && rows.first == 0, err
	}
	s := spans[0]
	low := rows.contents.start
	if low < s.floor {
		low = p.lowestContent(s.floor)
	}
	return s.first == rows.first && s.last == rows.last && (extent{s.start, s.end}) == rows.contents && (low == 0 || s.low.Valid && s.low.V <= low), nil
}

func (l *Ledger) fitsAliases(ctx context.Context, q querier, p *page) (bool, error) {
	var checked []byte
	for i := range p.slots {
		item := &p.slots[i].item // Its id and position are there even while it is packed.
		alias := l.aliasOf(item)
		if item.ID.IsZero() || alias == nil || bytes.Equal(alias, checked) {
			continue
		}
		if seq, err := readAlias(ctx, q, alias); seq != aliasedSeq(alias, item) {
			return false, err
		}
		checked = alias
	}
	return true, nil
}
