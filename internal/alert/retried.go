package alert

import (
	"cmp"
	"context"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/retry"
)

// deaths are a place's dead legs that need a person.
type deaths struct {
	count, newGroups int
	oldest           message.Instant
}

// readRetries finds what the retry rules leave to people. If that fails, every dead leg counts.
func (f *facts) readRetries(ctx context.Context, rules *retry.Service) error {
	entries := rules.Entries()
	shares, err := rules.Shares(ctx)
	if err != nil {
		return err
	}
	f.left = map[topology.Destination]deaths{}
	for _, q := range f.Queues {
		if q.Dead > 0 && len(entries.Of(ledger.Place{VHost: q.VHost, Queue: q.Name})) > 0 {
			f.left[q.Destination] = deaths{}
		}
	}
	for group, share := range shares {
		place := topology.Destination{Place: topology.Place{VHost: group.VHost, Name: group.Queue}}
		if d := f.left[place]; share.Left > 0 {
			if f.now.Sub(share.Oldest) < health.RecentWindow {
				d.newGroups++
			}
			f.left[place] = deaths{d.count + share.Left, d.newGroups, min(cmp.Or(d.oldest, share.Oldest), share.Oldest)}
		}
	}
	return nil
}

func (f *facts) deathsIn(r *health.Record) deaths {
	if d, ruled := f.left[r.Destination]; ruled {
		return d
	}
	return deaths{r.Dead, r.NewGroups, r.OldestDead}
}
