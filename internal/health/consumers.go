package health

import (
	"context"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/broker/management"
)

// Consumer is a subscriber to a queue. The Client and Tag of one that is not Observed are empty if they are unknown.
type Consumer struct {
	Client, Tag string
	Observed    bool
}

// Consumers lists the observed consumers of a queue, and then those that go round the tap.
func (s *Service) Consumers(ctx context.Context, queue *Record) (all []Consumer) {
	observedTags := map[string]bool{}
	for _, who := range s.Checkup.Topology.Subscribers(queue.Place) {
		all, observedTags[who.Tag] = append(all, Consumer{who.Client, who.Tag, true}), true
	}
	if queue.Unobserved == 0 {
		return all
	}
	listed, _ := s.Broker.Consumers(ctx, queue.Place) // Without the list they are still counted.
	// The broker shows the tap's address for an observed consumer, so only the tag tells the two kinds apart.
	listed = slices.DeleteFunc(listed, func(c management.Consumer) bool { return observedTags[c.Tag] || strings.HasPrefix(c.Tag, "tracker-") })
	others := make([]Consumer, queue.Unobserved)
	for i, c := range listed[:min(len(listed), len(others))] {
		if address, _, _ := strings.Cut(c.Channel.Connection, " -> "); address != "" {
			others[i].Client = c.Channel.User + " at " + address
		}
		others[i].Tag = c.Tag
	}
	return append(all, others...)
}
