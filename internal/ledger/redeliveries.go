package ledger

import "github.com/tracker/tracker/internal/message"

// rememberedContents is how many messages each of two generations holds.
const rememberedContents = 1 << 17

// redeliveries keeps a message that is delivered again and again from being stored each time. The taps send the content
// with every delivery of a message that the ledger may not have: another ledger's, or one older than retention's horizon.
type redeliveries struct {
	recent, older map[message.ID]uint32
}

// isStored reports whether a delivery's body has come with an earlier one. If not, it is taken to be stored now.
func (r *redeliveries) isStored(e *Entry) bool {
	// An id that was issued for this very delivery has had no earlier one.
	if e.Content == nil || e.Envelope == nil || e.Event.Kind != message.Delivered && e.Event.Kind != message.Redelivered ||
		e.ID.Issued() == e.Envelope.At/1000*1000 {
		return false
	}
	sum := contentSum(nil, e.Content.Body)
	if r.recent[e.ID] == sum {
		return true
	}
	stored := r.older[e.ID] == sum
	if r.recent == nil || len(r.recent) >= rememberedContents {
		r.recent, r.older = map[message.ID]uint32{}, r.recent
	}
	r.recent[e.ID] = sum
	return stored
}

// forgetContent is for a message whose content the ledger no longer has.
func (in *intake) forgetContent(id message.ID) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.redeliveries.recent, id)
	delete(in.redeliveries.older, id)
}
