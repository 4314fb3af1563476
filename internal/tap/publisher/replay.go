package publisher

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// FanoutPrefix starts the name of each exchange that carries replays to one queue.
const FanoutPrefix = format.FanoutPrefix

// ErrQueueUnknown is why a dead letter that names no failing queue has no ordinary replay.
var ErrQueueUnknown = errors.New("the queue that it failed in is unknown; choose where to send it")

// PreparedReplay is exactly what a replay sends.
type PreparedReplay struct {
	Exchange, RoutingKey string
	// Queue is the only one that it can reach, or empty if the exchange decides.
	Queue   string
	Content message.Content
	// Changes lists every difference from the stored message.
	Changes []format.Change

	untagged bool
}

// Destination is the one queue that a leg's replay goes to, or empty if it goes to the original exchange.
func Destination(leg *message.Leg, via message.Via, target string) (string, error) {
	switch {
	case via == message.ViaExchange:
		return "", nil
	case via == message.ViaQueue:
		return target, nil
	case via == message.ViaSource && leg.Source == "":
		return "", errors.New("it was not captured from a queue, so it cannot be handed back")
	case via == message.ViaSource && leg.Capture.Has(message.Copied):
		return "", errors.New("it is a copy, and the original is still in its queue")
	case via == message.ViaSource && leg.Capture&(message.OtherVHost|message.QueueUnknown) == message.OtherVHost:
		return "", errors.New("it was captured in another vhost than its own, so it cannot be handed back")
	case via == message.ViaSource:
		return leg.Source, nil
	case leg.Capture.Has(message.QueueUnknown):
		return "", ErrQueueUnknown
	default:
		return leg.Queue, nil
	}
}

// Prepare works out the replay of a leg by the leg's Via and Target.
func (p *Publisher) Prepare(id message.ID, vhost string, origin message.Copy, leg *message.Leg, stored message.Content) (PreparedReplay, error) {
	queue, err := Destination(leg, leg.Via, leg.Target)
	if err != nil {
		return PreparedReplay{}, err
	}
	properties, err := wire.ParseProperties(stored.Properties)
	if err != nil && !errors.Is(err, wire.ErrHeaders) {
		return PreparedReplay{}, fmt.Errorf("its properties cannot be read: %w", err)
	}
	var stale []string
	if p.Formats != nil {
		stale = p.Formats().Stale(vhost, leg.Queue, leg.Source, queue)
	}
	replay := format.ForReplay(leg.Copy.RoutingKey, properties, stored.Body, p.User(), stale...)
	if leg.Via == message.ViaSource || leg.Queue == "" && queue == "" {
		// It has not been tried where it is going, so it keeps all but what the broker would refuse.
		properties.UserID = replay.Properties.UserID
		replay = format.Replay{RoutingKey: leg.Copy.RoutingKey, Properties: properties, Body: stored.Body,
			Changes: slices.DeleteFunc(replay.Changes, func(c format.Change) bool { return c.Field != "user_id" })}
	}
	if leg.Via == message.ViaSource && leg.Letter != nil {
		replay.RoutingKey = leg.Letter.RoutingKey
	} else if leg.Via == message.ViaSource {
		replay.Changes = append(replay.Changes, format.Change{Field: "routing key", From: "the dead letter's", To: "the failed message's",
			Why: "the release that captured it did not keep the dead letter's own"})
	}

	prepared := PreparedReplay{Exchange: origin.Exchange, RoutingKey: replay.RoutingKey, Queue: queue, Changes: replay.Changes}
	// A dead letter that is handed back keeps its CC header, which only a fanout ignores.
	if queue != "" && queue == prepared.RoutingKey && leg.Via != message.ViaSource {
		prepared.Exchange = ""
	} else if queue != "" {
		prepared.Exchange = fanoutFor(queue)
	}
	if prepared.Exchange != origin.Exchange {
		prepared.Changes = append(prepared.Changes, format.Change{Field: "exchange", From: origin.ExchangeName(), To: message.Copy{Exchange: prepared.Exchange}.ExchangeName(),
			Why: "so that no other queue gets a copy"})
	}

	raw, err := replay.Properties.Append(make([]byte, 0, len(stored.Properties)))
	if err != nil {
		return PreparedReplay{}, err
	}
	prepared.Content = message.Content{Properties: raw, Body: replay.Body}
	text := id.String()
	if carried, _ := wire.HeaderText(raw, message.IDHeader); carried != text {
		tagged, err := wire.AppendWithHeader(nil, raw, message.IDHeader, text)
		if prepared.untagged = err != nil || wire.CheckContent(tagged, usualFrame) != nil || leg.Via == message.ViaSource; !prepared.untagged {
			prepared.Content.Properties = tagged
			prepared.Changes = append(prepared.Changes, format.Change{Field: message.IDHeader, From: carried, To: text, Why: "so that Tracker knows it again"})
		}
	}
	return prepared, nil
}

func fanoutFor(queue string) string {
	name := FanoutPrefix + queue
	if len(name) > wire.MaxName {
		return fmt.Sprintf("%s.%x", strings.ToValidUTF8(name[:wire.MaxName-65], ""), sha256.Sum256([]byte(queue)))
	}
	return name
}

func isFanout(exchange string) bool { return strings.HasPrefix(exchange, FanoutPrefix) }
