package consumer

import (
	"bytes"
	"context"
	"fmt"
	"hash/maphash"
	"sync"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// occupants knows which body is on each leg that is being handled or is held. A client that copies
// headers puts one id on different messages. On one leg, the success of the second would heal the
// first, and its death would replace it, although the ledger may have the only copy.
type occupants struct {
	seed maphash.Seed
	mu   sync.Mutex
	legs map[legKey]occupant
}

type legKey struct {
	id    message.ID
	queue string
}

type occupant struct {
	// body is a hash, or zero if only the ledger knows the body.
	body  uint64
	tasks int
	// stays keeps the leg occupied when no task is on it.
	stays bool
}

// loadHeld occupies the legs that earlier runs left waiting for a person.
func (r *run) loadHeld(ctx context.Context) error {
	o := &r.occupants
	for _, state := range []message.State{message.StateDead, message.StateRetrying} {
		for item, err := range r.ledger.Scan(ctx, ledger.Filter{VHost: r.dialer.VHost(), Queue: r.Queue, State: state}, ledger.OldestFirst) {
			if err != nil {
				return fmt.Errorf("cannot read the dead messages of %q: %w", r.Queue, err)
			}
			o.mu.Lock()
			key := legKey{item.ID, r.Queue}
			known := o.legs[key]
			known.stays = true
			o.legs[key] = known
			o.mu.Unlock()
		}
	}
	return nil
}

// enter reports whether a leg is free or has this body, and if so puts a task on it.
func (o *occupants) enter(key legKey, body uint64, regardless bool) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	known, occupied := o.legs[key]
	if occupied && known.body != body && !regardless {
		return false
	}
	o.legs[key] = occupant{body, known.tasks + 1, known.stays}
	return true
}

func (o *occupants) has(key legKey) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, occupied := o.legs[key]
	return occupied
}

// occupy puts a task on its leg or, if another message is there, makes it a child of that with an id of its own.
func (s *session) occupy(t *task) {
	o, body := &s.occupants, maphash.Bytes(s.occupants.seed, t.Body)
	wasChild := t.Redelivered && o.has(legKey{ledger.ChildID(t.ID, t.Body), s.Queue})
	if !wasChild && o.enter(legKey{t.ID, s.Queue}, body, false) {
		return
	}
	if wasChild || !s.isOnLeg(t) {
		t.carried, t.envelope.Parent, t.ID, t.stored = t.ID, t.ID, ledger.ChildID(t.ID, t.Body), false
	}
	o.enter(legKey{t.ID, s.Queue}, body, true)
}

// isOnLeg reports whether a task is the replay, perhaps edited, of what the ledger has on its leg.
func (s *session) isOnLeg(t *task) bool {
	item, err := s.ledger.Get(s.live, t.ID)
	if err != nil {
		return false
	}
	leg := item.Summary.Leg(s.Queue)
	if leg == nil || leg.Deaths == 0 && leg.Action == 0 {
		return false
	}
	content, err := s.ledger.Content(s.live, leg.Copy.Content)
	return err == nil && bytes.Equal(content.Body, t.Body)
}

// vacate takes a task off its leg. A child that goes back to the queue keeps its leg, to find it again.
func (s *session) vacate(t *task, end outcome) {
	o, key := &s.occupants, legKey{t.ID, s.Queue}
	o.mu.Lock()
	defer o.mu.Unlock()
	known := o.legs[key]
	known.tasks--
	known.stays = end == dead || end == abandoned && (known.stays || !t.carried.IsZero()) || t.skipped && known.stays
	if o.legs[key] = known; known.tasks == 0 && !known.stays {
		delete(o.legs, key)
	}
}
