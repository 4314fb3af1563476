package ops

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/wire"
)

// unnamedSource stands for the queue that a letter was read from, if neither the file nor the caller says.
const unnamedSource = "(imported file)"

// Letter is a dead letter as another tool saved it.
type Letter struct {
	// VHost and Source are where it was read. Either may be empty.
	VHost, Source        string
	Exchange, RoutingKey string
	Properties           wire.Properties
	Body                 []byte
}

// AddLetter adds a letter as capture would have recorded it. Its original may still be in its queue, so it is marked as a possible duplicate.
func (b *Batch) AddLetter(ctx context.Context, l Letter) error {
	if l.VHost = cmp.Or(l.VHost, b.vhost); l.Source == "" && l.Exchange == "" {
		l.Source = l.RoutingKey // The default exchange reaches no other queue.
	}
	l.Source = cmp.Or(l.Source, unnamedSource)
	properties, err := l.Properties.Append(nil)
	if err != nil {
		return err
	}
	death := format.Read(format.Letter{
		Source: l.Source, Exchange: l.Exchange, RoutingKey: l.RoutingKey, Properties: l.Properties, Body: l.Body, VHost: l.VHost, Custom: b.formats,
	})
	at, route, content := b.ledger.Now(), message.Copy{Exchange: death.Exchange, RoutingKey: death.RoutingKey}, &message.Content{Properties: properties, Body: l.Body}
	event := message.Event{
		Kind: message.DeadLettered, Flags: message.PossibleDuplicate, At: at, Actor: b.actor, Queue: cmp.Or(death.Queue, l.Source), Source: l.Source, Reason: death.Reason,
		Letter: new(death.Letter(l.RoutingKey, false)),
	}
	if death.Queue == "" {
		event.Flags |= message.QueueUnknown
	}
	if !death.TrackerID.IsZero() {
		if item, err := b.reader.Message(ctx, death.TrackerID.String()); err == nil && item.VHost == l.VHost && hasDeath(item, event.Queue, l.diedAt()) {
			b.recorded++
			return nil
		}
	}
	return b.Add(&Record{First: content, Copies: []*message.Content{nil}, Message: message.Message{
		ID: b.idOf(l), Events: []message.Event{event}, Envelope: message.Envelope{
			At: at, VHost: l.VHost, Copy: route, MessageID: death.MessageID, CorrelationID: death.CorrelationID, Type: death.Type,
			Parent: death.TrackerID, Continues: !death.TrackerID.IsZero(),
		},
	}})
}

// hasDeath reports whether a tracked message's failure is in the ledger already, as dead now or as captured since it happened.
func hasDeath(item *query.Item, queue string, diedAt message.Instant) bool {
	leg := item.Summary.Leg(queue)
	return leg != nil && (leg.State == message.StateDead && leg.Copy.Content.Stored() || diedAt > 0 && slices.ContainsFunc(item.Events, func(e message.Event) bool {
		return e.Kind == message.DeadLettered && e.Queue == queue && e.Source != "" && e.At >= diedAt
	}))
}

// diedAt is the time of the broker's newest record of a death, or zero.
func (l *Letter) diedAt() message.Instant {
	const year2200 = 7_258_118_400
	if deaths, _ := l.Properties.Headers.Get("x-death").Array(); len(deaths) > 0 {
		newest, _ := deaths[0].Table()
		if seconds, _ := newest.Get("time").Int(); seconds > 0 && seconds < year2200 {
			return message.Instant(seconds * 1e6)
		}
	}
	return 0
}

// idOf makes an id from a letter's content, so that importing it again adds nothing. Letters that are alike in one
// file are different messages. It leaves out what differs between two readings of a queue, and the order of headers.
func (b *Batch) idOf(l Letter) message.ID {
	l.Properties.Headers = sortedTable(l.Properties.Headers.Without("x-delivery-count", "x-acquired-count", "x-opt-rabbitmq-sent-time"))
	properties, _ := l.Properties.Append(fmt.Appendf(nil, "%q %q %q %x", l.VHost, l.Exchange, l.RoutingKey, sha256.Sum256(l.Body))) // It has just been written.
	sum := sha256.Sum256(properties)
	b.alike[sum]++
	sum = sha256.Sum256(fmt.Append(sum[:], b.alike[sum]))
	id := message.NewID(l.diedAt(), message.Origin{}, 0)
	copy(id[6:], sum[:])
	return id
}

func sortedTable(table wire.Table) wire.Table {
	table = slices.Clone(table)
	for i := range table {
		table[i].Value = sortedValue(table[i].Value)
	}
	slices.SortStableFunc(table, func(a, b wire.Field) int { return strings.Compare(a.Key, b.Key) })
	return table
}

func sortedValue(value wire.Value) wire.Value {
	if table, isTable := value.Table(); isTable {
		value, _ = wire.TableValue(sortedTable(table)) // Its order cannot make it invalid.
	} else if values, isArray := value.Array(); isArray {
		for i := range values {
			values[i] = sortedValue(values[i])
		}
		value, _ = wire.ArrayValue(values...) // As above.
	}
	return value
}
