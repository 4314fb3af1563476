package api

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// entries gives the envelope, and then one entry for each event.
func (r *record) entries(now message.Instant) ([]ledger.Entry, error) {
	envelope := message.Envelope{
		At: message.InstantOf(r.At), VHost: string(r.VHost), Copy: message.Copy{Exchange: string(r.Exchange), RoutingKey: string(r.RoutingKey)},
		MessageID: string(r.MessageID), CorrelationID: string(r.CorrelationID), Type: string(r.Type),
		Parent: r.Parent, Continues: r.Continues, Accepted: r.Accepted,
	}
	switch {
	case r.Error != "":
		return nil, fmt.Errorf("the export ends with %.200q; export again", r.Error)
	case r.ID.IsZero() || r.VHost == "" || r.Events == nil:
		return nil, errors.New(`a message needs "id", "at", "vhost" and "events"; to send a new one, publish it`)
	}
	first, err := r.content(nil)
	err = cmp.Or(err, checkTime(envelope.At, now), checkLengths(r.VHost, r.Exchange, r.RoutingKey, r.MessageID, r.CorrelationID, r.Type))
	if err != nil {
		return nil, err
	}
	entries := []ledger.Entry{{ID: r.ID, Envelope: &envelope, Content: first}}
	for i := range r.Events {
		entry, err := r.Events[i].entry(first, now)
		if err != nil {
			return nil, fmt.Errorf("events[%d]: %w", i, err)
		}
		entry.ID = r.ID
		entries = append(entries, entry)
	}
	return entries, nil
}

func (e *recordedEvent) entry(first *message.Content, now message.Instant) (entry ledger.Entry, err error) {
	if e.Kind == 0 {
		return entry, errors.New(`an event needs a "kind"`)
	}
	entry.Event, err = e.imported()
	if err = cmp.Or(err, checkTime(entry.Event.At, now), checkLengths(e.Queue, e.Source, e.Target)); err != nil || e.Copy == nil {
		return entry, err
	}
	entry.Event.Copy = &message.Copy{Exchange: string(e.Copy.Exchange), RoutingKey: string(e.Copy.RoutingKey)}
	entry.Content, err = e.Copy.content(first)
	return entry, cmp.Or(err, checkLengths(e.Copy.Exchange, e.Copy.RoutingKey))
}

// checkTime refuses the future, because a replay made now would come before it and count for nothing.
func checkTime(at, now message.Instant) error {
	switch {
	case at <= 0:
		return errors.New(`"at" must be a time after 1970`)
	case at > now:
		return fmt.Errorf(`"at" is %s, which is still to come by this server's clock`, at.Time().Format(time.RFC3339Nano))
	}
	return nil
}

func checkLengths(names ...exactText) error {
	for _, name := range names {
		if len(name) > wire.MaxName {
			return wire.CheckName(fmt.Sprintf("%.30q", name), string(name))
		}
	}
	return nil
}
