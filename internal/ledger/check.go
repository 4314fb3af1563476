package ledger

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/message"
)

// checkedAtOnce is how many rows or pages one statement or transaction of a check covers.
const checkedAtOnce = 32

// checker reads a whole ledger, for Verify and for the server's scrub. It changes nothing.
type checker struct {
	*Ledger
	q querier
	// copied says whether every failure should have its copy by now.
	copied bool
	found  func(Damage)
	// step, if set, wraps each small piece of the work.
	step func(work func() error) error

	page   *page
	buffer []byte
}

// do goes on past a part of the file that SQLite cannot read.
func (c *checker) do(what string, work func() error) (ok bool, err error) {
	if c.step != nil {
		err = c.step(work)
	} else {
		err = work()
	}
	if errors.Is(err, ErrDamaged) {
		c.found(Damage{Part: partFile, Place: int64(checksum(0, []byte(what))), Detail: what + " cannot be read: " + err.Error()})
		return false, nil
	}
	return err == nil, err
}

func (c *checker) checkAll(ctx context.Context) error {
	if err := c.checkSmallTables(ctx); err != nil {
		return err
	}
	for _, table := range [][2]string{{"tail", "start"}, {"failures", "posting"}, {"failure_blocks", "block"}, {"kept", "start"}, {"blocks", "block"}} {
		if err := c.checkSeals(ctx, table[0], table[1]); err != nil {
			return err
		}
	}
	return c.checkPages(ctx)
}

// checkSmallTables checks the rows that carry a checksum of their own, and the facets.
func (c *checker) checkSmallTables(ctx context.Context) error {
	if err := c.checkLists(ctx); err != nil {
		return err
	}
	var tables []string
	var err error
	if c.shared == nil { // PostgreSQL checks its own pages as it reads them.
		tables, err = selectColumn[string](ctx, c.q, "SELECT t.name FROM sqlite_schema t, pragma_table_xinfo(t.name) c WHERE t.type = 'table' AND c.name = 'intact'")
	}
	if err != nil {
		return err
	}
	for _, table := range tables {
		_, err := c.do("the table "+table, func() error {
			n, err := selectValue[int](ctx, c.q, "SELECT count(*) FROM "+table+" WHERE NOT intact")
			if table == partJournal && n > 0 {
				c.found(damagedBatch(0))
			} else if n > 0 {
				c.found(Damage{Part: table, Place: int64(n), Detail: fmt.Sprintf("the table %s has %s with a wrong checksum, which Tracker leaves out", table, counted(n, "row"))})
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	_, err = c.do("the figures", func() error { return c.checkFigures(ctx) })
	return err
}

func (c *checker) checkFigures(ctx context.Context) error {
	for table, key := range rollupTables() {
		err := eachRow(ctx, c.q, (*rollupRow).columns, func(row *rollupRow) bool {
			if _, _, err := row.unpack(); err != nil {
				c.found(damagedRow(table, row.key))
			}
			return true
		}, "SELECT 0, "+key+", data FROM "+table)
		if err != nil {
			return err
		}
	}
	rows, err := selectColumn[string](ctx, c.q, "SELECT data FROM continuity")
	for i, row := range rows {
		if _, err := withoutChecksum(row); err != nil {
			c.found(damagedRow("continuity", int64(i+1)))
		}
	}
	return err
}

func (c *checker) checkSeals(ctx context.Context, table, key string) error {
	query := strings.NewReplacer("KEY", key, "TABLE", table).Replace("SELECT KEY, data FROM TABLE WHERE KEY > ? ORDER BY KEY LIMIT ?")
	for after, more := int64(math.MinInt64), true; more; {
		before := after
		ok, err := c.do("the table "+table, func() error {
			return eachRow(ctx, c.q, (*storedRow).columns, func(row *storedRow) bool {
				if after = max(after, row.key); hasIntactSeal(row.key, row.data) {
					return true
				}
				var err error
				if c.buffer, err = c.zstd.unseal(c.buffer[:0], row.key, row.data); err != nil {
					c.found(damagedRow(table, row.key))
				}
				return true
			}, query, after, checkedAtOnce)
		})
		if more = ok && after > before; err != nil {
			return err
		}
	}
	return nil
}

// checkPages checks each page that any table knows of.
func (c *checker) checkPages(ctx context.Context) error {
	for from := pageNumber(math.MinInt64); ; {
		var pages []pageNumber
		for _, table := range []string{"pages", "spans", "postings INDEXED BY postings_by_page"} {
			_, err := c.do("the table "+strings.Fields(table)[0], func() error {
				some, err := selectColumn[pageNumber](ctx, c.q, "SELECT DISTINCT page FROM "+table+" WHERE page > ? ORDER BY page LIMIT ?", from, checkedAtOnce)
				pages = append(pages, slices.DeleteFunc(some, func(n pageNumber) bool { return n <= from })...)
				return err
			})
			if err != nil {
				return err
			}
		}
		slices.Sort(pages)
		if pages = slices.Compact(pages); len(pages) == 0 {
			return nil
		}
		for _, from = range pages[:min(len(pages), checkedAtOnce)] {
			if _, err := c.do(fmt.Sprint("page ", from), func() error { return c.checkPage(ctx, from) }); err != nil {
				return err
			}
		}
	}
}

func (c *checker) checkPage(ctx context.Context, number pageNumber) error {
	if c.page == nil {
		c.page = &page{}
	}
	p := c.page
	defer p.reset() // A scrub rests between pages, and a wide one is large.
	p.number = number
	lost, err := c.loadPage(ctx, c.q, p, &c.buffer)
	if err != nil {
		return err
	}
	if lost != nil {
		c.found(lost.Damage)
	} else if damage, err := c.damagedIndex(ctx, c.q, p, c.copied, &c.buffer); err != nil {
		return err
	} else if damage != nil {
		c.found(*damage)
	}
	contents := c.contentReader(c.q)
	contents.recycles = true
	return contents.damagedContents(ctx, p, func(item *Item, _ message.ContentRef) error {
		c.found(damagedContent(item))
		return nil
	})
}
