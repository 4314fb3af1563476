package api

// This file is the part of the audit trail that comes from the append-only records, which outlive messages.

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/request"
)

// messageCondition names a condition, other than those allowed, that the records cannot answer. It is empty if there is none.
func messageCondition(query url.Values, allowed ...string) string {
	for _, name := range slices.Sorted(maps.Keys(request.FilterQuery(query))) {
		if !slices.Contains(append(allowed, "actor", "job", "since", "until"), name) {
			return name
		}
	}
	return ""
}

func actionFilter(query url.Values, filter *ledger.Filter) (ledger.ActionFilter, error) {
	if name := messageCondition(query); name != "" {
		return ledger.ActionFilter{}, request.Invalid("action goes only with actor, job, since and until; to filter by %s, leave action out", name)
	}
	names := []string{allActions}
	for _, verb := range ledger.Verbs() {
		names = append(names, string(verb))
	}
	name := strings.ToLower(strings.TrimSpace(query.Get("action")))
	if !slices.Contains(names, name) {
		return ledger.ActionFilter{}, request.Invalid("%.60q is not an action; use one of %s", name, strings.Join(names, ", "))
	}
	actions := ledger.ActionFilter{ID: filter.Action, Actor: filter.Actor, Since: filter.Since, Until: filter.Until}
	if name != allActions {
		actions.Verb = ledger.Verb(name)
	}
	return actions, nil
}

// eachAction visits actions, newest first.
func (f *auditFile) eachAction(ctx context.Context, filter ledger.ActionFilter, visit func(ledger.Action) error) error {
	for {
		actions, err := f.Ledger.Actions(ctx, filter, actionsAtOnce)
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

func touchRow(action *ledger.Action, touch *ledger.AuditedLeg) *auditRow {
	return &auditRow{
		at: touch.At, id: touch.ID, messageID: touch.MessageID, kind: eventOfVerb(action.Verb),
		actor: action.Actor, reason: action.Reason, vhost: touch.VHost, queue: touch.Queue, action: *action,
	}
}

// writeActions writes each action, followed by the legs that it touched.
func (f *auditFile) writeActions(ctx context.Context, filter ledger.ActionFilter) error {
	return f.eachAction(ctx, filter, func(action ledger.Action) error {
		if err := f.write(&auditRow{at: action.At, actor: action.Actor, reason: action.Reason, action: action, detail: action.Detail}); err != nil {
			return err
		}
		for touch, err := range f.Ledger.AuditedLegs(ctx, action.ID) {
			if err != nil {
				return err
			}
			if err := f.write(touchRow(&action, &touch)); err != nil {
				return err
			}
		}
		return nil
	})
}

// writeOutlived writes what operators did to messages that retention has since removed.
func (f *auditFile) writeOutlived(ctx context.Context, filter *ledger.Filter) error {
	var rows []*auditRow
	var ids []message.ID
	flush := func() error {
		if len(ids) == 0 {
			return nil
		}
		known, err := f.known(ctx, ids)
		for i := 0; i < len(rows) && err == nil; i++ {
			if !known[ids[i]] {
				err = f.write(rows[i])
			}
		}
		rows, ids = rows[:0], ids[:0]
		return err
	}
	// A job that began before the filter's range may have touched legs within it.
	err := f.eachAction(ctx, ledger.ActionFilter{ID: filter.Action, Actor: filter.Actor, Until: filter.Until}, func(action ledger.Action) error {
		kind := eventOfVerb(action.Verb)
		if kind == 0 || filter.Kind != 0 && filter.Kind != kind {
			return nil
		}
		for touch, err := range f.Ledger.AuditedLegs(ctx, action.ID) {
			if err != nil {
				return err
			}
			if filter.HasEvent(&message.Event{Kind: kind, At: touch.At, Actor: action.Actor, Action: action.ID}) {
				rows, ids = append(rows, touchRow(&action, &touch)), append(ids, touch.ID)
			}
			if len(ids) == actionsAtOnce {
				if err := flush(); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}
