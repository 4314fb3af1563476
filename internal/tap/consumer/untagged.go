package consumer

import (
	"sync"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// maxRequeued bounds how many messages are remembered, because other consumers may take them instead.
const maxRequeued = 1 << 16

// untaggedIDs gives ids to messages that carry none, and gives a message the same
// id when it comes back after a reconnect, so that it keeps one timeline.
type untaggedIDs struct {
	mu sync.Mutex
	// open holds the unanswered ones.
	open map[*task]struct{}
	// requeued holds the ids of those that a session left unanswered. Identical messages are interchangeable.
	requeued map[ledger.Mark][]message.ID
}

func (u *untaggedIDs) identify(t *task, l *ledger.Ledger) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.open == nil {
		u.open = map[*task]struct{}{}
	}
	t.ID = u.takeRequeued(t)
	if t.ID.IsZero() {
		t.ID = l.NewID(t.envelope.At)
	}
	u.open[t] = struct{}{}
}

func (u *untaggedIDs) takeRequeued(t *task) (id message.ID) {
	if !t.Redelivered || len(u.requeued) == 0 {
		return id
	}
	mark := fingerprint(t)
	if ids := u.requeued[mark]; len(ids) > 1 {
		id, u.requeued[mark] = ids[0], ids[1:]
	} else if len(ids) == 1 {
		id = ids[0]
		delete(u.requeued, mark)
	}
	return id
}

func (u *untaggedIDs) forget(t *task) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.open, t)
}

// release is called when a session has ended, and the broker has taken its messages back.
func (u *untaggedIDs) release() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.requeued == nil || len(u.requeued) > maxRequeued {
		u.requeued = map[ledger.Mark][]message.ID{}
	}
	for t := range u.open {
		mark := fingerprint(t)
		u.requeued[mark] = append(u.requeued[mark], t.ID)
	}
	clear(u.open)
}

// fingerprint covers all of a message but the headers that a broker adds on redelivery.
func fingerprint(t *task) ledger.Mark {
	properties := t.Properties
	properties.Headers = properties.Headers.WithoutFunc(format.ChangesWithDelivery)
	properties.Zero = 0
	raw, err := properties.Append(nil)
	if err != nil {
		raw = t.rawProperties
	}
	return ledger.NewMark([]byte(t.Exchange), []byte(t.RoutingKey), raw, t.Body)
}
