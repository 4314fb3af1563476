package capture

import (
	"cmp"
	"context"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// recorder turns one connection's letters into ledger entries.
type recorder struct {
	ledger     *ledger.Ledger
	spec       Spec
	rejections rejections
	duplicates duplicates
	retried    retried
}

func newRecorder(s *Service, spec Spec) *recorder {
	l := s.ledger
	return &recorder{
		ledger: l, spec: spec, rejections: rejections{ledger: l}, retried: retried{queues: map[ledger.Place]*ruleReplays{}},
		duplicates: duplicates{ledger: l, source: spec.Target, arrivals: s.arrivalsIn(spec.VHost), queues: map[string]*unmatched{}},
	}
}

// prepare returns a batch's entries and marks, and counts them in record.
func (r *recorder) prepare(ctx context.Context, letters []*letter, record *ledger.Capture) ([]ledger.Entry, []ledger.CaptureMark, error) {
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
	entries, marks := make([]ledger.Entry, 0, len(letters)), make([]ledger.CaptureMark, len(letters))
	for i, l := range letters {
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
			if entry.ID = first.of(l); !entry.ID.IsZero() {
				entry.Event.Flags = entry.Event.Flags&^message.PossibleDuplicate | message.Superseded
			} else if entry.ID = l.copyID; entry.ID.IsZero() {
				entry.ID = r.ledger.NewID(entry.Event.At)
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
