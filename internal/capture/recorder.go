package capture

import (
	"cmp"
	"context"
	"slices"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// recorder turns one connection's deliveries into ledger entries.
type recorder struct {
	ledger *ledger.Ledger
	dialer *link.Dialer
	spec   Spec
	// formats may be nil. custom is what it gave for this batch.
	formats func() format.CustomFormats
	custom  format.CustomFormats
	// marked holds the messages that earlier connections committed and may not have acked.
	marked     map[fingerprint][]message.ID
	rejections rejections
	duplicates duplicates
	retried    retried
	hasher     fingerprinter
	letters    []letter
	// backlog counts the letters still to come that were waiting when the connection was made.
	backlog int
}

// letter is a dead letter that has been received and is not yet committed.
type letter struct {
	format.Death
	content     message.Content
	fingerprint fingerprint
	// carried is the tracker id in the letter's own headers. It differs from TrackerID only for a wrapped message.
	carried message.ID
	// earlier is the message that it may have been committed as before.
	earlier message.ID
	// known is its message, if it carries no id and the ledger has its rejection or its duplicate.
	known message.ID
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

func newRecorder(ctx context.Context, s *Service, spec Spec) (*recorder, error) {
	l := s.ledger
	marks, err := l.CaptureMarks(ctx, spec.VHost, spec.Queue)
	r := &recorder{
		ledger: l, dialer: s.dialer, spec: spec, formats: s.formats, marked: map[fingerprint][]message.ID{}, rejections: rejections{ledger: l},
		retried:    retried{queues: map[ledger.Place]*ruleReplays{}},
		duplicates: duplicates{ledger: l, source: spec.Target, arrivals: s.arrivalsIn(spec.VHost), queues: map[string]*unmatched{}},
	}
	for _, mark := range marks {
		if ids := r.marked[mark.Fingerprint]; len(ids) == 0 || ids[len(ids)-1] != mark.ID {
			r.marked[mark.Fingerprint] = append(ids, mark.ID)
		}
	}
	return r, err
}

// prepare returns a batch's entries and marks, which are valid until the next call, and counts them in record.
func (r *recorder) prepare(ctx context.Context, batch []link.Delivery, record *ledger.Capture) ([]ledger.Entry, []ledger.CaptureMark, error) {
	r.letters = slices.Grow(r.letters[:0], len(batch))[:len(batch)]
	letters := r.letters
	if r.formats != nil {
		r.custom = r.formats()
	}
	for i := range batch {
		letters[i] = r.read(&batch[i])
	}
	if err := r.duplicates.match(ctx, letters); err != nil {
		return nil, nil, err
	}
	if err := r.rejections.match(ctx, letters); err != nil {
		return nil, nil, err
	}
	if err := r.retried.refresh(ctx, r.ledger, letters); err != nil {
		return nil, nil, err
	}
	if err := matchReplays(ctx, r.ledger, &r.retried, letters); err != nil {
		return nil, nil, err
	}
	known, err := loadTimelines(ctx, r.ledger, r.spec, letters)
	if err != nil {
		return nil, nil, err
	}
	first, err := loadFirstTries(ctx, r.ledger, r.spec.Copy, letters)
	if err != nil {
		return nil, nil, err
	}
	entries, marks := make([]ledger.Entry, 0, len(batch)), make([]ledger.CaptureMark, len(batch))
	for i := range letters {
		l := &letters[i]
		marks[i] = ledger.CaptureMark{Fingerprint: l.fingerprint, ID: l.earlier}
		var flags message.Flags
		if !l.earlier.IsZero() {
			flags = message.PossibleDuplicate
		}
		if item, death := known.stillCaptured(l.earlier); item != nil {
			if l.MessageID != "" || !l.TrackerID.IsZero() || !l.carried.IsZero() {
				continue
			}
			// Without an id, it could equally be another message with the same bytes.
			if item.Summary.Leg(death.Queue).State == message.StateDead && !death.Flags.Has(flags) {
				death.At, death.Flags, death.Copy = r.ledger.Now(), death.Flags|flags, nil
				entries = append(entries, ledger.Entry{ID: item.ID, Event: death})
			}
		}
		if record.Taken++; record.Suspects > 0 {
			record.Suspects--
			flags = message.PossibleDuplicate
		}
		entry := r.entry(l, flags)
		if err := known.place(ctx, l, &entry); err != nil {
			return nil, nil, err
		}
		if entry.ID.IsZero() {
			if entry.ID = first.of(l); entry.ID.IsZero() {
				entry.ID = r.ledger.NewID(entry.Event.At)
			} else {
				entry.Event.Flags = entry.Event.Flags&^message.PossibleDuplicate | message.Superseded
			}
		}
		l.found.Inherited = r.retried.inherited(l, &entry, known)
		if !entry.Event.Flags.Has(message.Superseded) && entry.Event.Queue == l.Queue {
			first.note(entry.ID, l.vhost, &l.Death, l.content)
		}
		marks[i].ID, entries = entry.ID, append(entries, entry)
	}
	return entries, marks, nil
}

func (r *recorder) read(delivery *link.Delivery) letter {
	// Whatever cannot be parsed is still stored, byte for byte.
	properties, _ := wire.ParseProperties(delivery.Properties)
	l := letter{
		content:     message.Content(delivery.Content),
		fingerprint: r.hasher.of(properties, delivery.Body),
		Death: format.Read(format.Letter{
			Source: r.spec.Queue, Exchange: delivery.Exchange, RoutingKey: delivery.RoutingKey, Properties: properties, Body: delivery.Body,
			VHost: r.spec.VHost, Custom: r.custom,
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

// entry records a letter as a new message, which has no id yet.
func (r *recorder) entry(l *letter, flags message.Flags) ledger.Entry {
	at := r.ledger.Now()
	l.route = message.Copy{Exchange: l.Exchange, RoutingKey: l.RoutingKey}
	l.envelope = message.Envelope{
		At: at, VHost: l.vhost, Copy: l.route, MessageID: l.MessageID, CorrelationID: l.CorrelationID, Type: l.Type,
	}
	if l.AfterRejection {
		flags |= message.AfterRejection
	}
	if l.Queue == "" {
		flags |= message.QueueUnknown
	}
	if l.vhost != r.spec.VHost || l.Relay != nil && l.Queue == "" {
		flags |= message.OtherVHost
	}
	if l.inBacklog {
		flags |= message.Backlog
	}
	if r.spec.Copy {
		flags |= message.Copied
	}
	return ledger.Entry{Envelope: &l.envelope, Content: &l.content, Event: message.Event{
		Kind: message.DeadLettered, Flags: flags, At: at, Queue: cmp.Or(l.Queue, r.spec.Queue),
		Source: r.spec.Queue, Target: l.Likely, Reason: l.Reason, Copy: &l.route, Letter: &l.found,
	}}
}
