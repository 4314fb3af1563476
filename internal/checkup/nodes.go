package checkup

// Each node counts its own traffic, and a report adds up all of theirs. The leader keeps the counts of those that have gone.

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	postEvery = time.Second
	hearEvery = 250 * time.Millisecond
	// settledAfter is how long a finding must have been over, before traffic on a node that never showed it counts as clean.
	settledAfter = time.Minute
)

// share tells the other nodes and hears from them until ctx ends.
func (c *Checkup) share(ctx context.Context) {
	var posting sync.WaitGroup
	defer posting.Wait()
	posting.Go(func() { c.post.Keep(ctx, postEvery, func() *[]usage { return new(c.current(c.ledger.Now())) }) })
	posting.Go(func() { c.topologyPost.Keep(ctx, hearEvery, c.Topology.News) })
	var heard []ledger.Posted[topology.News]
	for {
		posts := c.topologyPost.Others()
		if !slices.EqualFunc(posts, heard, func(a, b ledger.Posted[topology.News]) bool { return a.Value == b.Value && a.Current == b.Current }) {
			var all topology.News
			for _, posted := range posts {
				if all.Changes = append(all.Changes, posted.Value.Changes...); posted.Current {
					all.Subscriptions = append(all.Subscriptions, posted.Value.Subscriptions...)
				}
			}
			c.Topology.Hear(all.Changes, all.Subscriptions)
		}
		heard = posts
		select {
		case <-ctx.Done():
			return
		case <-time.After(hearEvery):
		}
	}
}

// Lead saves what all the nodes of a shared ledger know until ctx ends. It is for the leader.
func (c *Checkup) Lead(ctx context.Context) error {
	snapshot, saved, err := ledger.OpenSnapshot[[]usage](ctx, c.ledger, usagesName)
	if err != nil {
		return err
	}
	topologySnapshot, _, err := ledger.OpenSnapshot[topology.Saved](ctx, c.ledger, topologyName)
	if err != nil {
		return err
	}
	// The saved counts are only for a copy of the ledger, whose first leader this is. From then on the nodes' posts have them.
	if ledger.Term(ctx) == 1 {
		c.adopt(saved)
	}
	current := func() []usage {
		abandoned, _ := c.post.TakeAbandoned(ctx) // They will still be there next time.
		for _, usages := range abandoned {
			c.adopt(*usages)
		}
		return c.everyNodes(c.ledger.Now())
	}
	current()
	var saving sync.WaitGroup
	defer saving.Wait()
	saving.Go(func() { topologySnapshot.Keep(ctx, saveEvery, c.Topology.Save) })
	snapshot.Keep(ctx, saveEvery, current)
	return nil
}

// adopt adds saved counts to this node's own.
func (c *Checkup) adopt(usages []usage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range usages {
		u := &usages[i]
		for j := range u.Findings {
			u.Findings[j].Mark = cmp.Or(u.Findings[j].Mark, u.Seen.N+1) // Ledger formats 7 and 8 have none.
		}
		if own := c.usages[u.usageKey]; own != nil {
			own.join(u)
			continue
		} else if len(c.usages) >= MaxUsages {
			c.evict(u.Seen.Last)
		}
		c.usages[u.usageKey] = u
	}
}

// everyNodes is current, with the other nodes' counts added.
func (c *Checkup) everyNodes(now message.Instant) []usage {
	others := c.post.Others()
	if len(others) == 0 {
		return c.current(now)
	}
	sum := Checkup{usages: map[usageKey]*usage{}}
	add := func(usages []usage) {
		for _, u := range usages {
			if known := sum.usages[u.usageKey]; known != nil {
				known.join(&u)
			} else {
				u.Findings, sum.usages[u.usageKey] = slices.Clone(u.Findings), &u
			}
		}
	}
	add(c.current(now))
	for _, posted := range others {
		add(*posted.Value)
	}
	return sum.current(now)
}

// join adds the counts that another node has of the same use.
func (u *usage) join(other *usage) {
	var joined []finding
	for _, f := range slices.Concat(u.Findings, other.Findings) {
		if i := slices.IndexFunc(joined, func(known finding) bool { return known.Check == f.Check }); i < 0 {
			joined = append(joined, f)
		} else {
			joined[i].join(f.count)
			joined[i].Quiet = max(joined[i].Quiet, f.Quiet)
		}
	}
	for i := range joined {
		f := &joined[i]
		f.Mark = u.Seen.N + other.Seen.N + 1 - u.cleanSince(f) - other.cleanSince(f)
	}
	u.Seen.join(other.Seen)
	u.Findings, u.Partial, u.Exclusive = joined, u.Partial || other.Partial, u.Exclusive || other.Exclusive
}

// cleanSince is about how many of the use's messages came after a finding last applied on any node. It errs on the low side.
func (u *usage) cleanSince(anywhere *finding) int64 {
	clean, from := u.Seen.N, u.Seen.First
	if i := slices.IndexFunc(u.Findings, func(f finding) bool { return f.Check == anywhere.Check }); i >= 0 {
		clean, from = u.Seen.N+1-u.Findings[i].Mark, u.Findings[i].Last
	}
	after := u.Seen.Last.Sub(anywhere.Last)
	switch {
	case from >= anywhere.Last:
		return clean
	case after < settledAfter:
		return 0
	default:
		return int64(float64(clean) * after.Seconds() / u.Seen.Last.Sub(from).Seconds())
	}
}
