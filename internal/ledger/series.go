package ledger

import (
	"context"
	"fmt"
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
	step, rows, err := l.readRollups(ctx, from, to)
	series := Series{Step: step, Buckets: make([]Bucket, 0, len(rows))}
	for i := 0; i < len(rows) && err == nil; i++ {
		bucket, happened := Bucket{At: rows[i].start()}, false
		err = decodeRollup(rows[i].data, route, func(_ Route, c counter, n int64) {
			bucket.addCounter(c, n)
			happened = true
		})
		if happened {
			series.Buckets = append(series.Buckets, bucket)
		}
	}
	if err != nil {
		return Series{}, fmt.Errorf("read tallies: %w", err)
	}
	return series, nil
}

// Trends counts the deaths of every group, in equal parts of a stretch of time. Its routes have no Exchange.
func (l *Ledger) Trends(ctx context.Context, from, to message.Instant, parts int) (map[Route][]int64, error) {
	_, rows, err := l.readRollups(ctx, from, to)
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
	encoded, err := selectValue[string](ctx, l.reads, "SELECT data FROM rollups WHERE bucket = ?", (levels-1)<<resolutionShift)
	if err == nil {
		err = decodeRollup(encoded, Route{}, func(_ Route, c counter, n int64) { total.addCounter(c, n) })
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

func (r rollupRow) start() message.Instant { return message.Instant(r.key%(1<<resolutionShift)) * 1e6 }

func (l *Ledger) readRollups(ctx context.Context, from, to message.Instant) (time.Duration, []rollupRow, error) {
	first, last, now := secondOf(from), min(secondOf(to), forever), time.Now().Unix()
	all, level := resolutions(), 0
	for all[level].keep != forever && ((last-first)/all[level].step > maxBuckets || first < now-all[level].keep) {
		level++
	}
	res := all[level]
	rows, err := selectAll(ctx, l.reads, func(r *rollupRow) []any { return []any{&r.key, &r.data} },
		"SELECT bucket, data FROM rollups WHERE bucket BETWEEN ? AND ?", res.key(level, first), res.key(level, last))
	return time.Duration(res.step) * time.Second, rows, err
}
