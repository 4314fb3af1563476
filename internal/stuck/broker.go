package stuck

import (
	"context"
	"fmt"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/tap/publisher"
)

const (
	askLimit = 3 * time.Second
	// refusalLife keeps a refusal, which the broker logs, from being provoked at every look.
	refusalLife = 10 * time.Minute
)

// ask returns the broker's word on a queue if messages are ready in it and all its consumers are observed.
func (l *look) ask(ctx context.Context, place topology.Place, settings *topology.Queue) *publisher.Queue {
	memory, observed := l.queues[place], l.topology.Consumers(place)
	unjudged := func(inDoubt bool, format string, args ...any) *publisher.Queue {
		l.report.Unjudged = append(l.report.Unjudged, Unjudged{place, fmt.Sprintf(format, args...), inDoubt})
		return nil
	}
	if settings.Expires && observed == 0 {
		return unjudged(false, "it has no observed consumer, and asking the broker about it would keep it from expiring")
	}
	if l.report.At < memory.refusedUntil {
		return unjudged(false, "%v", memory.refusal)
	}
	asked := l.ledger.Now()
	queue, err := l.inspect(ctx, place)
	if publisher.IsRefusal(err) {
		memory.refusal, memory.refusedUntil = fmt.Errorf("the broker will not describe it: %w", err), asked.Add(refusalLife)
		return unjudged(false, "%v", memory.refusal)
	} else if err != nil {
		return unjudged(true, "the broker could not be asked about it: %v", err)
	}
	// One sighting may be of a consumer that the tap was just about to count.
	bypassed := queue.Consumers > max(observed, l.topology.Consumers(place))
	if bypassed && memory.bypassed || queue.Messages == 0 {
		memory.floor = asked
	}
	switch memory.bypassed = bypassed; {
	case !queue.Exists:
		l.topology.Forget(place)
		return nil
	case queue.Messages == 0:
		return nil
	case bypassed:
		return unjudged(false, "it has a consumer that Tracker does not observe")
	}
	return &queue
}

func (l *look) inspect(ctx context.Context, place topology.Place) (queue publisher.Queue, err error) {
	if err := l.unreachable[place.VHost]; err != nil {
		return queue, err
	}
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	inspector := l.inspectors[place.VHost]
	if inspector == nil {
		if inspector, err = l.publisher.Inspect(ctx, place.VHost); err != nil {
			l.unreachable[place.VHost] = err
			return queue, err
		}
		l.inspectors[place.VHost] = inspector
	}
	if queue, err = inspector.Queue(ctx, place.Name); err != nil && !publisher.IsRefusal(err) {
		l.unreachable[place.VHost] = err
		inspector.Close()
		delete(l.inspectors, place.VHost)
	}
	return queue, err
}
