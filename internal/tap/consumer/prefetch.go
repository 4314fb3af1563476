package consumer

import (
	"context"
	"time"
)

// adapt keeps the prefetch in step with the queue's depth, if it may vary, until ctx or the session ends.
func (s *session) adapt(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.live, cancel)()
	for s.MaxPrefetch > s.Prefetch {
		select {
		case <-time.After(s.AdaptEvery):
		case <-ctx.Done():
			return
		}
		if err := s.adaptOnce(ctx); err != nil {
			if ctx.Err() == nil {
				s.log.Warn("the prefetch stays as it is", "consumer", s.Name, "queue", s.Queue, "prefetch", s.prefetch, "error", err)
			}
			break
		}
	}
	<-ctx.Done()
}

func (s *session) adaptOnce(ctx context.Context) error {
	queue, err := s.link.CountQueue(ctx, s.Queue)
	if err != nil {
		return err
	}
	next := s.nextPrefetch(s.prefetch, queue.Messages, queue.Consumers)
	// Unacked deliveries of an earlier subscription add to the new prefetch, so wait until they are acked.
	if next == s.prefetch || s.answers.unanswered() > s.prefetch {
		return nil
	}
	// A prefetch reaches only new subscriptions. The new one comes first, or an auto-delete queue would vanish.
	// Abandoning a subscription half made closes the channel, so a stop does not interrupt this at once.
	ctx, cancel := withGrace(ctx, s.DrainTimeout/2)
	defer cancel()
	if err := s.subscribe(ctx, next); err != nil {
		return err
	}
	return s.channel.Cancel(ctx, consumerTag(s.subscriptions-1))
}

// nextPrefetch is half of this consumer's share of the queue. A change by less than a
// factor of two is not worth a new subscription, unless the share is far past a limit.
func (o Options) nextPrefetch(current, depth, consumers int) int {
	share := depth / (2 * max(consumers, 1))
	if share < 2*current && 2*share > current {
		return current
	}
	return min(max(share, o.Prefetch), o.MaxPrefetch)
}
