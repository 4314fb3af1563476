package ledger

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/team"
)

// An error text is stored as it came. Masking is slow, so its masked form is stored too, with the fingerprint
// of the rules. A text that other rules masked is masked again as it is read.

// masker masks error texts.
type masker struct {
	mask.Rules
	fingerprint atomic.Uint32
}

func newMasker(rules mask.Rules) *masker {
	m := &masker{Rules: rules}
	m.fingerprint.Store(rules.Fingerprint())
	return m
}

// MaskAgain is to be called when the rules' schemas have been replaced, since errors may repeat what those now show to be secret.
func (l *Ledger) MaskAgain(ctx context.Context) error {
	return l.writeFolded(ctx, func(tx *txn) error {
		// The pages in memory were masked by the old rules, and must be stored as such.
		if err := tx.flush(); err != nil {
			return err
		}
		if now := l.mask.Fingerprint(); l.mask.fingerprint.Swap(now) != now {
			tx.projection.evict()
			l.upkeep.reindexAll.Store(true)
		}
		return nil
	})
}

// apply masks an event's error further. It uncovers nothing, because only the whole message says what can be shown.
func (m *masker) apply(e *message.Event) { setMasked(e, m.Text(e.Reason)) }

// withMaskedErrors keeps secrets out of the causes, groups, alerts and files that are made from errors.
// The caller's entries are not changed.
func (l *Ledger) withMaskedErrors(entries []Entry) []Entry {
	copied := false
	for i := range entries {
		if !entries[i].Event.HasError() {
			continue
		}
		masked := entries[i].Event
		if l.mask.apply(&masked); masked == entries[i].Event {
			continue
		}
		if !copied {
			entries, copied = slices.Clone(entries), true
		}
		entries[i].Event = masked
	}
	return entries
}

// RevealIn is Get with each error text as it came. The caller has found the message in the scope, and audits this as for a body.
func (l *Ledger) RevealIn(ctx context.Context, scope *team.Scope, id message.ID) (*Item, error) {
	item, err := l.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return item.Revealed(scope)
}

// Revealed is RevealIn for a message that has just been read from the ledger.
func (item *Item) Revealed(scope *team.Scope) (*Item, error) {
	revealed, stored := &Item{ledger: item.ledger}, record{seq: item.Seq, id: item.ID, rest: item.stored}
	if err := stored.decodeEvents(decoder{}, revealed); err != nil {
		return nil, err
	}
	for i := range revealed.Events {
		e := &revealed.Events[i]
		e.Reason, e.Unmasked = e.ErrorText(), ""
	}
	if revealed.Summary.Derive(&revealed.Message); !revealed.narrow(scope) {
		return nil, fmt.Errorf("message %s is %w", item.ID, ErrNotFound)
	}
	return revealed, nil
}
