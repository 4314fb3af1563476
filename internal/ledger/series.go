package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/team"
)

// maxBuckets is the most that a series has, until the coarsest step is reached.
const maxBuckets = 400

// Series is tallies over time.
type Series struct {
	// Step is a second, ten seconds, five minutes or an hour.
	Step time.Duration
	// Buckets are oldest first. Those in which nothing happened are left out.
	Buckets []Bucket
	Partial Partial
}

// Bucket is the tally of the step that starts At.
type Bucket struct {
	At message.Instant
	Tally
}

// Partial says why figures may be too low. It is empty if they are whole.
type Partial string

// The reasons for partial figures.
const (
	PartialPooled  Partial = "there were too many routes to count each apart, and some of this traffic may be counted only in the totals"
	PartialDamaged Partial = "some of the stored figures for this time are damaged, and are left out"
)

// Tallies returns the steps that overlap a stretch of time, at the finest resolution that suits it.
// Of the filter it heeds the scope, the vhost, and the names and patterns of queues and exchanges.
func (l *Ledger) Tallies(ctx context.Context, from, to message.Instant, f Filter) (Series, error) {
	whole := f.Scope == nil && f.VHost == "" && !f.namesExchange() && !f.namesQueue()
	step, rows, err := l.readRollups(ctx, from, to, whole)
	if err != nil {
		return Series{}, fmt.Errorf("read tallies: %w", err)
	}
	series := Series{Step: step, Buckets: make([]Bucket, 0, len(rows))}
	for i := range rows {
		at := rows[i].start()
		partial := rows[i].count(&f, func(_ Route, c counter, n int64) {
			if len(series.Buckets) == 0 || series.Buckets[len(series.Buckets)-1].At != at {
				series.Buckets = append(series.Buckets, Bucket{At: at})
			}
			series.Buckets[len(series.Buckets)-1].addCounter(c, n)
		})
		series.Partial = cmp.Or(series.Partial, partial)
	}
	return series, nil
}

// TrendsIn counts the deaths of a scope's groups that the rollups name, in equal parts of a stretch of time. Its routes have no Exchange.
func (l *Ledger) TrendsIn(ctx context.Context, scope *team.Scope, from, to message.Instant, parts int) (map[Route][]int64, error) {
	_, rows, err := l.readRollups(ctx, from, to, true)
	if err != nil {
		return nil, fmt.Errorf("read trends: %w", err)
	}
	trends := map[Route][]int64{}
	for i := 0; i < len(rows) && to > from; i++ {
		part := min(max(int(int64(rows[i].start()-from)*int64(parts)/int64(to-from)), 0), parts-1)
		rows[i].count(&Filter{Scope: scope}, func(route Route, c counter, n int64) {
			if route.Exchange, route.Addressed = "", ""; c == countDeaths && route.Cause != "" {
				if route.Cause = l.gathering.groupOf(route.VHost, route.Queue, route.Cause); trends[route] == nil {
					trends[route] = make([]int64, parts)
				}
				trends[route][part] += n
			}
		})
	}
	return trends, nil
}

// Total is the tally of the ledger's whole life, less what damage has taken.
func (l *Ledger) Total(ctx context.Context) (Tally, error) { return l.TotalIn(ctx, nil) }

// TotalIn is Total for a scope.
func (l *Ledger) TotalIn(ctx context.Context, scope *team.Scope) (Tally, error) {
	var total Tally
	rows, err := l.readLevel(ctx, levels-1, 0, 0, scope == nil)
	if err != nil {
		return Tally{}, fmt.Errorf("read the total tally: %w", err)
	}
	for i := range rows {
		rows[i].count(&Filter{Scope: scope}, func(_ Route, c counter, n int64) { total.addCounter(c, n) })
	}
	return total, nil
}

// rollupRow is a rollup, a digest or a change, as it is stored under key.
type rollupRow struct {
	// bucket is the key of the rollup that it counts in.
	bucket, key int64
	data        string
}

func (r *rollupRow) columns() []any { return []any{&r.bucket, &r.key, &r.data} }

// count visits the counters of the routes that fit a filter, and says why there may have been more.
func (r *rollupRow) count(f *Filter, visit func(Route, counter, int64)) (partial Partial) {
	pooled, routes, err := r.unpack()
	if err == nil {
		err = visitRoutes(routes, func(route Route, pairs string) {
			route.Exchange, route.Addressed = splitExchange(route.Exchange)
			fit := f.fitOf(route, pooled)
			if fit == fitsPerhaps {
				partial = cmp.Or(partial, PartialPooled)
			}
			if fit != fitsWholly && route != (Route{}) {
				return
			}
			for c, n := range eachCounter(pairs) {
				if c == countDamaged {
					partial = PartialDamaged
				} else if fit == fitsWholly {
					visit(route, c, n)
				}
			}
		})
	}
	if err != nil {
		return PartialDamaged
	}
	return partial
}

func (r *rollupRow) start() message.Instant {
	return message.Instant(r.bucket%(1<<resolutionShift)) * 1e6
}

func (l *Ledger) readRollups(ctx context.Context, from, to message.Instant, digests bool) (time.Duration, []rollupRow, error) {
	first, last, now := secondOf(from), min(secondOf(to), forever), secondOf(l.Now())
	all, level := resolutions(), 0
	for all[level].keep != forever && ((last-first)/all[level].step > maxBuckets || first < now-all[level].keep) {
		level++
	}
	rows, err := l.readLevel(ctx, level, first, last, digests)
	return time.Duration(all[level].step) * time.Second, rows, err
}

// readLevel returns, oldest first, the rollups of one resolution that cover some seconds, and the changes that belong in them.
func (l *Ledger) readLevel(ctx context.Context, level int, first, last int64, digests bool) ([]rollupRow, error) {
	res := resolutions()[level]
	// One statement, so that it counts a change once even as it is added up.
	rows, err := selectAll(ctx, l.reads, (*rollupRow).columns, `
		SELECT bucket, bucket, coalesce((SELECT data FROM rollup_digests d WHERE ?5 AND d.bucket = r.bucket), data) FROM rollups r WHERE bucket BETWEEN ?1 AND ?2
		UNION ALL SELECT ?3 + second / ?4 * ?4 AS bucket, second, data FROM rollup_changes WHERE ?3 + second / ?4 * ?4 BETWEEN ?1 AND ?2`,
		res.key(level, first), res.key(level, last), res.key(level, 0), res.step, digests)
	slices.SortFunc(rows, func(a, b rollupRow) int { return cmp.Compare(a.bucket, b.bucket) })
	return rows, err
}
