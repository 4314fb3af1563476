package ledger

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// RouteTallies is the tally of each route over a recent stretch of time, without causes. If they are partial, some
// routes are missing or too low. The routes with the most failures are the last to be.
func (l *Ledger) RouteTallies(ctx context.Context, from, to message.Instant) (tallies map[Route]*Tally, partial Partial, err error) {
	var rows []rollupRow
	if span := to.Sub(from); span > 3*time.Minute && span < time.Hour {
		rows, err = l.readLevel(ctx, 1, secondOf(from), secondOf(to), false) // A tenth of the rows that a chart would read.
	} else {
		_, rows, err = l.readRollups(ctx, from, to, false)
	}
	if err != nil {
		return nil, "", fmt.Errorf("read tallies: %w", err)
	}
	tallies = map[Route]*Tally{}
	var last Route
	var tally *Tally
	for i := range rows {
		partial = cmp.Or(rows[i].count(&Filter{}, func(route Route, c counter, n int64) {
			if route.Cause = ""; route == (Route{}) || route.Queue == otherQueues {
				partial = PartialPooled
				return
			}
			if route != last {
				if last, tally = route, tallies[route]; tally == nil {
					tally = new(Tally)
					tallies[route] = tally
				}
			}
			tally.addCounter(c, n)
		}), partial)
	}
	return tallies, partial, nil
}
