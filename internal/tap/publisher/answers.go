package publisher

import (
	"context"

	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// settle records one answer, or the lack of one, for each send, and completes the futures.
func (s *sender) settle(sends []*inFlight, kind message.Kind, flags message.Flags, reason string) {
	if len(sends) == 0 {
		return
	}
	entries := make([]ledger.Entry, len(sends))
	for i, f := range sends {
		e := message.Event{Kind: kind, Flags: flags, At: s.ledger.Now(), Queue: f.queue, Attempt: f.attempt, Action: f.action, Reason: reason}
		// A failed replay is never retried automatically, since an operator must decide. A late direct reply is useless.
		if kind != message.Acked && flags == 0 && f.action == 0 && f.step < len(s.Schedule) && !isDirectReply(f.exchange, f.key) {
			e.Step, e.RetryAt = f.step+1, e.At.Add(s.Schedule[f.step].jittered())
		}
		if kind != message.Acked && flags&^message.Final == 0 && f.step == 0 && f.action == 0 && !checkup.Reply(f.exchange, f.key) {
			check := checkup.FailedPublishes
			if kind == message.Returned {
				check = checkup.Unroutable
			}
			s.Checkup.Found(check, checkup.Use{VHost: s.vhost, Name: f.exchange, Client: Actor}.To(f.key), f.id, e.At)
		}
		entries[i] = ledger.Entry{ID: f.id, Event: e}
	}
	s.ledger.Keep(entries...)
	s.change(func() {
		wasBusy := s.load > lowLoad
		if s.removeLoad(sends); sends[0].action != 0 && (s.load == 0 || wasBusy && s.load <= lowLoad) {
			select {
			case s.runningLow <- struct{}{}:
			default:
			}
		}
		for i, f := range sends {
			switch future := s.futures[f.id]; {
			case future == nil:
			case flags.Has(message.Interrupted):
				future.inLedger = true // It goes again at once, so its caller waits on.
			default:
				delete(s.futures, f.id)
				future.resolve(failureOf(f.id, &entries[i].Event))
			}
		}
	})
}

// resolveUnsent completes the futures of messages that are no longer due, although they were not sent from
// here: a delivery has shown that the broker has them, or an operator has killed them.
func (s *sender) resolveUnsent(ctx context.Context, below message.Seq) error {
	var ids []message.ID
	s.mu.Lock()
	for id, future := range s.futures {
		if future.inLedger && s.ledger.Number(id) < below {
			ids = append(ids, id)
		}
	}
	s.mu.Unlock()
	if len(ids) == 0 {
		return nil
	}
	for item, err := range s.ledger.Scan(ctx, ledger.Filter{IDs: ids}, ledger.OldestFirst) {
		if err != nil {
			return err
		}
		var failure error
		switch publish := item.Summary.Leg(""); {
		case publish == nil || publish.State == message.StateConfirmed:
		case publish.State == message.StateKilled:
			failure = &UnconfirmedError{ID: item.ID, State: message.StateKilled, Reason: "an operator killed it"}
		default:
			continue
		}
		s.change(func() {
			if future := s.futures[item.ID]; future != nil {
				delete(s.futures, item.ID)
				future.resolve(failure)
			}
		})
	}
	return nil
}

// giveUpFutures ends the wait for messages that were accepted before the other nodes removed this one.
func (s *sender) giveUpFutures(node message.Node) {
	s.change(func() {
		for id, future := range s.futures {
			if future.node != node {
				delete(s.futures, id)
				future.resolve(future.abandoned(errTakenOver))
			}
		}
	})
}

func (s *sender) removeLoad(sends []*inFlight) {
	for _, f := range sends {
		if !f.settled {
			f.settled = true
			s.load, s.loadBytes = s.load-1, s.loadBytes-f.size
		}
	}
}

func failureOf(id message.ID, answer *message.Event) error {
	switch {
	case answer.Kind == message.Acked || answer.Flags.Has(message.Unrouted):
		return nil
	case answer.RetryAt != 0:
		return &UnconfirmedError{ID: id, State: message.StateLost, Reason: answer.Reason}
	default:
		return &UnconfirmedError{ID: id, State: message.StateDead, Reason: answer.Reason}
	}
}
