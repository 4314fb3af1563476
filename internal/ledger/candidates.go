package ledger

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// One query for candidates covers firstWindow pages, which most lists end within, and later ones up to widestWindow.
const (
	firstWindow  = 8
	widestWindow = 512
)

// Order is a direction through the ledger.
type Order bool

// The orders.
const (
	OldestFirst Order = false
	NewestFirst Order = true
)

// part is a range of positions: within one page, or else to be read from the failures table.
type part struct {
	from, to message.Seq
	failures bool
}

func (n pageNumber) part() part { return part{from: n.seq(0), to: (n + 1).seq(0)} }

func (p part) within(from, to message.Seq) part {
	return part{max(p.from, from), min(p.to, to), p.failures}
}

func (p part) isEmpty() bool { return p.from >= p.to }

func (p part) pages() int { return int(pageOf(p.to-1)-pageOf(p.from)) + 1 }

// candidates yields, in order and starting at from, the parts that may hold a match. It uses the narrowest index.
func (l *Ledger) candidates(ctx context.Context, f *Filter, order Order, from pageNumber, yield func(part) bool) error {
	pages, listed, err := l.listedPages(ctx, f)
	// Without its index, a key is looked for everywhere.
	if err != nil && !errors.Is(err, ErrDamaged) {
		return err
	}
	if listed && err == nil {
		slices.Sort(pages)
		if order == NewestFirst {
			slices.Reverse(pages)
		}
		pages = slices.DeleteFunc(slices.Compact(pages), func(page pageNumber) bool {
			return order == NewestFirst && page > from || order == OldestFirst && page < from
		})
		eachListedPart(pages, f.readsFailures(), yield)
		return nil
	}
	if f.Key.Rule != "" {
		return l.keyCandidates(ctx, f, order, from, yield)
	}
	for window := pageNumber(firstWindow); ; window = min(4*window, widestWindow) {
		pages, next, err := l.pagesFrom(ctx, f, order, from, window)
		if err != nil || next == from {
			return err
		}
		if from = next; f.readsFailures() && len(pages) > 0 {
			if !yield(part{slices.Min(pages).seq(0), (slices.Max(pages) + 1).seq(0), true}) {
				return nil
			}
		} else if slices.ContainsFunc(pages, func(page pageNumber) bool { return !yield(page.part()) }) {
			return nil
		}
	}
}

// eachListedPart yields the parts that cover some pages, which are in order. Failures on pages that lie close together are read by range.
func eachListedPart(pages []pageNumber, failures bool, yield func(part) bool) {
	apart := func(i, j int) pageNumber { return max(pages[i]-pages[j], pages[j]-pages[i]) }
	for len(pages) > 0 {
		n := 1
		for failures && n < len(pages) && apart(n, n-1) <= firstWindow && apart(n, 0) < widestWindow {
			n++
		}
		if !yield(part{min(pages[0], pages[n-1]).seq(0), (max(pages[0], pages[n-1]) + 1).seq(0), n > 1}) {
			return
		}
		pages = pages[n:]
	}
}

// listedPages serves the filters whose pages can be looked up all at once.
func (l *Ledger) listedPages(ctx context.Context, f *Filter) (pages []pageNumber, listed bool, err error) {
	switch {
	case f.Pages != nil:
		pages = slices.Clone(f.Pages)
	case f.IDs != nil:
		pages, err = l.pagesWithIDs(ctx, f.IDs)
	case f.AnyIDs != nil:
		pages, err = l.pagesWithAnyID(ctx, f)
	case f.MessageID != "":
		pages, err = l.pagesWithKeys(ctx, f.Lookups, f.MessageID)
	case f.CorrelationID != "":
		pages, err = l.pagesWithKeys(ctx, f.Lookups, f.CorrelationID)
	case !f.Parent.IsZero():
		pages, err = l.pagesWithKeys(ctx, f.Lookups, string(f.Parent[:]))
	case f.Action != 0:
		pages, err = selectColumn[pageNumber](ctx, l.reads, "SELECT page FROM audited_legs WHERE action = ?", f.Action)
	case f.Kind == message.Replayed || f.Kind == message.Killed || f.Kind == message.Restored:
		pages, err = selectColumn[pageNumber](ctx, l.reads, "SELECT DISTINCT page FROM audited_legs")
	default:
		return nil, false, nil
	}
	return pages, true, err
}

// idsAtOnce is how many ids one statement looks up. Each has two possible aliases.
const idsAtOnce = 256

func (l *Ledger) pagesWithIDs(ctx context.Context, ids []message.ID) (pages []pageNumber, _ error) {
	for some := range slices.Chunk(ids, idsAtOnce) {
		var aliases []any
		for _, id := range some {
			if aliases = append(aliases, id[:], new(pageAliasOf(id))[:]); id.Origin() == l.origin {
				pages = append(pages, pageOf(id.Seq()))
			}
		}
		list, args := paddedList(aliases)
		seqs, err := selectColumn[message.Seq](ctx, l.reads, "SELECT seq FROM aliases WHERE id IN "+list+" AND intact", args...)
		if err != nil {
			return nil, err
		}
		for _, seq := range seqs {
			pages = append(pages, pageOf(seq))
		}
	}
	return pages, nil
}

// pagesFrom returns the next stretch of candidates, and where the one after starts: from itself, at the end.
func (l *Ledger) pagesFrom(ctx context.Context, f *Filter, order Order, from, window pageNumber) ([]pageNumber, pageNumber, error) {
	nearest, onward, direction, step := "min", ">=", "ASC", pageNumber(1)
	if order == NewestFirst {
		nearest, onward, direction, step = "max", "<=", "DESC", -1
	}
	until := f.Until
	if until == 0 {
		until = math.MaxInt64
	}
	const spans = "SELECT page FROM spans WHERE last_at >= ? AND first_at <= ? AND page "

	facets, args := l.facetQuery(f)
	if facets == "" {
		pages, err := selectColumn[pageNumber](ctx, l.reads, spans+onward+" ? ORDER BY page "+direction+" LIMIT ?", f.Since, until, from, window)
		if len(pages) == 0 {
			return nil, from, err
		}
		return pages, pages[len(pages)-1] + step, nil
	}
	// One seek for each facet finds where its postings resume, however many it has.
	resumes := "SELECT " + nearest + "(page) FROM postings p WHERE p.facet = f.facet AND page " + onward + " ?1"
	if f.readsFailures() {
		// The failures' own keys make up for a posting that is damaged.
		copies := "(f.facet << 33) + ?1 AND ((f.facet + 1) << 33) - 1"
		if order == NewestFirst {
			copies = "f.facet << 33 AND (f.facet << 33) + ?1"
		}
		resumes = "SELECT " + nearest + "(page) FROM (SELECT (" + resumes + ") AS page UNION ALL " +
			"SELECT " + nearest + "(posting) - (f.facet << 33) FROM failures WHERE posting BETWEEN " + copies + ") firsts"
	}
	start, err := selectValue[sql.Null[pageNumber]](ctx, l.reads, "SELECT "+nearest+"(("+resumes+")) FROM ("+facets+") f", append([]any{from}, args...)...)
	if err != nil || !start.Valid {
		return nil, from, err
	}
	end := start.V + step*(window-1)
	if f.readsFailures() && f.Since == 0 && f.Until == 0 {
		return []pageNumber{start.V, max(end, 0)}, end + step, nil // The failures are read by range.
	}
	pages, err := selectColumn[pageNumber](ctx, l.reads,
		spans+"IN (SELECT page FROM postings WHERE page BETWEEN ? AND ? AND facet IN ("+facets+")) ORDER BY page "+direction,
		append([]any{f.Since, until, min(start.V, end), max(start.V, end)}, args...)...)
	return pages, end + step, err
}

// facetQuery selects the facets that the filter allows. It is empty if the filter allows all.
func (l *Ledger) facetQuery(f *Filter) (query string, args []any) {
	require := func(set bool, condition string, values ...any) {
		if set {
			query, args = query+" AND "+condition, append(args, values...)
		}
	}
	require(f.State != 0, "state = ?", f.State)
	require(f.State != 0 && f.byLead() && f.Scope == nil, "lead")
	require(f.Troubled, "(send_state > 0 OR (? >> CAST(state AS integer)) & 1 = 1)", int64(troubledStates))
	require(f.VHost != "", "vhost = ?", f.VHost)
	require(f.Exchange != "" && f.Exchange != message.DefaultExchange, "exchange = ?", f.Exchange)
	require(f.Exchange == message.DefaultExchange, "(exchange = ? OR exchange LIKE ?)", f.Exchange, addressedPrefix+"%")
	if f.names != nil {
		condition, values := f.names.condition()
		require(true, condition, values...)
	}
	require(f.Queue == NoQueue, "queue = ''")
	require(f.Queue != "" && f.Queue != NoQueue, "queue IN (?, ?)", f.Queue, pooledQueue(f.Queue))
	if f.Cause != "" {
		condition, values := l.causeCondition(f.Cause)
		require(true, condition, values...)
	}
	if query == "" {
		return "", nil
	}
	return "SELECT facet FROM facets WHERE true" + query + " UNION ALL " + doubtfulFacets, args
}
