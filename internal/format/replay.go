package format

import (
	"strconv"

	"github.com/tracker/tracker/internal/wire"
)

// FanoutPrefix starts the name of each exchange that carries replays to one queue.
const FanoutPrefix = "tracker.replay."

const (
	whyBroker    = "The broker's record of an earlier delivery. Left on, it can get the replay dropped."
	whyFramework = "The framework's record of the failure. Without it the message gets a fresh start."
	whyFullSet   = "The task gets a full set of retries."

	maxShown = 120
	// maxExpiration is ten years in milliseconds. The broker closes the channel over more.
	maxExpiration = 315_360_000_000
)

// Change is a deliberate difference between a stored message and its replay, to be shown before the click.
// Field is a header or property, From and To are short forms of its values, and To is empty if it is left off.
// Where From equals To, the field is unchanged but will act differently. Why does not vary with the values.
type Change struct{ Field, From, To, Why string }

// Replay is what is sent again.
type Replay struct {
	RoutingKey string
	Properties wire.Properties
	Body       []byte
	Changes    []Change
}

// ForReplay turns a stored message, either a dead letter as captured or a message as first published, into
// what user sends again. It does not change its arguments, and the result has no UnreadableHeaders.
// It also leaves off the stale headers of a custom format.
func ForReplay(routingKey string, properties wire.Properties, body []byte, user string, stale ...string) Replay {
	r := Replay{RoutingKey: routingKey, Properties: properties, Body: body}
	if inner, ok := unwrap(&Letter{RoutingKey: routingKey, Properties: properties, Body: body}); ok {
		r = Replay{RoutingKey: inner.key, Properties: inner.properties, Body: inner.body, Changes: inner.changes}
	} else if properties.UnreadableHeaders != nil {
		r.Properties.Headers, r.Properties.UnreadableHeaders = readableHeaders(&properties), nil
		r.note("headers", "partly unreadable", "the readable ones", "Headers that cannot be read cannot be checked, so they are left off.")
	}
	r.checkExpiration()
	r.dropHeaders(brokerReason)
	for i := range frameworks {
		if f := &frameworks[i]; f.matches(&r.Properties, r.Body) {
			r.dropHeaders(f.staleReason)
			if f.adjust != nil {
				f.adjust(&r)
			}
		}
	}
	r.dropHeaders((&framework{stale: stale}).staleReason)
	p := &r.Properties
	if p.UserID != user && p.Present()&wire.FlagUserID != 0 {
		r.note("user_id", clip(p.UserID, maxShown), "", "The broker accepts a user_id only from that user.")
		p.UserID, p.Zero = "", p.Zero&^wire.FlagUserID
	}
	if p.ReplyTo == "amq.rabbitmq.reply-to" {
		r.note("reply_to", p.ReplyTo, "", "A direct reply can reach only the channel that first published the request.")
		p.ReplyTo = ""
	}
	return r
}

// LostFromAMQP10 says what the broker leaves out when it hands an AMQP 1.0 message to a client of AMQP 0-9-1.
const LostFromAMQP10 = "its subject, to, group sequence, reply-to group and absolute expiry time are lost, " +
	"and a message id or correlation id that is a number becomes text"

// SentTimeHeader is what RabbitMQ's outgoing timestamp interceptor adds to each delivery.
const SentTimeHeader = "x-opt-rabbitmq-sent-time"

// ChangesWithDelivery reports whether a header can differ between two deliveries of one message.
func ChangesWithDelivery(key string) bool {
	return key == "x-delivery-count" || key == "x-acquired-count" || key == SentTimeHeader
}

// brokerReason says why a header that the broker writes or obeys is left off, or "" if it stays.
func brokerReason(field wire.Field) string {
	switch field.Key {
	case "CC", "BCC":
		return "It would send copies to other queues."
	case "x-delay":
		// A delayed exchange negates x-delay once the delay has passed.
		if delay, _ := field.Value.Int(); delay < 0 {
			return whyBroker
		}
	case deathHeader, "x-delivery-count", "x-acquired-count", "x-stream-offset", SentTimeHeader, shovelHeader, federationHeader:
		return whyBroker
	}
	if (names{"x-first-death-*", "x-last-death-*"}).match(field.Key) {
		return whyBroker
	}
	return ""
}

func (f *framework) staleReason(field wire.Field) string {
	if f.stale.match(field.Key) && !f.kept.match(field.Key) {
		return whyFramework
	}
	return ""
}

// dropHeaders leaves off each header for which there is a reason. It copies the table only if there is one.
func (r *Replay) dropHeaders(reason func(wire.Field) string) {
	headers := r.Properties.Headers
	var kept wire.Table
	for i, field := range headers {
		why := reason(field)
		if why == "" {
			if kept != nil {
				kept = append(kept, field)
			}
			continue
		}
		if kept == nil {
			kept = append(make(wire.Table, 0, len(headers)), headers[:i]...)
		}
		r.note(field.Key, brief(field.Value), "", why)
	}
	if kept != nil {
		r.Properties.Headers = kept
	}
}

func (r *Replay) checkExpiration() {
	p := &r.Properties
	if p.Present()&wire.FlagExpiration == 0 {
		if original := originalExpiration(p.Headers); original != "" {
			r.note("expiration", clip(original, maxShown), "", "The broker took it off the dead letter, so the replay does not expire.")
		}
		return
	}
	if ms, err := strconv.ParseInt(p.Expiration, 10, 64); err != nil || ms < 0 || ms > maxExpiration {
		r.note("expiration", clip(p.Expiration, maxShown), "", "The broker would refuse it: it is not a number of milliseconds.")
		p.Expiration, p.Zero = "", p.Zero&^wire.FlagExpiration
		return
	}
	r.note("expiration", p.Expiration, p.Expiration, "Its clock starts again: the replay expires unless it is delivered within this many milliseconds.")
}

func (r *Replay) setHeader(key string, value wire.Value, why string) {
	r.note(key, brief(r.Properties.Headers.Get(key)), brief(value), why)
	r.Properties.Headers = r.Properties.Headers.With(key, value)
}

func (r *Replay) note(field, from, to, why string) {
	if r.Changes == nil {
		r.Changes = make([]Change, 0, 9) // A plain dead letter has seven, and its sender adds two.
	}
	r.Changes = append(r.Changes, Change{clip(field, wire.MaxName), from, to, why})
}

// brief is a short form of a value. It does not print containers, which would cost more than all the rest.
func brief(value wire.Value) string {
	if s, ok := value.Text(); ok {
		return clip(s, maxShown)
	}
	switch value.Type() {
	case wire.TypeArray:
		return "[…]"
	case wire.TypeTable:
		return "{…}"
	default:
		return value.String()
	}
}
