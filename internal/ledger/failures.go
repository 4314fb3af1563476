package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// The failures table holds a second copy of each failed message, in the order of its facet. A selection of failures
// reads that, and so nothing else. Pages and failures each stand in for the other when it is damaged.
const (
	// A row's key is its facet, then its page.
	facetShift = 33
	// maxFailureCopies bounds the bytes of a message's copies. One that failed in very many queues is read from its page.
	maxFailureCopies = 256 << 10
	// packedFrom is the size from which a row is worth packing.
	packedFrom = 1 << 10

	// A part that has more failed legs or bytes than this is read in halves.
	maxPartLegs  = 2048
	maxPartBytes = 4 << 20
)

const failureStates = 1<<message.StateDead | 1<<message.StateRejected | 1<<message.StateKilled

func isFailure(state message.State) bool { return int64(1)<<state&failureStates != 0 }

func failureKey(facet int64, page pageNumber) int64 { return facet<<facetShift | int64(page) }

func pageOfFailure(key int64) pageNumber { return pageNumber(key % (1 << facetShift)) }

func (tx *txn) writeFailures(key int64, records []byte) error {
	if len(records) == 0 {
		return tx.exec("DELETE FROM failures WHERE posting = ?", key)
	}
	pr, with := &tx.projection, codecRaw
	if len(records) >= packedFrom {
		with = codecMinLZ
	}
	pr.packed = tx.ledger.zstd.seal(pr.packed, with, key, records)
	return tx.exec("INSERT OR REPLACE INTO failures VALUES (?, ?)", key, pr.packed)
}

// failureRecords splits rows into records, oldest first and each once. It also counts the rows that could be read.
func (l *Ledger) failureRecords(records []record, rows []storedRow, buffer []byte) (_ []record, intact int, _ []byte) {
	for _, row := range rows {
		start := len(buffer)
		buffer, _ = l.zstd.unseal(buffer, row.key, row.data) // A damaged one adds nothing, and is not counted.
		if more, err := appendRecords(records, pageOfFailure(row.key), buffer[start:]); err == nil && len(buffer) > start {
			records, intact = more, intact+1
		}
	}
	slices.SortFunc(records, func(a, b record) int { return cmp.Compare(a.seq, b.seq) })
	return slices.CompactFunc(records, func(a, b record) bool { return a.seq == b.seq }), intact, buffer
}

// loadFailures reads the failures that the filter's facets have in a part, or else says which parts to read in its place.
func (m *matcher) loadFailures(ctx context.Context, p part) (instead []part, err error) {
	l, first, last := m.ledger, pageOf(p.from), pageOf(p.to-1)
	facets, args := l.facetQuery(m.Filter)
	args = append([]any{first, last}, args...)
	postings, failures := " FROM postings WHERE page BETWEEN ?1 AND ?2 AND facet IN ("+facets+")",
		" FROM (SELECT ?1 AS first, ?2 AS last) bounds, ("+facets+") f CROSS JOIN failures WHERE posting BETWEEN (facet << 33) + first AND (facet << 33) + last"

	type size struct{ rows, legs int }
	sizes, err := selectAll(ctx, l.reads, func(s *size) []any { return []any{&s.rows, &s.legs} }, "SELECT count(*), coalesce(sum(n), 0)"+postings, args...)
	if err != nil {
		return nil, err
	}
	tooLarge, bytes := first < last && sizes[0].legs > maxPartLegs, 0
	if m.rows = m.rows[:0]; !tooLarge {
		err = eachRow(ctx, l.reads, (*storedRow).columns, func(row *storedRow) bool {
			m.rows, bytes = append(m.rows, *row), bytes+unpackedSize(row.data)
			tooLarge = first < last && bytes > maxPartBytes
			return !tooLarge
		}, "SELECT posting, data"+failures, args...)
	}
	if err != nil && !errors.Is(err, ErrDamaged) {
		return nil, err
	} else if middle := ((first + last + 1) / 2).seq(0); tooLarge {
		return []part{{p.from, middle, true}, {middle, p.to, true}}, nil
	}
	var intact int
	if m.records, intact, m.encoded = l.failureRecords(m.records[:0], m.rows, m.encoded[:0]); intact == sizes[0].rows && intact == len(m.rows) {
		return nil, nil
	}
	// Some copy is damaged, was never made, or changed between the two statements.
	pages, err := selectColumn[pageNumber](ctx, l.reads, "SELECT page"+postings, args...)
	for _, row := range m.rows {
		if pages = append(pages, pageOfFailure(row.key)); !hasIntactSeal(row.key, row.data) {
			l.suspectPage(pageOfFailure(row.key))
		}
	}
	slices.Sort(pages)
	for _, number := range slices.Compact(pages) {
		instead = append(instead, number.part().within(p.from, p.to))
	}
	m.records = m.records[:0]
	return instead, err
}
