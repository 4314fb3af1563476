package tap

import (
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// settle records one answer, or the lack of one, for each flight, and tells those who wait.
func (s *sender) settle(flights []*flight, kind message.Kind, flags message.Flags, reason string) {
	if len(flights) == 0 {
		return
	}
	entries := make([]ledger.Entry, len(flights))
	for i, f := range flights {
		e := message.Event{Kind: kind, Flags: flags, At: s.ledger.Now(), Queue: f.queue, Attempt: f.attempt, Action: f.action, Reason: reason}
		// A replay is a person's act, and is not repeated without one. A direct reply is of no use late.
		if kind != message.Acked && flags == 0 && f.action == 0 && f.step < len(s.Schedule) && !isDirectReply(f.exchange, f.key) {
			e.Step, e.RetryAt = f.step+1, e.At.Add(s.Schedule[f.step].jittered())
		}
		entries[i] = ledger.Entry{ID: f.id, Event: e}
	}
	s.ledger.Keep(entries...)
	s.change(func() {
		s.unload(flights)
		if flags.Has(message.Interrupted) {
			return // It goes again at once, so its caller waits on.
		}
		for i, f := range flights {
			if future := s.futures[f.id]; future != nil {
				delete(s.futures, f.id)
				future.resolve(failureOf(f.id, &entries[i].Event))
			}
		}
	})
}

func (s *sender) unload(flights []*flight) {
	for _, f := range flights {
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
