package stuck

import (
	"context"
	"fmt"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/tap/publisher"
)

const (
	brokerTimeout = 3 * time.Second
	// refusalTTL keeps a refusal, which the broker logs, from being provoked at every pass.
	refusalTTL = 10 * time.Minute
)

// ask returns the broker's counts for a queue if messages are ready in it and all its consumers are observed.
func (p *pass) ask(ctx context.Context, place topology.Place, settings *topology.Queue) *publisher.Queue {
	state, observed := p.queues[place], p.topology.Consumers(place)
	unjudged := func(inDoubt bool, format string, args ...any) *publisher.Queue {
		p.report.Unjudged = append(p.report.Unjudged, Unjudged{place, fmt.Sprintf(format, args...), inDoubt})
		return nil
	}
	if settings.Expires && observed == 0 {
		return unjudged(false, "it has no observed consumer, and asking the broker about it would keep it from expiring")
	}
	if p.report.At < state.refusedUntil {
		return unjudged(false, "%v", state.refusal)
	}
	asked := p.ledger.Now()
	queue, err := p.inspect(ctx, place)
	if publisher.IsRefusal(err) {
		state.refusal, state.refusedUntil = fmt.Errorf("the broker will not describe it: %w", err), asked.Add(refusalTTL)
		return unjudged(false, "%v", state.refusal)
	} else if err != nil {
		return unjudged(true, "the broker could not be asked about it: %v", err)
	}
	// An extra consumer must be seen twice, since the first time the tap may just not have counted it yet.
	bypassed := queue.Consumers > max(observed, p.topology.Consumers(place))
	if bypassed && state.bypassed || queue.Messages == 0 {
		state.floor = asked
	}
	switch state.bypassed = bypassed; {
	case !queue.Exists:
		p.topology.Forget(place)
		return nil
	case queue.Messages == 0:
		return nil
	case bypassed:
		return unjudged(false, "it has a consumer that Tracker does not observe")
	}
	return &queue
}

func (p *pass) inspect(ctx context.Context, place topology.Place) (queue publisher.Queue, err error) {
	if err := p.unreachable[place.VHost]; err != nil {
		return queue, err
	}
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	inspector := p.inspectors[place.VHost]
	if inspector == nil {
		if inspector, err = p.publisher.Inspect(ctx, place.VHost); err != nil {
			p.unreachable[place.VHost] = err
			return queue, err
		}
		p.inspectors[place.VHost] = inspector
	}
	if queue, err = inspector.Queue(ctx, place.Name); err != nil && !publisher.IsRefusal(err) {
		p.unreachable[place.VHost] = err
		inspector.Close()
		delete(p.inspectors, place.VHost)
	}
	return queue, err
}
