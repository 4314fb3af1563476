package ledger

import (
	"bytes"
	"context"
	"slices"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// markOtherBodies settles which of an item's deliveries had another body than its own. That takes a read,
// so it waits until one has failed. Each event is left with either the flag OtherBody or no sum.
func (tx *txn) markOtherBodies(item *Item) error {
	isUnchecked := func(e *message.Event) bool { return e.Body != 0 && !e.Flags.Has(message.OtherBody) }
	unchecked, failed, rewritten := false, false, false
	for i := range item.Events {
		e := &item.Events[i]
		unchecked, failed, rewritten = unchecked || isUnchecked(e), failed || e.IsFailure(), rewritten || e.Flags.Has(message.Rewritten)
	}
	if !unchecked || !failed || !item.Content.Stored() {
		return nil
	}
	data, err := tx.contentReader().checked(context.Background(), item.Content)
	if isUnreadable(err) {
		return nil // Nothing can be replayed from it either.
	} else if err != nil {
		return err
	}
	content := splitContent(item.Content, data)
	own := message.EmptyBody.Add(content.Body)
	// Some frameworks rewrite the body at each retry, which a worker off the tap may have made.
	properties, _ := wire.ParseProperties(content.Properties) // The format makes what it can of unreadable ones.
	rewritten = rewritten || !bytes.Equal(format.Stable(&properties, content.Body), content.Body)

	// A replay may have brought an edit, or a body without its wrapper.
	replays := slices.DeleteFunc(slices.Clone(item.Events), func(e message.Event) bool { return e.Kind != message.Replayed })
	for i := range item.Events {
		e := &item.Events[i]
		reached := func(r message.Event) bool { return r.Queue == e.Queue || r.Queue == "" || r.Via != message.ViaLeg }
		switch {
		case !isUnchecked(e):
		case e.Body == own || rewritten || slices.ContainsFunc(replays, reached):
			e.Body = 0
		default:
			e.Flags |= message.OtherBody
		}
	}
	return nil
}
