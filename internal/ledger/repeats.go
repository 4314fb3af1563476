package ledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
)

// An error may repeat a secret without its name, as in input_value='…' beside a body's password. The error alone cannot
// show that, so it is masked again as it joins its message, before a cause is made from it.

// recentEvents bounds the errors that a new one is read with, so that a message in a loop costs no more at each turn.
const recentEvents = 64

// ErrorSecrets finds what is masked in the message's errors, so that it can be masked in its content too.
func (item *Item) ErrorSecrets(rules mask.Rules) *mask.Secrets {
	return rules.Of(item.unmasked...)
}

// HasMaskedErrors reports whether Reveal would show more.
func (item *Item) HasMaskedErrors() bool { return len(item.unmasked) > 0 }

// maskNewest masks the recent errors again if the newest event brought an error or a content.
func (tx *txn) maskNewest(item *Item) {
	events := item.Events[max(len(item.Events)-recentEvents, 0):]
	e := &events[len(events)-1]
	for i := len(events) - 2; i >= 0 && e.HasError() && e.Copy == nil; i-- {
		if before := &events[i]; before.HasError() && before.ErrorText() == e.ErrorText() {
			e.Reason, e.Unmasked = before.Reason, before.Unmasked
			return
		}
	}
	if e.HasError() || e.Copy != nil && e.Kind != message.Redelivered {
		tx.ledger.mask.withContents(context.Background(), tx.contentReader, item, events)
	}
}

// withContents masks the errors of some of an item's events, with the secrets of those errors and of the item's contents.
func (m *masker) withContents(ctx context.Context, reader func() *ContentReader, item *Item, events []message.Event) {
	var texts []string
	refs := []message.ContentRef{item.Content}
	for i := range events {
		if e := &events[i]; e.HasError() && !mask.IsPlain(e.ErrorText()) {
			texts = append(texts, e.ErrorText())
		}
		if ref := cmp.Or(events[i].Copy, &item.Copy).Content; !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	if texts == nil {
		return
	}
	secrets, from, whole := m.Of(slices.Compact(texts)...), reader(), true
	for _, ref := range refs {
		if content, err := from.Read(ctx, ref); err == nil {
			secrets.LearnContent(content)
		} else if ref.Size() > 0 {
			whole = false
		}
	}
	for i := 0; i < len(events) && (secrets.Found() || item.staleMasks); i++ {
		if e := &events[i]; e.HasError() && whole && (item.staleMasks || e.Unmasked == "" || i == len(events)-1) {
			setMasked(e, secrets.Text(e.ErrorText()))
		} else if e.HasError() {
			setMasked(e, secrets.Text(e.Reason)) // What is out of reach now may have hidden something.
		}
	}
}

func setMasked(e *message.Event, masked string) {
	if e.Reason, e.Unmasked = masked, e.ErrorText(); e.Reason == e.Unmasked {
		e.Unmasked = ""
	}
}

// refresh masks the errors of a decoded item again, if other rules masked them.
func (m *masker) refresh(ctx context.Context, reader func() *ContentReader, item *Item) {
	if item.staleMasks {
		m.withContents(ctx, reader, item, item.Events)
		item.staleMasks = false
		item.Summary.Derive(&item.Message)
	}
}

// conceal takes the errors as they came out of the events, which a reader may print.
func (item *Item) conceal() {
	item.unmasked = nil
	for i := range item.Events {
		if e := &item.Events[i]; e.Unmasked != "" {
			item.unmasked, e.Unmasked = append(item.unmasked, e.Unmasked), ""
		}
	}
	item.unmasked = slices.Compact(item.unmasked)
}
