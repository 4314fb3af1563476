package consumer

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// legBodies records which body is on each leg that is being handled or is dead. A client that copies headers can put
// one id on different messages. If they shared a leg, the second's success would mark the first as consumed, and its
// death would overwrite the first, of which the ledger may have the only copy.
type legBodies struct {
	mu   sync.Mutex
	legs map[legKey]legBody
}

type legKey struct {
	id    message.ID
	queue string
}

type legBody struct {
	// body is zero if only the ledger knows it.
	body  message.BodySum
	tasks int
	// keep retains the record when no task is on the leg.
	keep bool
}

// loadHeld registers the legs that earlier runs left dead or retrying.
func (r *run) loadHeld(ctx context.Context) error {
	o := &r.legBodies
	for _, state := range []message.State{message.StateDead, message.StateRetrying} {
		for item, err := range r.ledger.Scan(ctx, ledger.Filter{VHost: r.dialer.VHost(), Queue: r.Queue, State: state}, ledger.OldestFirst) {
			if err != nil {
				return fmt.Errorf("cannot read the dead messages of %q: %w", r.Queue, err)
			}
			o.mu.Lock()
			key := legKey{item.ID, r.Queue}
			known := o.legs[key]
			known.keep = true
			o.legs[key] = known
			o.mu.Unlock()
		}
	}
	return nil
}

// enter reports whether a leg is free or has this body, and if so puts a task on it.
func (o *legBodies) enter(key legKey, body message.BodySum, force bool) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	known, occupied := o.legs[key]
	if occupied && known.body != body && !force {
		return false
	}
	o.legs[key] = legBody{body, known.tasks + 1, known.keep}
	return true
}

func (o *legBodies) has(key legKey) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, occupied := o.legs[key]
	return occupied
}

// assignLeg puts a task on its leg or, if another message is there, makes it a child of that with an id of its own.
func (s *session) assignLeg(t *task) {
	o, body := &s.legBodies, message.SumOf(t.Body)
	wasChild := t.Redelivered && o.has(legKey{ledger.CopyID(t.ID, body), s.Queue})
	if !wasChild && o.enter(legKey{t.ID, s.Queue}, body, false) {
		return
	}
	if wasChild || !s.isOnLeg(t) {
		t.carried, t.envelope.Parent, t.ID, t.stored = t.ID, t.ID, ledger.CopyID(t.ID, body), false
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

// releaseLeg takes a task off its leg. A child that goes back to the queue keeps its leg, to find it again.
func (s *session) releaseLeg(t *task, end outcome) {
	o, key := &s.legBodies, legKey{t.ID, s.Queue}
	o.mu.Lock()
	defer o.mu.Unlock()
	known := o.legs[key]
	known.tasks--
	known.keep = end == dead || end == abandoned && (known.keep || !t.carried.IsZero()) || t.skipped && known.keep
	if o.legs[key] = known; known.tasks == 0 && !known.keep {
		delete(o.legs, key)
	}
}
