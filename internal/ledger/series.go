package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// maxBuckets is the most that a series has, until the coarsest step is reached.
const maxBuckets = 400

// Series is tallies over time.
type Series struct {
	// Step is a second, ten seconds, five minutes or an hour.
	Step time.Duration
	// Buckets are oldest first. Those in which nothing happened are left out.
	Buckets []Bucket
}

// Bucket is the tally of the step that starts At.
type Bucket struct {
	At message.Instant
	Tally
}

// Tallies returns the steps that overlap a stretch of time, at the finest resolution that suits it.
func (l *Ledger) Tallies(ctx context.Context, from, to message.Instant, route Route) (Series, error) {
	step, rows, err := l.readRollups(ctx, from, to, route)
	series := Series{Step: step, Buckets: make([]Bucket, 0, len(rows))}
	for i := 0; i < len(rows) && err == nil; i++ {
		at := rows[i].start()
		err = decodeRollup(rows[i].data, route, func(_ Route, c counter, n int64) {
			if len(series.Buckets) == 0 || series.Buckets[len(series.Buckets)-1].At != at {
				series.Buckets = append(series.Buckets, Bucket{At: at})
			}
			series.Buckets[len(series.Buckets)-1].addCounter(c, n)
		})
	}
	if err != nil {
		return Series{}, fmt.Errorf("read tallies: %w", err)
	}
	return series, nil
}

// Trends counts the deaths of every group, in equal parts of a stretch of time. Its routes have no Exchange.
func (l *Ledger) Trends(ctx context.Context, from, to message.Instant, parts int) (map[Route][]int64, error) {
	_, rows, err := l.readRollups(ctx, from, to, Route{})
	trends := map[Route][]int64{}
	for i := 0; i < len(rows) && err == nil && to > from; i++ {
		part := min(max(int(int64(rows[i].start()-from)*int64(parts)/int64(to-from)), 0), parts-1)
		err = decodeRollup(rows[i].data, Route{}, func(route Route, c counter, n int64) {
			if route.Exchange = ""; c == countDeaths {
				if trends[route] == nil {
					trends[route] = make([]int64, parts)
				}
				trends[route][part] += n
			}
		})
	}
	if err != nil {
		return nil, fmt.Errorf("read trends: %w", err)
	}
	return trends, nil
}

// Total is the tally of the ledger's whole life.
func (l *Ledger) Total(ctx context.Context) (Tally, error) {
	var total Tally
	rows, err := l.readLevel(ctx, levels-1, 0, 0, Route{})
	for i := 0; i < len(rows) && err == nil; i++ {
		err = decodeRollup(rows[i].data, Route{}, func(_ Route, c counter, n int64) { total.addCounter(c, n) })
	}
	if err != nil {
		return Tally{}, fmt.Errorf("read the total tally: %w", err)
	}
	return total, nil
}

type rollupRow struct {
	key  int64
	data string
}

func (r *rollupRow) columns() []any { return []any{&r.key, &r.data} }

func (r *rollupRow) start() message.Instant { return message.Instant(r.key%(1<<resolutionShift)) * 1e6 }

func (l *Ledger) readRollups(ctx context.Context, from, to message.Instant, route Route) (time.Duration, []rollupRow, error) {
	first, last, now := secondOf(from), min(secondOf(to), forever), time.Now().Unix()
	all, level := resolutions(), 0
	for all[level].keep != forever && ((last-first)/all[level].step > maxBuckets || first < now-all[level].keep) {
		level++
	}
	rows, err := l.readLevel(ctx, level, first, last, route)
	return time.Duration(all[level].step) * time.Second, rows, err
}

// readLevel returns, oldest first, the rollups of one resolution that cover some seconds, and the changes that belong in them.
func (l *Ledger) readLevel(ctx context.Context, level int, first, last int64, route Route) ([]rollupRow, error) {
	res := resolutions()[level]
	// One statement, so that it counts a change once even as it is added up.
	rows, err := selectAll(ctx, l.reads, (*rollupRow).columns, `
		SELECT bucket, coalesce((SELECT data FROM rollup_digests d WHERE ?5 AND d.bucket = r.bucket), data) FROM rollups r WHERE bucket BETWEEN ?1 AND ?2
		UNION ALL SELECT ?3 + second / ?4 * ?4 AS bucket, data FROM rollup_changes WHERE bucket BETWEEN ?1 AND ?2`,
		res.key(level, first), res.key(level, last), res.key(level, 0), res.step, route == Route{})
	slices.SortFunc(rows, func(a, b rollupRow) int { return cmp.Compare(a.key, b.key) })
	return rows, err
}
