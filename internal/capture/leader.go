package capture

// Among several nodes only the leader captures. This file is how the others know of that and steer it, and how the next takes over.

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/actor"
)

const (
	postEvery = 250 * time.Millisecond
	// lingering is how long the broker may keep the connection of a leader that has frozen or been cut off.
	lingering = 3 * time.Minute

	leaderless = "No node is leading just now. One takes over within seconds."
)

// order is an admin's act, on its way to the leader.
type order struct {
	Stop         bool
	Name, Source string
	Spec         Spec
	Reason       string
}

func (s *Service) carryOut(ctx context.Context, o order) (struct{}, error) {
	by := actor.Actor{Name: o.Name, Source: o.Source}
	// The page that follows the act may be any node's.
	defer s.post.Flush()
	if o.Stop {
		return struct{}{}, s.stop(ctx, by, o.Spec.Target, o.Reason)
	}
	return struct{}{}, s.start(ctx, by, o.Spec, o.Reason)
}

// lead serves the other nodes until the function that it returns is called.
func (s *Service) lead(ctx context.Context) (end func()) {
	var serving sync.WaitGroup
	serving.Go(func() { s.orders.Answer(ctx) })
	// The last post follows the workers' stop, and so tells the next leader that none has a consumer.
	posting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	serving.Go(func() { s.post.KeepAsLeader(posting, postEvery, func() *[]Status { return new(s.ownStatus()) }) })
	s.leading.Store(true)
	return func() {
		cancel()
		serving.Wait()
		s.leading.Store(false)
	}
}

func (s *Service) follows() bool { return s.ledger.IsShared() && !s.leading.Load() }

// leadersStatus is in order, and must not be changed.
func (s *Service) leadersStatus() []Status {
	posted := s.post.OfLeader()
	if posted.Current {
		return *posted.Value
	}
	var all []Status
	if posted.Value != nil {
		all = slices.Clone(*posted.Value)
	} else {
		for _, spec := range s.named {
			all = append(all, Status{Spec: spec, State: Waiting, Configured: true})
		}
		slices.SortFunc(all, func(a, b Status) int { return a.compare(b.Target) })
	}
	for i := range all {
		if status := &all[i]; status.State.Active() {
			status.State, status.Why, status.Since = Waiting, leaderless, time.Now().Add(-posted.Age)
		}
	}
	return all
}

// inheritance is the queues that the last leader was consuming when it was last heard from.
type inheritance struct {
	targets []Target
	until   time.Time
}

func (s *Service) inherit(ctx context.Context) *inheritance {
	s.ledger.ReadPosts(ctx)
	posted := s.post.OfLeader()
	in := &inheritance{until: time.Now().Add(lingering - posted.Age)}
	if posted.Value != nil {
		for _, status := range *posted.Value {
			if status.State == Capturing {
				in.targets = append(in.targets, status.Target)
			}
		}
	}
	return in
}

// inherits reports whether another consumer of a queue is taken for the last leader's. That one can commit nothing, and
// so acks only what it had committed. The rest comes back when the broker drops it.
func (s *Service) inherits(target Target) bool {
	in := s.inherited.Load()
	return in != nil && time.Now().Before(in.until) && slices.Contains(in.targets, target)
}
