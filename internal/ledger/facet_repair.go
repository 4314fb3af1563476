package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Facets and postings can be worked out from the pages, so damage to them must stop nothing. SQLite refuses to change a
// row that it cannot parse, so both tables are made anew. A facet that is in doubt keeps its id and its postings, and gets
// the state 0. Filters and retention look at the pages of such a facet, until indexDoubtful has written them again.

const (
	partFacets = "facets"

	doubtfulFacets = "SELECT facet FROM facets WHERE state = 0"
	// doubtOrphans gives a facet to the postings that have none.
	doubtOrphans = `INSERT INTO facets (facet, state, vhost, queue, exchange, cause, send_state, step, capture, held, lead, n)
		SELECT facet, 0, '', '', CAST(facet AS TEXT), '', 0, 0, 0, false, false, sum(n) FROM postings WHERE facet NOT IN (SELECT facet FROM facets) GROUP BY facet`
	facetKeyColumns = "state, vhost, queue, exchange, cause, send_state, step, capture, held, lead"
)

// checkLists checks what lists find their pages by.
func (c *checker) checkLists(ctx context.Context) error {
	return errors.Join(c.checkFacets(ctx), c.checkPostings(ctx))
}

// checkFacets holds each facet against the copy of its key in SQLite's index, and against its postings. It reads no page.
func (c *checker) checkFacets(ctx context.Context) error {
	return c.checkCounts(ctx, "facets", `SELECT 'a count is wrong' FROM facets f WHERE n IS DISTINCT FROM (SELECT coalesce(sum(n), 0) FROM postings p WHERE p.facet = f.facet)`)
}

func (c *checker) checkPostings(ctx context.Context) error {
	return c.checkCounts(ctx, "postings", `SELECT 'a facet is missing' FROM postings WHERE facet NOT IN (SELECT facet FROM facets)`)
}

func (c *checker) checkCounts(ctx context.Context, table, faults string) error {
	if c.shared == nil {
		faults = "SELECT integrity_check FROM pragma_integrity_check('" + table + "') WHERE integrity_check != 'ok' UNION ALL " + faults
	}
	_, err := c.do("the counts of messages", func() error {
		fault, err := selectValue[string](ctx, c.q, faults+" LIMIT 1")
		if errors.Is(err, ErrDamaged) {
			fault, err = "a row cannot be read", nil
		}
		if fault != "" {
			c.found(Damage{Part: partFacets, Detail: fmt.Sprintf("the counts of messages are damaged (%.200s); the server rebuilds them, and nothing is lost", fault)})
		}
		return err
	})
	return err
}

// repairFacets goes before the fold and before what the last run left, since the damage may be what stops those.
func (l *Ledger) repairFacets(ctx context.Context, d Damage) error {
	err := l.ask(ctx, request{repair: true, work: func(tx *txn) error {
		tx.projection.evict()
		// The old rows are read on another connection: a transaction that has met damage can write no more.
		if err := tx.remakeFacets(context.WithoutCancel(ctx), l.reads); err != nil {
			return err
		}
		return tx.recordDamage(d, nil)
	}})
	if err == nil {
		err = l.ask(ctx, request{folded: true}) // This also ends a Failure.
	}
	if err != nil {
		return err
	}
	l.forgetFailedWork()
	return l.indexDoubtful(ctx)
}

func (tx *txn) remakeFacets(ctx context.Context, old querier) error {
	if tx.lane != nil { // There every row can be read and changed.
		return errors.Join(tx.exec("UPDATE facets SET n = (SELECT coalesce(sum(n), 0) FROM postings p WHERE p.facet = facets.facet)"), tx.exec(doubtOrphans))
	}
	schema, err := selectColumn[string](ctx, old, "SELECT sql FROM sqlite_schema WHERE tbl_name IN ('facets', 'postings') AND sql IS NOT NULL ORDER BY type != 'table'")
	if err != nil {
		return err
	}
	for _, statement := range slices.Concat([]string{"DROP TABLE postings", "DROP TABLE facets"}, schema) {
		if _, err := tx.conn.ExecContext(ctx, statement); err != nil {
			return refused(err)
		}
	}
	doubtful, err := tx.copyPostings(ctx, old)
	if err != nil {
		return err
	}
	facets, err := selectColumn[int64](ctx, tx, "SELECT DISTINCT facet FROM postings")
	for _, facet := range facets {
		if err == nil && !doubtful[facet] {
			err = tx.copyFacet(ctx, old, facet)
		}
	}
	return errors.Join(err, tx.exec(doubtOrphans))
}

// copyPostings copies what can be read, and returns the facets that lack a posting which SQLite's index has.
func (tx *txn) copyPostings(ctx context.Context, old querier) (doubtful map[int64]bool, err error) {
	type row struct {
		facet, page int64
		posting
	}
	doubtful = map[int64]bool{}
	add := func(r *row) (added bool) {
		// A posting of a page that never was would be taken for a sign of lost messages.
		added, err = selectValue[bool](ctx, tx, `INSERT OR IGNORE INTO postings SELECT ?1, ?2, ?3, ?4, ?5, ?6
			WHERE EXISTS (SELECT 1 FROM spans WHERE page = ?2) OR EXISTS (SELECT 1 FROM pages WHERE page = ?2) RETURNING true`,
			r.facet, r.page, r.legs, r.first, r.last, r.due)
		return added
	}
	readErr := eachRow(ctx, old, func(r *row) []any { return []any{&r.facet, &r.page, &r.legs, &r.first, &r.last, &r.due} }, func(r *row) bool {
		add(r)
		return err == nil
	}, "SELECT facet, page, n, first_at, last_at, due_at FROM postings")
	if err == nil && (readErr == nil || errors.Is(readErr, ErrDamaged)) {
		readErr = eachRow(ctx, old, func(r *row) []any { return []any{&r.facet, &r.page} }, func(r *row) bool {
			if add(r) {
				doubtful[r.facet] = true
			}
			return err == nil
		}, "SELECT facet, page FROM postings INDEXED BY postings_by_page")
	}
	if errors.Is(readErr, ErrDamaged) {
		readErr = nil
	}
	return doubtful, errors.Join(err, readErr)
}

// copyFacet copies a facet whose key SQLite's index bears out, and whose count its postings do.
func (tx *txn) copyFacet(ctx context.Context, old querier, id int64) error {
	rows, err := readable(selectAll(ctx, old, func(f *Facet) []any {
		return append(f.columns(), &f.Count, &f.Last)
	}, "SELECT "+facetKeyColumns+`, n, last_at FROM facets f WHERE facet = ?1 AND ?1 = (SELECT facet FROM facets INDEXED BY sqlite_autoindex_facets_1
		WHERE (`+facetKeyColumns+`) = (f.state, f.vhost, f.queue, f.exchange, f.cause, f.send_state, f.step, f.capture, f.held, f.lead))`, id))
	if len(rows) == 0 {
		return err
	}
	f := rows[0]
	return tx.exec("INSERT OR IGNORE INTO facets (facet, "+facetKeyColumns+`, n, last_at) SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13
		WHERE ?12 = (SELECT sum(n) FROM postings WHERE facet = ?1)`,
		id, f.State, f.VHost, f.Queue, f.Exchange, f.Cause, f.SendState, f.Step, f.Capture, f.Held, f.Lead, f.Count, f.Last)
}

// indexDoubtful writes the pages of the facets that are in doubt again, which empties those facets.
func (l *Ledger) indexDoubtful(ctx context.Context) error {
	return l.forPages(ctx, "SELECT DISTINCT page FROM postings WHERE facet IN ("+doubtfulFacets+") AND page >= ? ORDER BY page LIMIT ?", 0, func(tx *txn, p *page) error {
		p.reindex = true
		tx.markDirty(p)
		return nil
	})
}
