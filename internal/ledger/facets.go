package ledger

import (
	"context"
	"fmt"
	"strings"

	"github.com/tracker/tracker/internal/message"
)

const (
	// NoCause is the cause of a failure that came with no reason. An empty one would mean "any" in a Filter.
	NoCause = "no reason given"
	// AnyServerNamed stands for all server-named queues in the facets of healthy legs, which would otherwise have no bound.
	AnyServerNamed = "amq.gen-*"
)

// Facet counts the legs that are alike.
type Facet struct {
	facetKey
	// Addressed is the routing key of publishes to the default exchange that have reached no queue.
	Addressed string
	Count     int
	// First is when the earliest recorded of them first failed or else entered the state, and Last when any last entered it.
	First, Last message.Instant
}

type facetKey struct {
	VHost string
	// Exchange is the name of the one that the message was first published to.
	Exchange string
	// Queue is empty for a publish that has reached none.
	Queue string
	// Cause is set, and never empty, in the states that follow a failure.
	Cause     string
	State     message.State
	SendState message.SendState
	// Step is the schedule step that a lost leg waits for or, if the leg has a SendState, the node that sends it.
	Step int
	// Capture holds the QueueUnknown, Copied and PossibleDuplicate flags.
	Capture message.Flags
	Held    bool
	// Lead marks the leg whose state its message shows.
	Lead bool
}

// causes remembers the cause of each reason. A nil one remembers nothing.
type causes map[string]string

func (c causes) ofLeg(leg *message.Leg) string {
	switch leg.State {
	case message.StateDead, message.StateKilled, message.StateRejected, message.StateLost, message.StateUnrouted:
		return c.of(leg.Reason)
	default:
		return ""
	}
}

func (c causes) of(reason string) string {
	cause, known := c[reason]
	if !known {
		if cause = message.Cause(reason); cause == "" {
			cause = NoCause
		}
		if c != nil {
			c[reason] = cause
		}
	}
	return cause
}

func pooledQueue(queue string) string {
	if strings.HasPrefix(queue, "amq.gen-") {
		return AnyServerNamed
	}
	return queue
}

func (c causes) facet(item *Item, leg, lead *message.Leg) facetKey {
	key := facetKey{
		VHost: item.VHost, Exchange: item.countedExchange(leg.Queue), Queue: leg.Queue, Cause: c.ofLeg(leg), State: leg.State, SendState: leg.SendState,
		Capture: leg.Capture & (message.QueueUnknown | message.Copied | message.PossibleDuplicate), Held: leg.Held, Lead: leg == lead,
	}
	if key.Cause == "" {
		key.Queue = pooledQueue(key.Queue)
	}
	if leg.RetryAt != 0 {
		key.Step = leg.Step
	} else if leg.SendState != message.SendNone {
		key.Step = int(item.SenderOf(leg))
	}
	return key
}

// Facets returns the facets in the given states, or in all. It reads counters, never messages.
func (l *Ledger) Facets(ctx context.Context, states ...message.State) ([]Facet, error) {
	if len(states) == 0 {
		states = message.States()
	}
	facets, err := selectAll(ctx, l.reads, func(f *Facet) []any {
		return []any{&f.VHost, &f.Exchange, &f.Queue, &f.Cause, &f.State, &f.SendState, &f.Step, &f.Capture, &f.Held, &f.Lead,
			&f.Count, &f.Last, &f.First}
	}, `SELECT vhost, exchange, queue, cause, state, send_state, step, capture, held, lead, n, last_at,
			(SELECT first_at FROM postings p WHERE p.facet = f.facet ORDER BY page LIMIT 1)
		FROM facets f WHERE state IN (SELECT value FROM json_each(?))`, numberList(states))
	if err != nil {
		return nil, fmt.Errorf("count legs: %w", err)
	}
	for i := range facets {
		f := &facets[i]
		f.Exchange, f.Addressed = splitExchange(f.Exchange)
		f.Cause = l.gathering.groupOf(f.VHost, f.Queue, f.Cause)
	}
	return facets, nil
}

// States counts messages by the state they show. A state with none is left out.
func (l *Ledger) States(ctx context.Context) (map[message.State]int, error) {
	type row struct {
		state message.State
		count int
	}
	rows, err := selectAll(ctx, l.reads, func(r *row) []any { return []any{&r.state, &r.count} },
		"SELECT state, sum(n) FROM facets WHERE lead GROUP BY state")
	if err != nil {
		return nil, fmt.Errorf("count messages: %w", err)
	}
	counts := map[message.State]int{}
	for _, row := range rows {
		counts[row.state] = row.count
	}
	return counts, nil
}
