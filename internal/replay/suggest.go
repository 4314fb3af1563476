package replay

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// maxClues bounds the kinds of evidence that one preview weighs.
const maxClues = 1000

// SuggestedQueue is the queue that the dead letter of a leg with an unknown queue mentions, or "".
func SuggestedQueue(item *ledger.Item, leg *message.Leg) string {
	for i := range slices.Backward(item.Events) {
		if e := &item.Events[i]; e.Queue == leg.Queue && e.Source != "" && e.Target != "" {
			return e.Target
		}
	}
	return ""
}

// Offer is a queue that a person may choose for messages whose own is unknown.
type Offer struct {
	VHost, Queue string
	// Why is the evidence, for Count of the messages. Both are empty for a queue that is only in the same vhost.
	Why   string
	Count int
}

// clue is what messages with an unknown queue have in common.
type clue struct {
	vhost, source, suggested string
	route                    topology.Route
	// moved marks a letter that failed in another vhost, so that the bindings here say nothing of it.
	moved bool
}

// clues counts the messages that have each.
type clues map[clue]int

func (c clues) add(item *ledger.Item, leg *message.Leg) {
	key := clue{item.VHost, leg.Source, SuggestedQueue(item, leg), topology.Route{Exchange: leg.Copy.Exchange, Key: leg.Copy.RoutingKey}, leg.Capture.Has(message.OtherVHost)}
	if c[key] > 0 || len(c) < maxClues {
		c[key]++
	}
}

// offers lists the queues of the messages' vhosts, likeliest first.
func (s *Service) offers(ctx context.Context, clues clues) ([]Offer, error) {
	if len(clues) == 0 {
		return nil, nil
	}
	facets, err := s.ledger.Facets(ctx)
	found, vhosts, sources := map[topology.Place]Offer{}, map[string]bool{}, map[topology.Place]bool{}
	for c, count := range clues {
		vhosts[c.vhost], sources[topology.Place{VHost: c.vhost, Name: c.source}] = true, true
		queues, why := s.likelyQueues(c)
		for _, queue := range queues {
			place := topology.Place{VHost: c.vhost, Name: queue}
			found[place] = Offer{c.vhost, queue, max(why, found[place].Why), found[place].Count + count}
		}
	}
	list := func(vhost, queue string) {
		if place := (topology.Place{VHost: vhost, Name: queue}); vhosts[vhost] && queue != "" && found[place].Count == 0 && !topology.Temporary(queue) {
			found[place] = Offer{VHost: vhost, Queue: queue}
		}
	}
	for i := range facets {
		list(facets[i].VHost, facets[i].Queue)
	}
	for vhost := range vhosts {
		for _, queue := range s.topology.QueueNames(vhost) {
			list(vhost, queue)
		}
	}
	maps.DeleteFunc(found, func(place topology.Place, _ Offer) bool { return sources[place] })
	return slices.SortedFunc(maps.Values(found), func(a, b Offer) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.VHost, b.VHost))
	}), err
}

func (s *Service) likelyQueues(c clue) (queues []string, why string) {
	if c.moved {
		return nil, ""
	}
	if c.suggested != "" {
		course := s.topology.Course(c.vhost, topology.Route{Key: c.suggested}, format.PurposeOf(c.suggested) == format.ForRetries)
		// A work queue with a TTL leads to its dead-letter queue, and a delay queue to work.
		if last := course.Last; course.Delayed && !slices.Contains(last, c.source) {
			return last, "the delay queue " + c.suggested + " leads there"
		} else if format.PurposeOf(c.suggested) == format.ForWork {
			return []string{c.suggested}, "the dead letter mentions it"
		}
	}
	return s.topology.Course(c.vhost, c.route, false).Last, "it is bound to the routing key"
}
