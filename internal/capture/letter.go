package capture

import (
	"context"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// letter is a dead letter that has been received and is not yet committed.
type letter struct {
	format.Death
	tag         uint64
	content     message.Content
	fingerprint fingerprint
	// carried is the tracker id in the letter's own headers. It differs from TrackerID only for a wrapped message.
	carried message.ID
	// earlier is the message that it may have been committed as before.
	earlier message.ID
	// known is its message, if it carries no id and the ledger has its rejection or its duplicate.
	known message.ID
	// copyID is the id for it as a new message, if it has only copied the one that it carries.
	copyID message.ID
	// vhost is the one that it failed in.
	vhost string
	// viaExchange reports that it came through a named exchange, which may have put it in other queues too.
	viaExchange bool
	inBacklog   bool

	// The entry points at these.
	envelope message.Envelope
	route    message.Copy
	found    message.Letter
}

// letterReader works out what a connection's deliveries say of themselves. It needs nothing
// more from the ledger, so it reads each as it arrives, while those before it are committed.
type letterReader struct {
	dialer *link.Dialer
	spec   Spec
	// formats may be nil.
	formats func() format.CustomFormats
	// marked holds the messages that earlier connections committed and may not have acked.
	marked map[fingerprint][]message.ID
	hasher fingerprinter
	// backlog counts the letters still to come that were waiting when the connection was made.
	backlog int
}

func newLetterReader(ctx context.Context, s *Service, spec Spec) (*letterReader, error) {
	marks, err := s.ledger.CaptureMarks(ctx, spec.VHost, spec.Queue)
	r := &letterReader{dialer: s.dialer, spec: spec, formats: s.formats, marked: map[fingerprint][]message.ID{}}
	for _, mark := range marks {
		if ids := r.marked[mark.Fingerprint]; len(ids) == 0 || ids[len(ids)-1] != mark.ID {
			r.marked[mark.Fingerprint] = append(ids, mark.ID)
		}
	}
	return r, err
}

func (r *letterReader) read(delivery *link.Delivery) *letter {
	// Whatever cannot be parsed is still stored, byte for byte.
	properties, _ := wire.ParseProperties(delivery.Properties)
	var custom format.CustomFormats
	if r.formats != nil {
		custom = r.formats()
	}
	l := &letter{
		tag:         delivery.Tag,
		content:     message.Content(delivery.Content),
		fingerprint: r.hasher.of(properties, delivery.Body),
		Death: format.Read(format.Letter{
			Source: r.spec.Queue, Exchange: delivery.Exchange, RoutingKey: delivery.RoutingKey, Properties: properties, Body: delivery.Body,
			VHost: r.spec.VHost, Custom: custom,
		}),
	}
	l.vhost, l.viaExchange = r.spec.VHost, delivery.Exchange != ""
	if relay := l.Relay; relay != nil && relay.VHost != "" && (relay.SameBroker || r.dialer.HasAddress(relay.Address, relay.AddressIsOurs)) {
		// Without a queue to go back to, it is listed under its source, which is here.
		if l.Queue != "" {
			l.vhost = relay.VHost
		} else if relay.VHost != l.vhost {
			l.Likely = ""
		}
	} else if relay != nil {
		if l.Queue != "" {
			l.Reason += " (in " + l.Queue + ", before a shovel or federation brought it here)"
		}
		l.Queue, l.Likely, l.AfterRejection = "", "", false
	}
	if l.inBacklog = r.backlog > 0; l.inBacklog {
		r.backlog--
	}
	l.found = l.Letter(delivery.RoutingKey, l.inBacklog)
	if l.carried = l.TrackerID; l.Wrapped {
		text, _ := properties.Headers.Get(message.IDHeader).Text()
		l.carried, _ = message.ParseID(text)
	}
	if ids := r.marked[l.fingerprint]; delivery.Redelivered && len(ids) > 0 {
		l.earlier, r.marked[l.fingerprint] = ids[0], ids[1:]
	}
	return l
}
