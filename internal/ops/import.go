package ops

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/wire"
)

// One import is one commit, and is held in memory until then.
const (
	// MaxImported bounds its messages.
	MaxImported        = 10_000
	maxImportedEvents  = 250_000
	maxImportedContent = 512 << 20
)

// Imported counts what an import did.
type Imported struct {
	Imported int
	// Skipped were in the ledger already, and are left as they are.
	Skipped int
	// Suspended counts the imported legs that were waiting to be sent, and are now dead.
	Suspended int
}

// Batch gathers the messages of one import.
type Batch struct {
	ledger  *ledger.Ledger
	reader  *query.Reader
	formats format.CustomFormats
	// vhost is that of a letter which names none.
	vhost string
	// alike counts the letters of each content, and recorded those that the ledger has under their tracker id.
	alike        map[[sha256.Size]byte]int
	recorded     int
	actor        string
	ids          []message.ID
	messages     []importedMessage
	events, size int
}

type importedMessage struct {
	entries   []ledger.Entry
	suspended int
}

// Import commits the messages that read adds to a batch, apart from those that the ledger has. It sends nothing.
func (s *Service) Import(ctx context.Context, by actor.Actor, read func(*Batch) error) (result Imported, err error) {
	reader, err := s.begin(by, Import)
	if err != nil {
		return result, err
	}
	batch := Batch{ledger: s.parts.Ledger, reader: reader, vhost: s.parts.Publisher.VHost(), alike: map[[sha256.Size]byte]int{}, actor: by.Name}
	if s.formats != nil {
		batch.formats = s.formats()
	}
	if err := read(&batch); err != nil {
		return result, err
	} else if result.Skipped = batch.recorded; len(batch.ids)+batch.recorded == 0 {
		return result, refusal.Invalidf("there is no message to import")
	}

	done, err := s.parts.Ledger.BeginImport(ctx)
	if err != nil {
		return result, err
	}
	defer done()
	known, err := reader.Known(ctx, batch.ids)
	if err != nil {
		return result, err
	}
	var entries []ledger.Entry
	for i, id := range batch.ids {
		if known[id] {
			result.Skipped++
			continue
		}
		known[id], entries = true, append(entries, batch.messages[i].entries...)
		result.Imported++
		result.Suspended += batch.messages[i].suspended
	}
	if result.Imported == 0 {
		return result, nil
	}
	detail := fmt.Sprintf("%d messages, from %s to %s", result.Imported, entries[0].ID, entries[len(entries)-1].ID)
	return result, s.parts.Ledger.Import(ctx, auditRecord(by, ledger.VerbImport, "", detail), entries)
}

// Add checks a message and adds it to the batch. Its error is the caller's to show, with where the message came from.
func (b *Batch) Add(r *Record) error {
	now := b.ledger.Now()
	if err := cmp.Or(checkTime(r.At, now), checkNames(r.VHost, r.Exchange, r.RoutingKey, r.MessageID, r.CorrelationID, r.Type)); err != nil {
		return err
	}
	m := importedMessage{entries: []ledger.Entry{{ID: r.ID, Envelope: &r.Envelope, Content: r.First}}}
	for i, e := range r.Events {
		route := cmp.Or(e.Copy, &message.Copy{})
		if err := cmp.Or(checkTime(e.At, now), checkNames(e.Queue, e.Source, e.Target, route.Exchange, route.RoutingKey)); err != nil {
			return fmt.Errorf("events[%d]: %w", i, err)
		}
		e.Flags |= message.Imported
		m.entries = append(m.entries, ledger.Entry{ID: r.ID, Event: e, Content: r.Copies[i]})
	}
	// The ledger that it came from may have sent what was waiting, so only a person may have that sent from here.
	for _, leg := range r.Summary().Legs {
		if leg.SendState != message.SendNone || leg.State == message.StateLost {
			m.entries = append(m.entries, ledger.Entry{ID: r.ID, Event: message.Event{
				Kind: message.Lost, Flags: message.Suspended, At: b.ledger.Now(), Queue: leg.Queue, Attempt: leg.Attempt, Actor: b.actor,
				Reason: "imported while waiting to be sent, and may have been sent since",
			}})
			m.suspended++
		}
	}
	for _, entry := range m.entries {
		if entry.Content != nil {
			b.size += entry.Content.Size()
		}
	}
	b.ids, b.messages, b.events = append(b.ids, r.ID), append(b.messages, m), b.events+len(r.Events)
	if len(b.ids) > MaxImported || b.events > maxImportedEvents || b.size > maxImportedContent {
		return fmt.Errorf("one import takes up to %d messages, %d events and %d bytes of content; `tracker import` splits a larger export",
			MaxImported, maxImportedEvents, maxImportedContent)
	}
	return nil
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

func checkNames(names ...string) error {
	for _, name := range names {
		if len(name) > wire.MaxName {
			return wire.CheckName(fmt.Sprintf("%.30q", name), name)
		}
	}
	return nil
}
