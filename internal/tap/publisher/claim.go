package publisher

import (
	"context"
	"errors"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/bodies"
)

const (
	claimLegs  = maxInFlight / 4
	claimBytes = maxInFlightBytes / 4
	// ledgerPause spaces out attempts on a ledger that cannot write.
	ledgerPause = 250 * time.Millisecond
)

// step works on the head of the queue, and returns the sends that are next to be sent, if it found any.
func (s *sender) step(ctx context.Context) ([]*inFlight, error) {
	var head queueEntry
	s.change(func() { s.sending = false })
	ready := s.await(ctx, 0, func() bool {
		if len(s.queue) == 0 || s.status.Blocked || s.halted {
			return false
		}
		if head = s.queue[0]; head.sends != nil {
			s.queue[0], s.queue, s.sending = queueEntry{}, s.queue[1:], true
			return true
		}
		// Sends further back in the queue count as load, but are left out here or they could block the head for ever.
		load, loadBytes := s.unanswered()
		s.sending = load <= maxInFlight-claimLegs && loadBytes < maxInFlightBytes
		return s.sending
	})
	if !ready {
		return nil, context.Cause(ctx)
	}
	if head.sends == nil {
		return s.claim(ctx, head)
	}
	if head.receipt.Wait(context.WithoutCancel(ctx)) != nil {
		s.change(func() { s.removeLoad(head.sends) }) // Their callers have the error.
		return nil, nil
	}
	return head.sends, nil
}

// claim takes due legs from the ledger for the entry at the head of the queue, and removes that entry once there are none.
func (s *sender) claim(ctx context.Context, head queueEntry) ([]*inFlight, error) {
	claimed, err := s.ledger.Take(ctx, ledger.Take{VHost: s.vhost, Below: head.below, Legs: claimLegs, Bytes: claimBytes, Actor: Actor})
	if err == nil && len(claimed) == 0 {
		err = s.resolveUnsent(ctx, head.below)
	}
	if err != nil {
		s.await(ctx, ledgerPause, func() bool { return false })
		return nil, context.Cause(ctx)
	}
	sends, contents, now := make([]*inFlight, len(claimed)), s.ledger.ContentReader(), s.ledger.Now()
	faults := map[*inFlight]error{}
	for i := range claimed {
		leg := &claimed[i].Leg
		f := &inFlight{id: claimed[i].ID, seq: claimed[i].Number, node: claimed[i].Sender, queue: leg.Queue, attempt: leg.Attempt, step: leg.Step, action: leg.Action, recordedAt: now}
		// They are recorded as sent now, so they must be sent or failed even if ctx ends.
		content, err := contents.Read(context.WithoutCancel(ctx), leg.Copy.Content)
		if err == nil {
			err = f.fill(&claimed[i], content, s)
		}
		if sends[i] = f; err != nil {
			faults[f] = err
		}
	}
	s.change(func() {
		if len(claimed) == 0 && s.queue[0].version == head.version {
			s.queue = s.queue[1:]
		}
		for _, f := range sends {
			if future := s.futures[f.id]; future != nil {
				future.inLedger = false
			}
		}
		// Having nearly caught up, let new messages queue in memory behind what is left.
		before := s.loadBytes
		if s.addLoad(sends); len(claimed) < claimLegs/2 && s.loadBytes-before < claimBytes/2 && len(s.queue) <= 1 {
			s.backlog = false
		}
	})
	sendable := sends[:0]
	for _, f := range sends {
		switch fault := faults[f]; {
		case fault == nil:
			sendable = append(sendable, f)
		case errors.Is(fault, ledger.ErrNotFound):
			s.settle([]*inFlight{f}, message.Lost, message.Final, "its content is not in the ledger")
		default:
			s.settle([]*inFlight{f}, message.Lost, message.Final, fault.Error())
		}
	}
	return sendable, nil
}

func (f *inFlight) fill(send *ledger.ClaimedSend, content message.Content, s *sender) error {
	f.exchange, f.key, f.content = send.Origin.Exchange, send.Origin.RoutingKey, content
	if f.action != 0 {
		replay, err := s.Prepare(send.ID, s.vhost, send.Origin, &send.Leg, content)
		if err != nil {
			return err
		}
		f.exchange, f.key, f.content, f.untagged = replay.Exchange, replay.RoutingKey, replay.Content, replay.untagged
		if own, known := s.Bodies.Find(send.ID); known && own.Excludes(bodies.SumOf(replay.Content.Body)) {
			s.Bodies.Rewritten(send.ID)
		}
		if replay.Exchange != "" {
			f.fanoutTo = replay.Queue
		}
	}
	f.size = f.content.Size()
	return nil
}
