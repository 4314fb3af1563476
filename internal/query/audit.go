package query

import (
	"cmp"
	"context"
	"strings"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// actionsAtOnce bounds both a read of the audit records and the jobs that a trail remembers.
const actionsAtOnce = 500

// AuditRow is an event, an operator's action, or an event that was part of one.
type AuditRow struct {
	At                                 message.Instant
	ID                                 message.ID
	Kind                               message.Kind
	MessageID, CorrelationID           string
	Actor, Reason                      string
	VHost, Exchange, RoutingKey, Queue string
	// State is where the event's leg stands now.
	State            message.State
	Attempt, Repeats int
	Action           Action
	Detail           string
	// HandBack marks a replay to the queue that the letter was captured from, and HandedBack a leg that is there now.
	HandBack, HandedBack bool
}

// detailOf says what a replay sent and where, if that is not the usual.
func detailOf(e *message.Event, leg *message.Leg) string {
	var parts []string
	switch {
	case e.IsHandBack():
		parts = append(parts, "to "+leg.Source)
	case e.Kind == message.Replayed && e.Via == message.ViaQueue:
		parts = append(parts, "to "+e.Target)
	case e.Kind == message.Replayed && e.Via == message.ViaExchange:
		parts = append(parts, "to the original exchange")
	}
	if e.IsEdit() {
		parts = append(parts, "edited")
	} else if e.Flags.Has(message.Unedited) {
		parts = append(parts, "the original, not the edit")
	}
	return strings.Join(parts, "; ")
}

// trail is one reading of the audit trail.
type trail struct {
	*Reader
	write   func(*AuditRow) error
	actions map[message.ActionID]Action
}

// AuditTrail passes write the events of the messages that match or, given a verb or AllActions, those actions and what they acted on.
func (r *Reader) AuditTrail(ctx context.Context, f Filter, verb string, write func(*AuditRow) error) error {
	t := trail{r, write, map[message.ActionID]Action{}}
	if strings.TrimSpace(verb) != "" {
		actions, err := f.actions(verb, 0)
		if err != nil {
			return err
		}
		return t.writeActions(ctx, actions)
	}
	if err := t.writeEvents(ctx, &f.Filter); err != nil || f.messageCondition("event") != "" {
		return err
	}
	return t.writeOutlived(ctx, &f.Filter)
}

// writeEvents writes the timelines of the messages that match, oldest message first.
func (t *trail) writeEvents(ctx context.Context, filter *ledger.Filter) error {
	var row AuditRow
	onContent, err := t.contentActions(ctx, filter)
	if err != nil {
		return err
	}
	queues := ledger.Filter{Queue: filter.Queue, Queues: filter.Queues}
	for item, err := range t.parts.Ledger.Scan(ctx, t.selects(*filter), ledger.OldestFirst) {
		if err != nil {
			return err
		}
		for i := range item.Events {
			e := &item.Events[i]
			// The publish is part of every leg's story; another queue's events are not.
			if !filter.HasEvent(e) || e.Queue != "" && !queues.HasLeg(item, &message.Leg{Queue: e.Queue}) {
				continue
			}
			leg := cmp.Or(item.Summary.Leg(e.Queue), item.Summary.Lead())
			row = AuditRow{
				Detail: detailOf(e, leg), HandBack: e.IsHandBack(), HandedBack: leg.HandedBack(),
				At: e.At, ID: item.ID, MessageID: item.MessageID, Kind: e.Kind, Actor: e.Actor, Reason: e.Reason,
				VHost: item.VHost, Exchange: item.ExchangeName(), RoutingKey: item.RoutingKey, Queue: e.Queue, CorrelationID: item.CorrelationID,
				State: leg.State, Attempt: e.Attempt, Repeats: e.Repeats,
			}
			if row.Action, err = t.action(ctx, e.Action); err != nil {
				return err
			}
			if err := t.write(&row); err != nil {
				return err
			}
		}
		for _, action := range onContent[item.ID] {
			row := actionRow(action)
			row.ID = item.ID
			row.MessageID, row.CorrelationID, row.VHost, row.Exchange, row.RoutingKey = item.MessageID, item.CorrelationID, item.VHost, item.ExchangeName(), item.RoutingKey
			if err := t.write(row); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *trail) action(ctx context.Context, id message.ActionID) (Action, error) {
	if action, known := t.actions[id]; known || id <= 0 {
		return action, nil
	}
	found, err := t.Reader.actions(ctx, ledger.ActionFilter{ID: id}, 1)
	if len(found) == 0 {
		return Action{}, err
	}
	if len(t.actions) == actionsAtOnce {
		clear(t.actions)
	}
	t.actions[id] = found[0]
	return found[0], nil
}
