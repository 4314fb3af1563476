// Package topology is what Tracker knows of the broker's exchanges, queues and
// bindings, from the wire tap and the management API, and of which queues'
// consumers it observes. It infers the queues that a publish reaches.
package topology

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// MaxKnown bounds the exchanges, the queues and the bindings, each. Past it, those that matter least are forgotten.
const MaxKnown = 50_000

// Place names a queue or an exchange.
type Place struct{ VHost, Name string }

// Exchange is an exchange's settings.
type Exchange struct {
	Place
	Type    string
	Durable bool
	// DeclaredBy is the client that last declared it through the wire tap, if one has.
	DeclaredBy string
}

// Queue is a queue's settings.
type Queue struct {
	Place
	Durable, AutoDelete, Exclusive, Expires, Stream, DeadLetters bool
	// SingleActive means that one consumer at a time gets its messages.
	SingleActive bool
	// DeadLetterTo has a key only if the queue Rekeys its dead letters.
	DeadLetterTo   Route
	Rekeys, HasTTL bool
	// TTL is how long its messages wait at most, if it HasTTL.
	TTL time.Duration
	// Bounded means that it has a length limit. It is sure to have Room for so many messages, which is none if the limit is in bytes.
	Bounded bool `json:",omitempty"`
	Room    int  `json:",omitempty"`
	// Replicas is zero if their number is unknown.
	Replicas int
	// Managed means that the management API described it, and so that its policies have been taken into account.
	Managed    bool
	DeclaredBy string
}

func (q *Queue) bound(messages, bytes wire.Value) {
	room, counted := messages.Int()
	_, sized := bytes.Int()
	if q.Bounded = counted || sized; !sized {
		q.Room = int(room)
	}
}

// MayBeFull reports whether the queue may drop or refuse a message while it holds so many.
func (q *Queue) MayBeFull(messages int) bool { return q.Bounded && messages >= q.Room }

// Binding routes from the exchange Source to a queue or to another exchange.
type Binding struct {
	To          Destination
	Source, Key string
	// ByHeaders marks a binding with arguments.
	ByHeaders bool
}

// Destination is where a binding leads.
type Destination struct {
	Place
	IsExchange bool
	// Addressed narrows the default exchange to the publishes that name one queue. No binding has it.
	Addressed string `json:",omitempty"`
}

// Kind is "queue" or "exchange", as filters and labels name them.
func (d Destination) Kind() string {
	if d.IsExchange {
		return "exchange"
	}
	return "queue"
}

// Owner is the queue or exchange whose teams, thresholds and silences apply.
func (d Destination) Owner() Destination {
	if d.Addressed == "" {
		return d
	}
	return Destination{Place: Place{d.VHost, d.Addressed}}
}

// Map is safe for concurrent use. Its zero value knows nothing.
type Map struct {
	// Ignore, if set before use, names the exchanges and queues whose traffic the wire tap does not record.
	Ignore func(vhost, name string) bool

	mu        sync.RWMutex
	exchanges map[Place]Exchange
	queues    map[Place]Queue
	// into has the bindings by destination, each with when it was first seen.
	into     map[Destination]map[Binding]message.Instant
	bindings int
	// from has the same bindings by their source.
	from map[Place]map[Binding]bool
	// observed has the queues that an observed consumer has used, with how many are subscribed now.
	observed map[Place]int
	// subscribers names those.
	subscribers map[Place]map[Subscriber]int
	// newest has the latest arrivals, in two generations.
	newest [2]map[Destination]bool
	// lastErr is why the management API could not be read, the last time.
	lastErr error
	managed bool
	sharing
}

// Temporary reports whether a queue's name marks it as one client's own, such as one for replies.
func Temporary(queue string) bool { return strings.HasPrefix(queue, "amq.") }

func now() message.Instant { return message.InstantOf(time.Now()) }

// Declared applies a declaration, binding or deletion that the broker has carried out for a client.
func (m *Map) Declared(vhost, client string, d *wire.Declaration) {
	place := Place{vhost, d.Name}
	ofQueue := d.Method>>16 == wire.QueueDeclare>>16
	if d.Passive || d.Name == "" || ofQueue && Temporary(d.Name) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	binding := Binding{To: Destination{Place: place, IsExchange: !ofQueue}, Source: d.Source, Key: d.Key, ByHeaders: len(d.Arguments) > 0}
	switch d.Method {
	case wire.ExchangeDeclare, wire.ExchangeDelete:
		m.change(Change{Exchange: Exchange{place, d.Type, d.Durable, client}, Removes: d.Method == wire.ExchangeDelete})
	case wire.QueueDeclare, wire.QueueDelete:
		queue := declaredQueue(place, d)
		queue.DeclaredBy = client
		m.change(Change{Queue: queue, Removes: d.Method == wire.QueueDelete})
	case wire.QueueBind, wire.ExchangeBind:
		m.change(Change{Binding: binding})
	case wire.QueueUnbind, wire.ExchangeUnbind:
		m.change(Change{Binding: binding, Removes: true})
	default:
	}
}

func declaredQueue(place Place, d *wire.Declaration) Queue {
	kind, _ := d.Arguments.Get("x-queue-type").Text()
	size, _ := d.Arguments.Get("x-quorum-initial-group-size").Int()
	queue := Queue{
		Place: place, Durable: d.Durable, AutoDelete: d.AutoDelete, Exclusive: d.Exclusive, Stream: kind == "stream",
		Expires: d.Arguments.Has("x-expires"), DeadLetters: d.Arguments.Has("x-dead-letter-exchange"),
	}
	queue.DeadLetterTo.Exchange, _ = d.Arguments.Get("x-dead-letter-exchange").Text()
	queue.DeadLetterTo.Key, queue.Rekeys = d.Arguments.Get("x-dead-letter-routing-key").Text()
	queue.SingleActive, _ = d.Arguments.Get("x-single-active-consumer").Bool()
	queue.bound(d.Arguments.Get("x-max-length"), d.Arguments.Get("x-max-length-bytes"))
	ttl, _ := d.Arguments.Get("x-message-ttl").Int()
	queue.HasTTL, queue.TTL = d.Arguments.Has("x-message-ttl"), time.Duration(ttl)*time.Millisecond
	if kind == "" || kind == "classic" || size == 1 {
		queue.Replicas = 1
	}
	return queue
}

func (m *Map) bind(b Binding, since message.Instant) {
	if _, known := m.into[b.To][b]; known {
		return
	}
	if m.noteNew(b.To); m.bindings >= MaxKnown {
		m.evictBindings()
	}
	if m.into == nil {
		m.into, m.from = map[Destination]map[Binding]message.Instant{}, map[Place]map[Binding]bool{}
	}
	source := Place{b.To.VHost, b.Source}
	if m.from[source] == nil {
		m.from[source] = map[Binding]bool{}
	}
	m.from[source][b] = true
	if m.into[b.To] == nil {
		m.into[b.To] = map[Binding]message.Instant{}
	}
	m.into[b.To][b] = since
	m.bindings++
}

func (m *Map) unbind(b Binding) {
	if _, known := m.into[b.To][b]; !known {
		return
	}
	m.bindings--
	source := Place{b.To.VHost, b.Source}
	if delete(m.from[source], b); len(m.from[source]) == 0 {
		delete(m.from, source)
	}
	if delete(m.into[b.To], b); len(m.into[b.To]) == 0 {
		delete(m.into, b.To)
	}
}

func (m *Map) unbindAll(gone func(Binding, message.Instant) bool) {
	for _, bindings := range m.into {
		for b, since := range bindings {
			if gone(b, since) {
				m.unbind(b)
			}
		}
	}
}

// Forget drops a queue that no longer exists.
func (m *Map) Forget(queue Place) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.change(Change{Queue: Queue{Place: queue}, Removes: true})
}

func (m *Map) forget(queue Place) {
	delete(m.queues, queue)
	if m.observed[queue]+m.others[queue].Count == 0 {
		delete(m.observed, queue)
	}
	for b := range m.into[Destination{Place: queue}] {
		m.unbind(b)
	}
}

// Subscribed notes that Tracker observes a queue's consumers, and adds change to the number subscribed.
func (m *Map) Subscribed(queue Place, change int) {
	if Temporary(queue.Name) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	count := max(m.observed[queue]+change, 0)
	put(m, &m.observed, Destination{Place: queue}, count)
	if change < 0 && m.endsUnconsumed(queue) {
		m.change(Change{Queue: Queue{Place: queue}, Removes: true})
	}
}

// Observed lists the queues that an observed consumer has used, and that are not ignored.
func (m *Map) Observed() []Place {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(m.observed)), m.Ignored)
}

// Ignored reports whether an exchange's or queue's traffic goes unrecorded, so that nothing can be said of it.
func (m *Map) Ignored(place Place) bool {
	return m.Ignore != nil && place.Name != "" && m.Ignore(place.VHost, place.Name)
}

// Consumers counts the observed consumers that are subscribed to a queue.
func (m *Map) Consumers(queue Place) int {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.observed[queue] + m.others[queue].Count
}

// Queue returns a queue's settings, if they are known.
func (m *Map) Queue(place Place) (Queue, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	queue, known := m.queues[place]
	return queue, known
}

// Queues lists the queues that have been declared, bound or consumed.
func (m *Map) Queues() []Place {
	m.mu.RLock()
	defer m.mu.RUnlock()
	places := slices.AppendSeq(slices.Collect(maps.Keys(m.queues)), maps.Keys(m.observed))
	for to := range m.into {
		if !to.IsExchange {
			places = append(places, to.Place)
		}
	}
	slices.SortFunc(places, Place.Compare)
	return slices.Compact(places)
}

// Exchange returns an exchange's settings, if they are known.
func (m *Map) Exchange(place Place) (Exchange, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	exchange, known := m.exchanges[place]
	return exchange, known
}
