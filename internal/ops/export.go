package ops

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/team"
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

// Export writes what encode appends for every message that matches, oldest first, with nothing masked.
// encode is called from several goroutines, and must keep nothing of the record.
func (s *Service) Export(ctx context.Context, by actor.Actor, f query.Filter, encode func([]byte, *Record) []byte, out io.Writer) error {
	scope, err := s.within(&by, Export)
	if err != nil {
		return err
	}
	f.Scope, f.Transient = scope.Limit(), true
	l := s.parts.Ledger
	if err := l.Audit(ctx, auditRecord(by, ledger.VerbExport, "", f.String())); err != nil {
		return err
	}
	buffers := sync.Pool{New: func() any { return new([]byte) }}
	encoded := func(ctx context.Context, item *ledger.Item, contents *ledger.ContentReader) (*[]byte, error) {
		record, err := recordOf(ctx, contents, item, f.Scope)
		if err != nil {
			return nil, fmt.Errorf("message %s: %w", item.ID, err)
		}
		text, _ := buffers.Get().(*[]byte) // It holds nothing else.
		*text = encode((*text)[:0], record)
		return text, nil
	}
	for text, err := range ledger.Gather(ctx, l, f.Filter, ledger.OldestFirst, encoded) {
		if err == nil {
			_, err = out.Write(*text)
		}
		if err != nil {
			return err
		} else if cap(*text) <= 2*len(*text) { // Thousands of short lines must not each hold the memory of a long one.
			buffers.Put(text)
		}
	}
	return nil
}

func recordOf(ctx context.Context, contents *ledger.ContentReader, item *ledger.Item, scope *team.Scope) (_ *Record, err error) {
	if item.HasMaskedErrors() {
		if item, err = item.Revealed(scope); err != nil {
			return nil, err
		}
	}
	var last *message.Content
	read := func(seen *message.Copy) *message.Content {
		if err != nil || seen == nil || !seen.Content.Stored() {
			return nil
		} else if last != nil {
			last.Properties, last.Body = bytes.Clone(last.Properties), bytes.Clone(last.Body) // The next read may overwrite them.
		}
		var content message.Content
		if content, err = contents.Read(ctx, seen.Content); errors.Is(err, ledger.ErrNotFound) {
			err = nil // It is damaged, or retention has just taken it. The record goes without, like any whose content is not stored.
			return nil
		}
		last = &content
		return last
	}
	r := &Record{Message: item.Message, State: item.Summary.State(), First: read(&item.Copy), Copies: make([]*message.Content, len(item.Events))}
	for i := range item.Events {
		r.Copies[i] = read(item.Events[i].Copy)
	}
	return r, err
}
