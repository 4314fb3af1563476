package stuck

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/broker/counts"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/verdict"
)

const (
	// The broker logs each passive declare of a queue that is missing, so few routing keys are tried in a pass.
	maxAddressed, maxNewAddressed = 1000, 5
	unseenRead                    = 200
	// unseenFor is how long publishes that nobody was seen to get leave Tracker in doubt.
	unseenFor = 24 * time.Hour
)

// addressed is the queues that are known only from routing keys on the default exchange.
type addressed struct {
	queues map[topology.Place]bool
	// until is the latest publish that has been read.
	until message.Instant
}

// coverage says whether messages may be waiting in a queue that Tracker does not know.
func (p *pass) coverage(ctx context.Context, facets []ledger.Facet) (verdict.Verdict, error) {
	unlisted, r := p.counted.Unlisted, &p.report
	switch {
	case r.Listed():
		return verdict.Good(), nil
	case errors.Is(unlisted, errNotCounted):
		return verdict.Doubt(unlisted.Error(), "wait a few seconds"), nil
	case !errors.Is(unlisted, counts.ErrNoManagement):
		return verdict.Doubt(fmt.Sprint("the broker's queues cannot be listed: ", unlisted), "the management API must answer"), nil
	}
	cutoff, unseen, direct := r.At.Add(-r.Undelivered), map[topology.Place]bool{}, map[message.State]bool{}
	for _, f := range facets {
		if f.Queue != "" || f.State != message.StateConfirmed && f.State != message.StateUnconfirmed || f.First > cutoff {
			continue
		}
		if f.Exchange == message.DefaultExchange {
			direct[f.State] = direct[f.State] || f.Last > p.addressed.until
		} else if r.At.Sub(f.Last) < unseenFor {
			unseen[topology.Place{VHost: f.VHost, Name: f.Exchange}] = true
		}
	}
	if err := p.readAddresses(ctx, direct, cutoff); err != nil || len(unseen) == 0 {
		return verdict.Good(), err
	}
	for _, queue := range p.topology.Queues() {
		for _, exchange := range p.topology.Sources(queue) {
			delete(unseen, topology.Place{VHost: queue.VHost, Name: exchange})
		}
		for _, f := range p.legs[queue] {
			delete(unseen, topology.Place{VHost: queue.VHost, Name: f.Exchange})
		}
	}
	if len(unseen) == 0 {
		return verdict.Good(), nil
	}
	r.Unseen = slices.SortedFunc(maps.Keys(unseen), topology.Place.Compare)
	return unseenDoubt(r.Unseen[0].Name), nil
}

func unseenDoubt(exchange string) verdict.Verdict {
	return verdict.Doubt("no consumer was seen to get messages that were published to "+exchange+", and Tracker does not know their queue", counts.UseManagement)
}

func (p *pass) readAddresses(ctx context.Context, states map[message.State]bool, cutoff message.Instant) error {
	added := 0
	for state, unread := range states {
		if read := 0; unread {
			filter := ledger.Filter{Exchange: message.DefaultExchange, Queue: ledger.NoQueue, State: state, Since: p.addressed.until, Until: cutoff}
			if _, err := p.scan(ctx, filter, ledger.NewestFirst, func(item *ledger.Item) bool {
				place := topology.Place{VHost: item.VHost, Name: item.RoutingKey}
				if !p.addressed.queues[place] && place.Name != "" && !topology.Temporary(place.Name) && len(p.addressed.queues) < maxAddressed {
					p.addressed.queues[place] = true
					added++
				}
				read++
				return read < unseenRead && added < maxNewAddressed
			}); err != nil {
				return err
			}
		}
	}
	if added < maxNewAddressed && p.report.Thresholds == p.options.Thresholds {
		p.addressed.until = cutoff
	}
	return nil
}
