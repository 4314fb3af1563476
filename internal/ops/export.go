package ops

import (
	"context"
	"errors"
	"fmt"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
)

// Record is everything that a ledger knows of a message.
type Record struct {
	message.Message
	// State is set in an export. An import works it out from the events.
	State message.State
	// First is the content as it was first seen, and Copies has that of each event. Each is nil if none is stored.
	First  *message.Content
	Copies []*message.Content
}

// Export passes write every message that matches, oldest first, with nothing masked.
func (s *Service) Export(ctx context.Context, by actor.Actor, f query.Filter, write func(*Record) error) error {
	scope, err := s.within(&by, Export)
	if err != nil {
		return err
	}
	f.Scope = scope.Limit()
	l := s.parts.Ledger
	if err := l.Audit(ctx, auditRecord(by, ledger.VerbExport, "", f.String())); err != nil {
		return err
	}
	contents := l.ContentReader()
	for item, err := range l.Scan(ctx, f.Filter, ledger.OldestFirst) {
		if err != nil {
			return err
		}
		record, err := recordOf(ctx, contents, item)
		if err == nil && item.HasMaskedErrors() {
			var revealed *ledger.Item
			if revealed, err = l.RevealIn(ctx, f.Scope, item.ID); err == nil {
				record, err = recordOf(ctx, contents, revealed)
			}
		}
		if errors.Is(err, ledger.ErrNotFound) {
			if _, err := l.Get(ctx, item.ID); errors.Is(err, ledger.ErrNotFound) {
				continue // Retention has removed it since the scan read its page.
			}
		}
		if err != nil {
			return fmt.Errorf("message %s: %w", item.ID, err)
		}
		if err := write(record); err != nil {
			return err
		}
	}
	return nil
}

func recordOf(ctx context.Context, contents *ledger.ContentReader, item *ledger.Item) (_ *Record, err error) {
	read := func(seen *message.Copy) *message.Content {
		if err != nil || seen == nil || !seen.Content.Stored() {
			return nil
		}
		var content message.Content
		if content, err = contents.Read(ctx, seen.Content); errors.Is(err, ledger.ErrNotFound) {
			err = nil // It is damaged, or retention has just taken it. The record goes without, like any whose content is not stored.
			return nil
		}
		return &content
	}
	r := &Record{Message: item.Message, State: item.Summary.State(), First: read(&item.Copy), Copies: make([]*message.Content, len(item.Events))}
	for i := range item.Events {
		r.Copies[i] = read(item.Events[i].Copy)
	}
	return r, err
}
