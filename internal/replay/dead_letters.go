package replay

// This file is the canary's view of dead-letter queues, where a replay that fails again shows even if nothing captures it.

import (
	"context"
	"slices"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/publisher"
)

// maxDeadLetterQueues bounds those that a canary watches.
const maxDeadLetterQueues = 2 * maxPlaces

// addDeadLetterQueues notes where a leg's replay would end up if it failed again. A failed publish needs no
// such place, because the broker's answer is its outcome.
func (s *Service) addDeadLetterQueues(known []ledger.DeadLetterQueue, item *ledger.Item, leg *message.Leg, r *Request) []ledger.DeadLetterQueue {
	of, _ := publisher.Destination(leg, r.Via, r.Target) // A leg that has none is left out before this.
	if of == "" {
		of = leg.Queue
	}
	if of == "" || r.Via == message.ViaSource {
		return known
	}
	add := func(queue string) {
		if next := (ledger.DeadLetterQueue{Place: ledger.Place{VHost: item.VHost, Queue: queue}, Of: of}); queue != of && len(known) < maxDeadLetterQueues && !slices.Contains(known, next) {
			known = append(known, next)
		}
	}
	first := len(known)
	// The entry with no queue stands for the destination itself, so that one with no other is seen to have none.
	if add(""); len(known) > first {
		if settings, _ := s.topology.Queue(topology.Place{VHost: item.VHost, Name: of}); settings.DeadLetters {
			for _, queue := range s.topology.Course(item.VHost, settings.DeadLetterRoute(leg.Copy.RoutingKey), false).Last {
				add(queue)
			}
		}
	}
	if leg.Source != "" && (of == leg.Queue || leg.Capture.Has(message.QueueUnknown)) && !leg.Capture.Has(message.OtherVHost) {
		add(leg.Source)
	}
	return known
}

// sight is what the broker says of a job's dead-letter queues.
type sight struct {
	// depths has one for each queue: what is waiting there, or -1 if that says nothing because something empties it.
	depths []int
	// backlog is the queue with the most letters that capture has yet to take, and so with deaths that are not known yet.
	backlog      publisher.Queue
	backlogQueue string
	// blind lists the destinations where a failure would show in no dead-letter queue.
	blind []ledger.Place
	// answered is false if the broker could not be reached.
	answered bool
}

func (s *Service) look(ctx context.Context, queues []ledger.DeadLetterQueue) sight {
	v, places := sight{depths: slices.Repeat([]int{-1}, len(queues)), answered: true}, make([]ledger.Place, len(queues))
	for i := range queues {
		places[i] = queues[i].Place
	}
	covered := map[ledger.Place]bool{}
	s.inspect(ctx, places, func(ctx context.Context, i int, inspector *publisher.Inspector, err error) {
		var queue publisher.Queue
		if err == nil {
			queue, err = inspector.Queue(ctx, places[i].Queue)
		}
		v.answered = v.answered && (err == nil || publisher.IsRefusal(err))
		captured := s.captures != nil && s.captures(places[i].VHost, places[i].Queue)
		switch {
		case queue.Exists && queue.Consumers == 0:
			// A queue that is listed for several destinations is counted once.
			if slices.Index(places, places[i]) == i {
				v.depths[i] = queue.Messages
			}
			// A full queue does not grow, however many letters come.
			if settings, _ := s.topology.Queue(topology.Place{VHost: places[i].VHost, Name: places[i].Queue}); settings.MayBeFull(queue.Messages) {
				return
			}
		case !captured:
			return
		case queue.Messages > v.backlog.Messages:
			v.backlog, v.backlogQueue = queue, places[i].Queue
		}
		covered[ledger.Place{VHost: places[i].VHost, Queue: queues[i].Of}] = true
	})
	for _, queue := range queues {
		if of := (ledger.Place{VHost: queue.VHost, Queue: queue.Of}); queue.Queue == "" && !covered[of] {
			v.blind = append(v.blind, of)
		}
	}
	return v
}

// growth counts the letters that have arrived since a stage began, and names the queue that got most.
func (v *sight) growth(job *ledger.Job) (queue string, total int) {
	most := 0
	for i, before := range job.Stage.Depths {
		// One that could not be counted then was not there yet, or was being emptied.
		if grown := v.depths[i] - max(before, 0); grown > 0 {
			if total += grown; grown > most {
				most, queue = grown, job.Terms.DeadLetterQueues[i].Queue
			}
		}
	}
	return queue, total
}

// depths is the baseline of a stage, or nil if the broker cannot be reached. The runner then takes it before the stage goes on.
func (s *Service) depths(ctx context.Context, queues []ledger.DeadLetterQueue) []int {
	if v := s.look(ctx, queues); v.answered {
		return v.depths
	}
	return nil
}
