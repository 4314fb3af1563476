package capture

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/refusal"
)

// Candidate is a queue that probably collects failed messages.
type Candidate struct {
	Target
	// Type is classic, quorum or stream.
	Type string
	// Depth and Consumers are the broker's figures, some seconds old.
	Depth, Consumers int
	// Evidence is a sentence on why it is listed.
	Evidence string
	// Refusal, if not nil, is why Start would refuse to empty it.
	Refusal *refusal.Error
	// State is that of its capture, or empty if it has none.
	State State
}

// Discover lists likely dead-letter and error queues, deepest first. It changes nothing.
func (s *Service) Discover(ctx context.Context) ([]Candidate, error) {
	if s.management == nil {
		return nil, refuse("Finding dead-letter queues needs the management API. Start Tracker with --management.")
	}
	queues, err := s.management.Queues(ctx)
	if err != nil {
		return nil, refuse("Cannot list the queues: %v.", err)
	}
	bindings, err := s.management.Bindings(ctx)
	if err != nil {
		return nil, refuse("Cannot list the bindings: %v.", err)
	}
	counted, err := s.management.Depths(ctx)
	if err != nil {
		return nil, refuse("Cannot count the queues' messages: %v.", err)
	}
	feeders, depths := deadLetterFeeders(queues, bindings), map[Target]int{}
	for i := range counted {
		depths[Target{counted[i].VHost, counted[i].Name}] = counted[i].Messages
	}
	var candidates []Candidate
	for i := range queues {
		queue := &queues[i]
		c := Candidate{Target: Target{queue.VHost, queue.Name}, Type: queue.Type, Consumers: queue.Consumers}
		c.Depth = depths[c.Target]
		switch feeder, fed := feeders[c.Target]; {
		case queue.Exclusive || isOurs(queue.Name):
			continue
		case fed:
			c.Evidence = fmt.Sprintf("It is bound where %q sends its dead letters.", feeder)
		case hasErrorName(queue.Name):
			c.Evidence = "Its name suggests failed messages."
		default:
			continue
		}
		if c.State = s.stateOf(c.Target); c.State != Capturing {
			c.Refusal = checkSafe(queue, Spec{})
		}
		candidates = append(candidates, c)
	}
	slices.SortFunc(candidates, func(a, b Candidate) int {
		if a.Depth != b.Depth {
			return b.Depth - a.Depth
		}
		return a.compare(b.Target)
	})
	return candidates, nil
}

// deadLetterFeeders maps each queue that may receive dead letters to one queue that sends them.
// What a retry queue sends on is not dead, so the work queue behind it is left out.
func deadLetterFeeders(queues []management.Queue, bindings []management.Binding) map[Target]string {
	type route struct {
		vhost, exchange, key string
		anyKey               bool
	}
	routes, feeders := map[route]string{}, map[Target]string{}
	for i := range queues {
		queue := &queues[i]
		exchange, ok := queue.DeadLetterExchange()
		if !ok || isOurs(queue.Name) || isRetryQueue(queue) && queue.Consumers == 0 {
			continue
		}
		key, keyed := queue.DeadLetterKey()
		if exchange == "" && keyed {
			feeders[Target{queue.VHost, key}] = queue.Name
		}
		routes[route{queue.VHost, exchange, key, !keyed}] = queue.Name
		routes[route{vhost: queue.VHost, exchange: exchange}] = queue.Name
	}
	for _, b := range bindings {
		// An empty or wildcard binding key is taken to match, which saves asking for each exchange's type.
		key := b.Key
		if strings.ContainsAny(key, "*#") {
			key = ""
		}
		for _, r := range []route{{b.VHost, b.Exchange, "", true}, {b.VHost, b.Exchange, key, false}} {
			if feeder, ok := routes[r]; ok && feeder != b.Queue {
				feeders[Target{b.VHost, b.Queue}] = feeder
			}
		}
	}
	return feeders
}

func hasErrorName(name string) bool {
	squeezed := strings.NewReplacer("-", "", "_", "", ".", "").Replace(strings.ToLower(name))
	return strings.Contains(squeezed, "deadletter") || strings.Contains(squeezed, "parkinglot") || strings.HasSuffix(squeezed, "dlq") ||
		strings.HasSuffix(squeezed, "errorqueue") ||
		hasWord(name, "dlq", "dlx", "dead", "error", "errors", "failed", "failures", "poison", "skipped", "xq")
}
