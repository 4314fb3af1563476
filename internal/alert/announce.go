package alert

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/tracker/tracker/internal/broker/topology"
)

// Event is something that happened once, such as a request for approval. Unlike an alert, it never resolves.
type Event struct {
	// Name says what kind it is, such as "approval-requested".
	Name Name
	// Summary may hold users' text. Every receiver gets the same, so it should name no queue.
	Summary string
	// Path is the dashboard's page for it, such as "/jobs/7".
	Path string
	// Places say who is told, and each receiver hears only of its own. With none, the default receiver is told.
	Places []topology.Destination
}

// Announce queues one notification of an event for each receiver. It is saved, sent and retried as an alert's is.
// It waits for the state that the last leader saved, and fails if ctx ends first.
func (s *Service) Announce(ctx context.Context, event Event) error {
	done := s.takeOver(ctx)
	if done == nil {
		return ctx.Err()
	}
	defer done()
	now, incident := s.ledger.Now(), "tracker/"+string(event.Name)+"/"+rand.Text()
	if len(event.Places) == 0 {
		event.Places = []topology.Destination{{}}
	}
	changes := map[string][]Change{}
	for _, place := range event.Places {
		change := Change{Place: place, Level: OK, Summary: event.Summary, Since: now, Incident: incident}
		for _, receiver := range s.receiverNames(place) {
			if !slices.Contains(changes[receiver], change) {
				changes[receiver] = append(changes[receiver], change)
			}
		}
	}
	s.mu.Lock()
	s.post(changes, func(receiver string, changes []Change) Notification {
		return Notification{
			ID: rand.Text(), Status: Announced, Alert: event.Name, Level: OK, Summary: event.Summary, Path: event.Path, At: now, Since: now, Changes: changes,
			Receiver: receiver, Delivery: Waiting, Queues: queuesAmong(changes, func(c Change) topology.Destination { return c.Place }),
		}
	})
	s.mu.Unlock()
	s.send(ctx)
	return nil
}
