package replay

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/wire"
)

const (
	// MaxReason bounds an operator's reason, in bytes. It is copied to every message that the job acts on.
	MaxReason = 1000

	maxKey    = 255
	maxWatch  = 24 * time.Hour
	maxDetail = 2000
)

// Request selects legs, and says how to replay them. A kill or restore uses the fields down to Key.
type Request struct {
	Filter ledger.Filter
	// Selection is the filter as the operator gave it, for the audit record and to recognise a repeat.
	Selection string
	// Only, if set, narrows the filter's legs. It is called from several goroutines.
	Only func(*ledger.Item, *message.Leg) bool
	// First, if set, takes only that many of the oldest legs.
	First int
	// AsOf is the version that the operator saw, or zero for now. Legs that entered their state
	// later are left out, which freezes a previewed set and makes a second click harmless.
	AsOf message.Version
	// Expect, if set, refuses the request unless it selects exactly that many legs.
	Expect *int
	Reason string
	// Key makes a repeat of the request return the first one's job.
	Key string

	Via message.Via
	// Target is the queue for message.ViaQueue.
	Target string
	// Rate is in messages a second; zero has no limit.
	Rate float64
	// Canary is by default on for more than CanaryAbove legs.
	Canary *bool
	// Watch is how long a canary waits where it sees no consumers; DefaultWatch if zero.
	Watch time.Duration
	// Duplicates also takes legs that have not failed.
	Duplicates bool
	// Edit replaces the content of the one leg selected. The original is kept.
	Edit *message.Content
	// Revision chooses the content of legs that have been edited before.
	Revision message.Revision

	// Rule names the retry rule that asks. Its job needs no approval, and takes no leg that needs a person.
	Rule string
	// Waits, if set, is why a hand-back is to wait for approval. Its captures may then still be running,
	// and MayStopCaptures says whether its requester may stop them.
	Waits           string
	MayStopCaptures bool
}

// Check refuses a request that is wrong whatever it selects.
func (r *Request) Check() error {
	switch {
	case r.First < 0:
		return refusal.BadField("first", "the number of messages to take cannot be negative")
	case r.Rate < 0 || math.IsNaN(r.Rate) || math.IsInf(r.Rate, 0):
		return refusal.BadField("rate", "the rate must be a number of messages a second, or 0 for no limit")
	case r.Watch < 0 || r.Watch > maxWatch:
		return refusal.BadField("watch", "the time to watch must be from 0 to %v", maxWatch)
	case r.Via > message.ViaSource:
		return refusal.BadField("via", "there is no such route")
	case (r.Via == message.ViaQueue) != (r.Target != ""):
		return refusal.BadField("target", "a target queue must be named when, and only when, replaying to another queue")
	case len(r.Target) > wire.MaxName:
		return refusal.BadField("target", "a queue's name has at most %d bytes", wire.MaxName)
	case r.Edit != nil && r.Via == message.ViaSource:
		return refusal.New(refusal.Invalid, "a message that is handed back cannot be edited")
	case r.Revision != message.Latest && (r.Edit != nil || r.Via == message.ViaSource):
		return refusal.BadField("version", "a version cannot be chosen for a new edit or a hand-back")
	case r.Edit != nil && len(r.Edit.Body) > publisher.MaxBody:
		return refusal.New(refusal.Invalid, "the edited body has %d bytes, and may have %d", len(r.Edit.Body), publisher.MaxBody)
	case r.Edit != nil:
		if _, err := wire.ParseProperties(r.Edit.Properties); err != nil && !errors.Is(err, wire.ErrHeaders) {
			return refusal.New(refusal.Invalid, "the edited properties cannot be read: %v", err)
		}
	}
	return CheckKey(r.Key)
}

// CheckKey refuses an idempotency key that is too long.
func CheckKey(key string) error {
	if len(key) > maxKey {
		return refusal.Invalidf("the idempotency key has %d bytes, and may have %d", len(key), maxKey)
	}
	return nil
}

// Unexpected refuses a request whose selection is not the size that it expects.
func Unexpected(total, expected int) error {
	return refusal.New(refusal.Conflict, "this selects %d, not the %d expected, so nothing was done; look again", total, expected)
}

// SendsEdit reports whether a leg's replay would send content that an operator wrote, now or earlier.
func (r *Request) SendsEdit(leg *message.Leg) bool {
	return r.Edit != nil || r.Revision > 0 || leg.Edited && r.Revision != message.Original
}

func (r *Request) canary(total int) bool {
	if r.Canary != nil {
		return *r.Canary
	}
	return total > CanaryAbove
}

// detail describes the request for the audit record.
func (r *Request) detail() string {
	selection := r.Selection
	if selection == "" && len(r.Filter.IDs) > 0 {
		selection = fmt.Sprint(r.Filter.IDs)
	}
	if len(selection) > maxDetail {
		selection = strings.ToValidUTF8(selection[:maxDetail], "") + "…"
	}
	parts := []string{selection}
	note := func(applies bool, text string) {
		if applies {
			parts = append(parts, text)
		}
	}
	note(r.First > 0, fmt.Sprint("first ", r.First))
	note(r.Via == message.ViaExchange, "to the original exchange")
	note(r.Via == message.ViaQueue, "to the queue "+r.Target)
	note(r.Via == message.ViaSource, "handed back")
	note(r.Rate > 0, fmt.Sprint(r.Rate, " a second"))
	note(r.Duplicates, "duplicates allowed")
	note(r.Edit != nil, "edited")
	note(r.Revision == message.Original, "as before any edit")
	note(r.Revision > 0, fmt.Sprint("edit ", r.Revision))
	return strings.TrimPrefix(strings.Join(parts, "; "), "; ")
}

// digest tells a repeat of a request from another one with the same Key.
func (r *Request) digest(verb ledger.Verb) string {
	if r.Key == "" {
		return ""
	}
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q %q %q %q %v %x %t", verb, r.Selection, r.detail(), r.Reason, r.Filter.IDs, r.Edit, r.canary(math.MaxInt)) // Writing to a hash cannot fail.
	return fmt.Sprintf("%x", hash.Sum(nil))
}
