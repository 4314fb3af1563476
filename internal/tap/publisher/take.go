package publisher

import (
	"context"
	"errors"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	takeLegs  = maxFlights / 4
	takeBytes = maxFlightBytes / 4
	// ledgerPause spaces out attempts on a ledger that cannot write.
	ledgerPause = 250 * time.Millisecond
)

// step works on the head of the queue, and returns the flights that are next to be sent, if it found any.
func (s *sender) step(ctx context.Context) ([]*flight, error) {
	var head stint
	s.change(func() { s.sending = false })
	ready := s.await(ctx, 0, func() bool {
		if len(s.queue) == 0 || s.status.Blocked || s.halted {
			return false
		}
		if head = s.queue[0]; head.flights != nil {
			s.queue[0], s.queue, s.sending = stint{}, s.queue[1:], true
			return true
		}
		// Flights queued behind are load too, but must not keep the head from moving.
		load, loadBytes := s.unanswered()
		s.sending = load <= maxFlights-takeLegs && loadBytes < maxFlightBytes
		return s.sending
	})
	if !ready {
		return nil, context.Cause(ctx)
	}
	if head.flights == nil {
		return s.take(ctx, head)
	}
	if head.receipt.Wait(context.WithoutCancel(ctx)) != nil {
		s.change(func() { s.unload(head.flights) }) // Their callers have the error.
		return nil, nil
	}
	return head.flights, nil
}

// take claims owed legs for the stint at the head of the queue, and removes that once there are none.
func (s *sender) take(ctx context.Context, head stint) ([]*flight, error) {
	parcels, err := s.ledger.Take(ctx, ledger.Take{VHost: s.vhost, Below: head.below, Legs: takeLegs, Bytes: takeBytes, Actor: Actor})
	if err == nil && len(parcels) == 0 {
		err = s.resolveUnowed(ctx, head.below)
	}
	if err != nil {
		s.await(ctx, ledgerPause, func() bool { return false })
		return nil, context.Cause(ctx)
	}
	flights, contents, now := make([]*flight, len(parcels)), s.ledger.ContentReader(), s.ledger.Now()
	faults := map[*flight]error{}
	for i := range parcels {
		leg := &parcels[i].Leg
		f := &flight{id: parcels[i].ID, seq: parcels[i].Seq, queue: leg.Queue, attempt: leg.Attempt, step: leg.Step, action: leg.Action, recordedAt: now}
		// They are recorded as sent now, so they must be seen through even if ctx ends.
		content, err := contents.Read(context.WithoutCancel(ctx), leg.Copy.Content)
		if err == nil {
			err = f.fill(&parcels[i], content, s.User())
		}
		if flights[i] = f; err != nil {
			faults[f] = err
		}
	}
	s.change(func() {
		if len(parcels) == 0 && s.queue[0].calls == head.calls {
			s.queue = s.queue[1:]
		}
		for _, f := range flights {
			if future := s.futures[f.id]; future != nil {
				future.owed = false
			}
		}
		// Having nearly caught up, let new messages queue in memory behind what is left.
		before := s.loadBytes
		if s.carry(flights); len(parcels) < takeLegs/2 && s.loadBytes-before < takeBytes/2 && len(s.queue) <= 1 {
			s.backlog = false
		}
	})
	sound := flights[:0]
	for _, f := range flights {
		switch fault := faults[f]; {
		case fault == nil:
			sound = append(sound, f)
		case errors.Is(fault, ledger.ErrNotFound):
			s.settle([]*flight{f}, message.Lost, message.Final, "its content is not in the ledger")
		default:
			s.settle([]*flight{f}, message.Lost, message.Final, fault.Error())
		}
	}
	return sound, nil
}

func (f *flight) fill(parcel *ledger.ClaimedSend, content message.Content, user string) error {
	f.exchange, f.key, f.content = parcel.Origin.Exchange, parcel.Origin.RoutingKey, content
	if f.action != 0 {
		shipment, err := Prepare(parcel.ID, parcel.Origin, &parcel.Leg, content, user)
		if err != nil {
			return err
		}
		f.exchange, f.key, f.content, f.untagged = shipment.Exchange, shipment.RoutingKey, shipment.Content, shipment.untagged
		if shipment.Exchange != "" {
			f.fanoutTo = shipment.Queue
		}
	}
	f.size = f.content.Size()
	return nil
}
