package publisher

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

const (
	// MaxBody bounds a body that the publisher accepts. The broker's own limit may be lower.
	MaxBody = 128 << 20
	// usualFrame is the frame size that RabbitMQ offers by default.
	usualFrame = 128 << 10
	// maxProperties is what fits that frame beside the two ids that may be added.
	maxProperties = usualFrame - 128

	persistent = 2
	// replyQueue is the pseudo-queue of direct reply-to. A reply's routing key is this, a dot and more.
	replyQueue = "amq.rabbitmq.reply-to"
)

// Outgoing is a message to publish.
type Outgoing struct {
	// VHost is that of the broker's URL if empty.
	VHost                string
	Exchange, RoutingKey string
	Properties           wire.Properties
	// Body must not be changed once it has been handed to a Publisher.
	Body []byte
}

// InvalidError refuses a whole call because of one message that no broker would take.
type InvalidError struct {
	// Index is the message's place in the call, from 0.
	Index int
	Err   error
}

func (e *InvalidError) Error() string { return fmt.Sprintf("message %d: %v", e.Index+1, e.Err) }

func (e *InvalidError) Unwrap() error { return e.Err }

// check finds the faults that can be known without a broker. scratch is returned for the next call.
func (o *Outgoing) check(scratch []byte) ([]byte, error) {
	p := &o.Properties
	if err := errors.Join(wire.CheckName("the vhost", o.VHost), wire.CheckName("the exchange", o.Exchange), wire.CheckName("the routing key", o.RoutingKey)); err != nil {
		return scratch, err
	}
	scratch, err := p.Append(scratch[:0])
	switch {
	case err != nil:
	case len(scratch) > maxProperties:
		err = &wire.TooLongError{What: "the properties and headers", Size: len(scratch), Limit: maxProperties}
	case len(o.Body) > MaxBody:
		err = &wire.TooLongError{What: "the body", Size: len(o.Body), Limit: MaxBody}
	case p.DeliveryMode > persistent:
		err = fmt.Errorf("the delivery mode is %d; it must be 1 (transient) or 2 (persistent)", p.DeliveryMode)
	case p.Expiration != "" && !isWholeNumber(p.Expiration):
		err = fmt.Errorf("the expiration %.40q is not a whole number of milliseconds", p.Expiration)
	case p.ReplyTo == replyQueue:
		err = errors.New("a direct reply-to request must be sent on the channel that awaits its reply; use a reply queue, or your own channel")
	}
	return scratch, err
}

func isWholeNumber(text string) bool {
	_, err := strconv.ParseUint(text, 10, 63)
	return err == nil
}

// stamp gives a checked message its ids and defaults, and returns what the ledger stores and the broker gets.
func (o *Outgoing) stamp(id message.ID, at message.Instant, vhost string) (message.Envelope, []byte) {
	p, text := o.Properties, id.String()
	if p.MessageID == "" {
		p.MessageID = text
	}
	if p.DeliveryMode == 0 {
		p.DeliveryMode = persistent
	}
	envelope := message.Envelope{
		At: at, VHost: vhost, Copy: message.Copy{Exchange: o.exchange(), RoutingKey: o.RoutingKey},
		MessageID: p.MessageID, CorrelationID: p.CorrelationID, Type: p.Type, Accepted: true,
	}
	if carried, has := p.Headers.Get(message.IDHeader).Text(); has {
		envelope.Parent, _ = message.ParseID(carried) // Anything else there is no parent.
	}
	p.Headers = p.Headers.With(message.IDHeader, wire.String(text))
	properties, _ := p.Append(make([]byte, 0, 128)) // check has encoded all the rest.
	return envelope, properties
}

// exchange accepts the default exchange under the name that Tracker shows for it.
func (o *Outgoing) exchange() string {
	if o.Exchange == message.DefaultExchange {
		return ""
	}
	return o.Exchange
}

func isDirectReply(exchange, key string) bool {
	return exchange == "" && strings.HasPrefix(key, replyQueue+".")
}
