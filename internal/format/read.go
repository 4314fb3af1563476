package format

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// Reasons that are not an application's error text. The first four are the broker's own words.
const (
	ReasonRejected      = message.ReasonRejected
	ReasonExpired       = "expired"
	ReasonMaxLength     = "maxlen"
	ReasonDeliveryLimit = "delivery_limit"
	ReasonUnknown       = "no cause given"
)

const maxReason = 1000

// Letter is a message as it arrived in, or was published to, a dead-letter or error queue.
type Letter struct {
	// Source is that queue. It is empty for a publish, whose queue is not known.
	Source               string
	Exchange, RoutingKey string
	Properties           wire.Properties
	Body                 []byte
	// Custom are the configured formats, and VHost is where their patterns are matched.
	Custom CustomFormats
	VHost  string
}

// Death is what a letter says about its failure.
type Death struct {
	Format Format
	// Queue is where the message failed, or "" if the letter does not say for certain.
	Queue string
	// Likely is a queue that the letter suggests when Queue is "". It is never a destination until a person accepts it.
	Likely string
	// Relay is set if Queue, or Likely, may be in another vhost or on another broker.
	Relay *Relay
	// History lists the queues that it has expired in, or been pushed out of, since its last rejection, newest first.
	History []string
	// At is when the broker first dead-lettered it there, to the second, if it has.
	At message.Instant
	// Exchange and RoutingKey are the route to that queue or, if the letter gives none, the letter's own.
	Exchange, RoutingKey string
	// Reason is valid UTF-8, bounded and never empty.
	Reason string
	// AfterRejection reports that the broker made the letter when a consumer rejected the message.
	AfterRejection bool
	// GaveUp reports that a framework marked the letter as one for its error queue.
	// The marks of a retry, and an x-death that any publish might copy, do not set it.
	GaveUp bool
	// Wrapped reports that the failed message is inside the letter's body. The fields below then describe that message.
	Wrapped bool
	// MessageID, CorrelationID and Type are the properties, or what the framework uses in their place.
	MessageID, CorrelationID, Type string
	// TrackerID is zero if the message carries none.
	TrackerID message.ID
	// FailedAt is when the framework, or else the broker, says that it failed.
	FailedAt message.Instant
	// Body is the failed message's body.
	Body []byte
	// Stable is what stays the same from one attempt to the next, and through a replay. It is Body, unless the
	// framework keeps its record of failures in there. It is only for comparing.
	Stable []byte
}

// Read works out where and why a letter's message failed.
func Read(letter Letter) Death {
	letter.Properties.Headers = readableHeaders(&letter.Properties)
	death := Death{Exchange: letter.Exchange, RoutingKey: letter.RoutingKey}
	if inner, ok := unwrap(&letter); ok {
		death.identify(&inner.properties, inner.body)
		inner.describe(&death)
	} else {
		death.identify(&letter.Properties, letter.Body)
		readHeaders(&letter, &death)
		letter.Custom.refine(&letter, &death)
		doubtHistory(&letter, &death)
	}
	death.Relay, death.History = readRelay(&letter, &death), waitedIn(letter.Properties.Headers)
	if death.Likely == letter.Source || len(death.Likely) > wire.MaxName || !utf8.ValidString(death.Likely) {
		death.Likely = ""
	}
	if death.Queue == letter.Source || len(death.Queue) > wire.MaxName || !utf8.ValidString(death.Queue) {
		death.Queue = ""
	}
	if len(death.Exchange) > wire.MaxName || len(death.RoutingKey) > wire.MaxName {
		death.Exchange, death.RoutingKey = letter.Exchange, letter.RoutingKey
	}
	death.FailedAt = cmp.Or(death.FailedAt, message.InstantOf(failedAt(letter.Properties.Headers)), death.At)
	death.Reason = cmp.Or(clip(strings.TrimSpace(death.Reason), maxReason), ReasonUnknown)
	for _, id := range []*string{&death.MessageID, &death.CorrelationID, &death.Type} {
		if len(*id) > wire.MaxName {
			*id = clip(*id, wire.MaxName-len("…"))
		}
	}
	return death
}

func readHeaders(letter *Letter, death *Death) {
	for i := range frameworks {
		if f := &frameworks[i]; f.matches(&letter.Properties, letter.Body) {
			death.Format = f.format
			f.read(letter, death)
			return
		}
	}
	if letter.Properties.Headers.Has(deathHeader) {
		death.Format = XDeath
		readXDeath(letter, death)
	}
}

func (d *Death) identify(p *wire.Properties, body []byte) {
	d.Body, d.Stable, d.CorrelationID = body, Stable(p, body), p.CorrelationID
	d.MessageID = cmp.Or(p.MessageID, text(p.Headers, "_watermill_message_uuid"))
	d.Type = cmp.Or(p.Type, text(p.Headers, "__TypeId__"))
	if id := text(p.Headers, message.IDHeader); id != "" {
		d.TrackerID, _ = message.ParseID(id) // Anything else under that name is no id.
	}
}

// Stable is Death.Stable for a message that is not wrapped.
func Stable(p *wire.Properties, body []byte) []byte {
	for i := range frameworks {
		if f := &frameworks[i]; f.stable != nil && f.matches(p, body) {
			if part := f.stable(body); len(part) > 0 {
				return part
			}
		}
	}
	return body
}

// explain puts the error that a framework recorded in place of the broker's word for a consumer's failure.
func (d *Death) explain(failure string) {
	if failure != "" && (d.Queue == "" || !NeverTried(d.Reason)) {
		d.Reason = failure
	}
}

// failedIn names the queue for a framework that records no route, and so uses the default exchange.
func (d *Death) failedIn(queue string) {
	if queue != "" {
		d.Queue, d.Exchange, d.RoutingKey = queue, "", queue
	}
}

func readableHeaders(p *wire.Properties) wire.Table {
	if p.UnreadableHeaders != nil {
		return wire.SalvageTable(p.UnreadableHeaders)
	}
	return p.Headers
}
