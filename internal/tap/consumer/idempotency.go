package consumer

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// attemptOnce runs the handler unless a duplicate has succeeded. It frees the task's slot.
func (s *session) attemptOnce(t *task) (message.Kind, *failure) {
	if t.mark == (ledger.Mark{}) {
		key, failed := s.key(t)
		if failed != nil {
			s.freeSlot()
			return 0, failed
		}
		t.mark = s.markFor(t, key, true)
	}
	var release func()
	var duplicate bool
	err := s.retryLedger(s.starting, "look for a duplicate", func() (err error) {
		if release, err = s.ledger.Hold(s.starting, t.mark); err != nil {
			return err
		}
		if duplicate, err = s.isDuplicate(t); err != nil {
			release()
		}
		return err
	})
	if err != nil {
		s.freeSlot()
		return 0, &failure{reason: "the consumer stopped or lost its connection before the handler ran", interrupted: true}
	}
	defer release()
	if duplicate {
		s.freeSlot()
		return message.Skipped, nil
	}
	if failed := s.handle(t); failed != nil {
		return 0, failed
	}
	s.replaceWorker(t)
	// The mark is written even if the session has ended, since the message will then be redelivered. That fails
	// only when the drain runs out of time, and the message is then requeued unmarked.
	_ = s.retryLedger(s.work, "mark a message as handled", func() error {
		return s.ledger.MarkHandled(s.work, t.mark, s.MarkLifetime)
	})
	return message.Consumed, nil
}

// key is the caller's key for a message, or "" if there is none.
func (s *session) key(t *task) (key string, failed *failure) {
	if s.Key != nil {
		failed = guard(func() error { key = s.Key(t.forHandler()); return nil })
	}
	return key, failed
}

// markFor names the duplicates of a message. If key may be shared by all of a batch, a part's place is added.
func (s *session) markFor(t *task, key string, shared bool) ledger.Mark {
	queue := []byte(s.Queue)
	vhost := []byte(t.envelope.VHost)
	if key == "" {
		// The body counts too, because a client that copies headers puts one id on different messages.
		id := cmp.Or(t.carried, t.ID)
		return ledger.NewMark(vhost, queue, nil, id[:], t.Body)
	}
	var place string
	if shared {
		place, _ = t.Properties.Headers.Get(partHeader).Text()
	}
	return ledger.NewMark(vhost, queue, []byte(key), []byte(place))
}

func (s *session) isDuplicate(t *task) (bool, error) {
	marked, err := s.ledger.HandledAt(s.starting, t.mark)
	if marked == 0 || err != nil {
		return false, err
	}
	for _, id := range []message.ID{t.ID, t.envelope.Parent} {
		if replayed, err := s.replayedSince(id, marked); replayed || err != nil {
			return false, err
		}
	}
	return true, nil
}

// replayedSince reports whether a person has asked for the message to be handled here again.
func (s *session) replayedSince(id message.ID, since message.Instant) (bool, error) {
	if id.IsZero() {
		return false, nil
	}
	item, err := s.ledger.Get(s.starting, id)
	if errors.Is(err, ledger.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return slices.ContainsFunc(item.Events, func(e message.Event) bool {
		queue := e.Queue
		if e.Via == message.ViaQueue {
			queue = e.Target
		}
		return e.Kind == message.Replayed && e.At > since && queue == s.Queue
	}), nil
}
