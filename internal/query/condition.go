package query

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
)

// condition is a part of a filter that the ledger cannot judge alone. It reads content only as it is shown, masked,
// so that no answer depends on a secret.
type condition func(*Item, message.Content) bool

// parseWhere reads "FIELD=VALUE", "FIELD~VALUE" for any case, or "!FIELD" for a message that lacks the field.
func parseWhere(text string, masks Masks) (condition, error) {
	name, operator, want := text, "", ""
	if i := strings.IndexAny(text, "=~"); i >= 0 {
		name, operator, want = text[:i], text[i:i+1], text[i+1:]
	}
	name, absent := strings.CutPrefix(strings.TrimSpace(name), "!")
	// "a!=b" would otherwise be read as a field named "a!".
	if absent != (operator == "") || strings.HasSuffix(name, "!") {
		return nil, fmt.Errorf("%.60q must be FIELD=VALUE, FIELD~VALUE for any case, or !FIELD for messages that lack it", text)
	}
	field, err := ParseField(name, masks)
	if operator == "~" {
		field.anyCase, want = true, whole(strings.TrimSpace(want))
	}
	fits := func(values []string) bool {
		if field.anyCase {
			return slices.ContainsFunc(values, func(value string) bool { return strings.EqualFold(whole(strings.TrimSpace(value)), want) })
		}
		return absent == (len(values) == 0) && (absent || slices.Contains(values, want))
	}
	// Masking costs more than reading, and only a value with a mask in it can differ from the true one.
	quick := !absent && !strings.Contains(strings.ToLower(want), mask.Hidden)
	return func(item *Item, content message.Content) bool {
		return (!quick || fits(field.values(item, content, false))) && fits(field.values(item, content, true))
	}, err
}

// The values of "behind", which selects the messages that a chart counted.
const (
	BehindFailedPublish      = "failed-publish"
	BehindCompensation       = "compensation"
	BehindFailedCompensation = "failed-compensation"
)

// behind judges a message as the ledger's rollups do, within the filter's times and queue.
func behind(figure string, f *ledger.Filter) (condition, error) {
	counted := func(item *Item, at message.Instant, queue string) bool {
		queues := ledger.Filter{Queue: f.Queue, Queues: f.Queues}
		return at >= f.Since && (f.Until == 0 || at <= f.Until) && queues.HasLeg(item, &message.Leg{Queue: queue})
	}
	switch figure = strings.ToLower(strings.TrimSpace(figure)); figure {
	case BehindFailedPublish:
		return func(item *Item, _ message.Content) bool {
			return slices.ContainsFunc(item.Summary.Publishes, func(p message.Publish) bool {
				return p.Rated && p.Answer != 0 && p.Answer != message.Acked && counted(item, p.AnsweredAt, p.Queue)
			})
		}, nil
	case BehindCompensation, BehindFailedCompensation:
		return func(item *Item, _ message.Content) bool {
			return slices.ContainsFunc(item.Summary.Compensations, func(r message.Compensation) bool {
				return !item.IsHandBack(r) && r.Outcome.Settled() && r.Outcome.Succeeded() == (figure == BehindCompensation) && counted(item, r.SettledAt, r.Queue)
			})
		}, nil
	}
	return nil, fmt.Errorf("%.60q is not %s, %s or %s", figure, BehindFailedPublish, BehindCompensation, BehindFailedCompensation)
}
