package ledger

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/message"
)

// rollupsAtOnce is how many rollups are read, or written, together.
const rollupsAtOnce = 16

// goneCauses decides which causes an erasure takes out of charts, groups and rules.
// A cause that a message in the ledger still has is never among them.
type goneCauses struct {
	// orphans were those of erased messages, and of no other death on record.
	// It also has the erased routing keys of the default exchange, as countedExchange gives them.
	orphans map[string]bool
	inUse   map[string]bool
	values  Blanker
	// known has the answer for each cause that has been met.
	known map[string]bool
}

func (g *goneCauses) any() bool { return len(g.orphans) > 0 || len(g.values.values) > 0 }

func (g *goneCauses) has(cause string) bool {
	if cause == "" || cause == Erased || g.inUse[cause] {
		return false
	}
	gone, known := g.known[cause]
	if !known {
		gone = g.orphans[cause] || g.values.finds(cause)
		g.known[strings.Clone(cause)] = gone // A copy, because the cause is part of a whole row.
	}
	return gone
}

// findGoneCauses reads the causes of the messages that are left, and of all deaths so far.
func (l *Ledger) findGoneCauses(ctx context.Context, erased []string, values Blanker) (*goneCauses, map[string]int64, error) {
	g := &goneCauses{orphans: map[string]bool{}, inUse: map[string]bool{}, values: values, known: map[string]bool{}}
	inUse, err := selectColumn[string](ctx, l.reads, "SELECT DISTINCT cause FROM facets")
	if err != nil {
		return nil, nil, err
	}
	for _, cause := range inUse {
		g.inUse[cause] = true
	}
	routes, err := l.RouteCounts(ctx)
	if err != nil {
		return nil, nil, err
	}
	for i := range routes {
		g.inUse[addressedPrefix+routes[i].Addressed], g.inUse[addressedPrefix+routes[i].Queue] = true, true
	}
	rows, err := selectAll(ctx, l.reads, (*rollupRow).columns,
		"SELECT bucket, bucket, data FROM rollups WHERE bucket = ? UNION ALL SELECT second, second, data FROM rollup_changes", resolutions()[levels-1].key(levels-1, 0))
	all, deaths := newRollup(), map[string]int64{}
	for i := range rows {
		_ = all.add(&rows[i]) // A damaged row has no deaths to spare a cause with.
	}
	for route, counts := range all.routes {
		deaths[l.gathering.groupOf(route.VHost, route.Queue, route.Cause)] += counts[countDeaths]
	}
	for _, cause := range erased {
		if deaths[cause] <= 0 && !g.inUse[cause] {
			g.orphans[cause] = true
		}
	}
	return g, deaths, err
}

// eraseFromRollups files the deaths of the causes that are gone under their group, or else under Erased.
func (e *eraser) eraseFromRollups(ctx context.Context, gone *goneCauses) error {
	if err := e.step(ctx, func(tx *txn, _ *Job) error { return tx.addUpChanges() }); err != nil {
		return err
	}
	for _, table := range []string{"rollups", "rollup_digests"} {
		var buckets []int64
		for from, more := int64(0), true; more; {
			rows, err := selectAll(ctx, e.reads, (*rollupRow).columns, "SELECT bucket, bucket, data FROM "+table+" WHERE bucket >= ? ORDER BY bucket LIMIT ?", from, 8*rollupsAtOnce)
			if more = len(rows) > 0; err != nil {
				return err
			}
			for _, row := range rows {
				_, routes, _ := row.unpack() // A damaged one has no routes.
				found := false
				_ = visitRoutes(routes, func(route Route, _ string) { found = found || gone.has(route.Cause) || gone.orphans[route.Exchange] })
				if from = row.key + 1; found {
					buckets = append(buckets, row.key)
				}
			}
		}
		err := inSteps(ctx, e, buckets, rollupsAtOnce, func(tx *txn, _ *Erasure, bucket int64) error { return tx.eraseFromRollup(table, bucket, gone) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (tx *txn) eraseFromRollup(table string, bucket int64, gone *goneCauses) error {
	rows, err := selectAll(context.Background(), tx, (*rollupRow).columns, "SELECT bucket, bucket, data FROM "+table+" WHERE bucket = ?", bucket)
	r := newRollup()
	if err != nil || len(rows) == 0 || r.add(&rows[0]) != nil {
		return err
	}
	for _, route := range slices.Collect(maps.Keys(r.routes)) {
		now := route
		if gone.has(route.Cause) {
			if now.Cause = tx.ledger.gathering.groupOf(route.VHost, route.Queue, route.Cause); gone.has(now.Cause) {
				now.Cause = Erased
			}
		}
		if gone.orphans[route.Exchange] {
			now.Exchange = message.DefaultExchange
		}
		if counts := r.routes[route]; now != route {
			delete(r.routes, route)
			r.of(now).add(counts)
		}
	}
	return tx.exec("UPDATE "+table+" SET data = ? WHERE bucket = ?", r.encode(bucket), bucket)
}

// eraseFromRules also has the learners start again, since they remember every cause that they have seen.
func (tx *txn) eraseFromRules(gone *goneCauses) error {
	g, rules := &tx.ledger.gathering, causeRules{}
	for place, list := range *g.rules.Load() {
		for _, rule := range list {
			if rule.Except = slices.DeleteFunc(slices.Clone(rule.Except), gone.has); !gone.has(rule.Text) {
				rules[place] = append(rules[place], rule)
			}
		}
	}
	g.rules.Store(&rules)
	g.learners = nil
	return errors.Join(tx.saveCauseRules(), g.load(context.Background(), tx), tx.saveCauseRules())
}

// eraseFromGroups forgets which jobs drew from the groups that are gone, and removes their notes.
func (e *eraser) eraseFromGroups(ctx context.Context, gone *goneCauses) error {
	for _, table := range []string{"job_groups", "group_notes"} {
		groups, err := selectAll(ctx, e.reads, func(r *Route) []any { return []any{&r.VHost, &r.Queue, &r.Cause} }, "SELECT DISTINCT vhost, queue, cause FROM "+table)
		if err != nil {
			return err
		}
		groups = slices.DeleteFunc(groups, func(group Route) bool { return !gone.has(group.Cause) })
		err = inSteps(ctx, e, groups, rowsAtOnce, func(tx *txn, receipt *Erasure, group Route) error {
			if table == "group_notes" {
				receipt.Notes++
			}
			return tx.exec("DELETE FROM "+table+" WHERE vhost = ? AND queue = ? AND cause = ?", group.VHost, group.Queue, group.Cause)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
