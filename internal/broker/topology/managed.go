package topology

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/message"
)

const (
	readEvery = 30 * time.Second
	// idleFactor limits the load on the broker: after a read, the next waits at least this many times as long as it took.
	idleFactor = 50
)

// Follow reads the management API at intervals until ctx ends.
func (m *Map) Follow(ctx context.Context, client *management.Client) error {
	for {
		began := time.Now()
		_ = m.Read(ctx, client) // Management reports it.
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(max(readEvery, time.Since(began)*idleFactor)):
		}
	}
}

// Management reports whether the management API has been asked, and why that failed the last time.
func (m *Map) Management() (asked bool, lastErr error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.managed, m.lastErr
}

// Read updates the map from the management API, for every vhost that it shows.
func (m *Map) Read(ctx context.Context, client *management.Client) error {
	m.mu.RLock()
	began, queues, exchanges := now(), slices.Collect(maps.Keys(m.queues)), slices.Collect(maps.Keys(m.exchanges))
	m.mu.RUnlock()
	layout, err := client.Layout(ctx)
	vhosts, present, bound := map[string]bool{}, map[Destination]bool{}, map[Binding]bool{}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.managed, m.lastErr = true, err; err != nil {
		return err
	}
	for _, e := range layout.Exchanges {
		place := Place{e.VHost, e.Name}
		vhosts[e.VHost], present[Destination{Place: place, IsExchange: true}] = true, true
		put(m, &m.exchanges, Destination{Place: place, IsExchange: true}, Exchange{place, e.Type, e.Durable, m.exchanges[place].DeclaredBy})
	}
	for i := range layout.Queues {
		if queue := managedQueue(&layout.Queues[i]); !Temporary(queue.Name) {
			present[Destination{Place: queue.Place}], queue.DeclaredBy = true, m.queues[queue.Place].DeclaredBy
			put(m, &m.queues, Destination{Place: queue.Place}, queue)
		}
	}
	for _, b := range layout.Bindings {
		binding := Binding{Destination{Place: Place{b.VHost, b.Queue}, IsExchange: b.Kind == "exchange"}, b.Exchange, b.Key, len(b.Arguments) > 0}
		if b.Exchange != "" && present[binding.To] {
			bound[binding] = true
			m.bind(binding, now())
		}
	}
	m.unbindAll(func(b Binding, since message.Instant) bool { return vhosts[b.To.VHost] && !bound[b] && since < began })
	// Remove only what was known before the read began: anything else may have been declared since.
	for _, place := range exchanges {
		if vhosts[place.VHost] && !present[Destination{Place: place, IsExchange: true}] {
			delete(m.exchanges, place)
		}
	}
	for _, place := range queues {
		if vhosts[place.VHost] && !present[Destination{Place: place}] {
			m.forget(place)
		}
	}
	return nil
}

func managedQueue(q *management.StoredQueue) Queue {
	exchange, deadLetters := q.DeadLetterExchange()
	queue := Queue{
		Place: Place{q.VHost, q.Name}, Durable: q.Durable, AutoDelete: q.AutoDelete, Exclusive: q.Exclusive, Expires: q.Expires(),
		Stream: q.Type == management.Stream, DeadLetters: deadLetters, Replicas: len(q.Members),
		// A policy's definition shows some seconds after its name.
		Managed: q.Policy == "" || len(q.Definition) > 0,
	}
	queue.DeadLetterTo.Exchange, queue.HasTTL, queue.TTL = exchange, q.HasTTL(), q.TTL()
	queue.DeadLetterTo.Key, queue.Rekeys = q.DeadLetterKey()
	queue.bound(q.Limits())
	queue.SingleActive, _ = q.Arguments.Get("x-single-active-consumer").Bool()
	if q.Type == "classic" {
		queue.Replicas = 1 + len(q.Mirrors)
	}
	return queue
}
