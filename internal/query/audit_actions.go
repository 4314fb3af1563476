package query

// This file is the part of the audit trail that comes from the append-only records, which outlive messages.

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// eachAction visits actions, newest first.
func (t *trail) eachAction(ctx context.Context, filter ledger.ActionFilter, visit func(ledger.Action) error) error {
	for {
		actions, err := t.Reader.actions(ctx, filter, actionsAtOnce)
		if len(actions) == 0 {
			return err
		}
		for _, action := range actions {
			if err := visit(action); err != nil {
				return err
			}
			filter.Before = action.ID
		}
	}
}

// eventOfVerb is the event that a job adds to each leg. It is zero for other actions.
func eventOfVerb(verb ledger.Verb) message.Kind {
	switch verb {
	case ledger.VerbReplay:
		return message.Replayed
	case ledger.VerbKill:
		return message.Killed
	case ledger.VerbRestore:
		return message.Restored
	default:
		return 0
	}
}

// handsBack reports whether an action is a hand-back. One whose job cannot be read is a replay like another.
func (t *trail) handsBack(ctx context.Context, action *ledger.Action) bool {
	if action.Verb != ledger.VerbReplay {
		return false
	}
	job, _ := t.parts.Ledger.Job(ctx, action.ID)
	return job.IsHandBack()
}

func legRow(action *ledger.Action, leg *ledger.AuditedLeg, handBack bool) *AuditRow {
	return &AuditRow{
		HandBack: handBack,
		At:       leg.At, ID: leg.ID, MessageID: leg.MessageID, Kind: eventOfVerb(action.Verb),
		Actor: action.Actor, Reason: action.Reason, VHost: leg.VHost, Queue: leg.Queue, Action: *action,
	}
}

// MessageOf is the one message that was revealed or erased. It is zero for other actions.
func MessageOf(action Action) (id message.ID) {
	if action.Verb == ledger.VerbReveal || action.Verb == ledger.VerbErase {
		id, _ = message.ParseID(strings.TrimPrefix(action.Detail, "id=")) // Anything else names no message.
	}
	return id
}

func actionRow(action Action) *AuditRow {
	return &AuditRow{At: action.At, ID: MessageOf(action), Actor: action.Actor, Reason: action.Reason, Action: action, Detail: action.Detail}
}

// contentActions finds the reveals and erasures that a filter admits, by message and oldest first. They are no events.
func (t *trail) contentActions(ctx context.Context, f *ledger.Filter) (map[message.ID][]Action, error) {
	found := map[message.ID][]Action{}
	for _, verb := range []ledger.Verb{ledger.VerbReveal, ledger.VerbErase} {
		err := t.eachAction(ctx, ledger.ActionFilter{Verb: verb, Actor: f.Actor, Since: f.Since, Until: f.Until}, func(action Action) error {
			add := func(id message.ID) {
				if len(f.IDs) != 1 || f.IDs[0] == id {
					found[id] = append(found[id], action)
				}
			}
			if f.Kind != 0 || f.Action != 0 {
				return nil
			} else if id := MessageOf(action); !id.IsZero() || verb != ledger.VerbErase {
				add(id)
				return nil
			}
			for leg, err := range t.parts.Ledger.AuditedLegs(ctx, action.ID) {
				if err != nil {
					return err
				}
				add(leg.ID)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	for _, actions := range found {
		slices.SortFunc(actions, func(a, b Action) int { return cmp.Compare(a.ID, b.ID) })
	}
	return found, nil
}

// writeActions writes each action, followed by the legs that it acted on.
func (t *trail) writeActions(ctx context.Context, filter ledger.ActionFilter) error {
	return t.eachAction(ctx, filter, func(action ledger.Action) error {
		if err := t.write(actionRow(action)); err != nil || !MessageOf(action).IsZero() {
			return err
		}
		handBack := t.handsBack(ctx, &action)
		return t.auditedLegs(ctx, &action, func(leg *ledger.AuditedLeg) error { return t.write(legRow(&action, leg, handBack)) })
	})
}

// writeOutlived writes what operators did to messages that retention has since removed.
func (t *trail) writeOutlived(ctx context.Context, filter *ledger.Filter) error {
	var rows []*AuditRow
	var ids []message.ID
	flush := func() error {
		known, err := t.Known(ctx, ids)
		for i := 0; i < len(rows) && err == nil; i++ {
			if !known[ids[i]] {
				err = t.write(rows[i])
			}
		}
		rows, ids = rows[:0], ids[:0]
		return err
	}
	// A job that began before the filter's range may have acted on legs within it.
	err := t.eachAction(ctx, ledger.ActionFilter{ID: filter.Action, Actor: filter.Actor, Until: filter.Until}, func(action ledger.Action) error {
		kind := eventOfVerb(action.Verb)
		if kind == 0 || filter.Kind != 0 && filter.Kind != kind {
			return nil
		}
		handBack := t.handsBack(ctx, &action)
		return t.auditedLegs(ctx, &action, func(leg *ledger.AuditedLeg) error {
			if filter.HasEvent(&message.Event{Kind: kind, At: leg.At, Actor: action.Actor, Action: action.ID}) {
				rows, ids = append(rows, legRow(&action, leg, handBack)), append(ids, leg.ID)
			}
			if len(ids) == actionsAtOnce {
				return flush()
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	return flush()
}
