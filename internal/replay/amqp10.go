package replay

import (
	"context"
	"slices"

	"github.com/tracker/tracker/internal/format"
)

// noteAMQP10 adds what is lost to a preview of captured letters for a queue that has an AMQP 1.0 consumer.
func (s *Service) noteAMQP10(ctx context.Context, p *Preview) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	consumed, count := map[string][]string{}, 0
	for _, to := range p.Destinations {
		if _, asked := consumed[to.VHost]; !asked && s.management != nil && to.captured > 0 {
			consumed[to.VHost], _ = s.management.AMQP10Queues(ctx, to.VHost) // A broker that does not answer knows of none.
		}
		if slices.Contains(consumed[to.VHost], to.Queue) {
			count += to.captured
		}
	}
	if count > 0 {
		p.Changes = slices.Insert(p.Changes, 0, CommonChange{Count: count, Change: format.Change{
			Field: "AMQP 1.0 fields", From: "as it was sent", To: "as AMQP 0-9-1 carries it",
			Why: "The queue has an AMQP 1.0 consumer, and the message was captured over AMQP 0-9-1: " + format.LostFromAMQP10 + ".",
		}})
	}
}
