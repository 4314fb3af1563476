package api

import (
	"bufio"
	"cmp"
	"context"
	"encoding/csv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/request"
)

const (
	allActions = "all"
	// actionsAtOnce bounds both a read of the audit records and the jobs that an export remembers.
	actionsAtOnce = 500
)

// auditFile writes the rows of one CSV file.
type auditFile struct {
	*API
	out     *csv.Writer
	cells   []string
	actions map[message.ActionID]ledger.Action
}

func (a *API) getAudit(c echo.Context) error {
	query, filter, err := a.readFilter(c, "action", "bom")
	if err != nil {
		return err
	}
	// Excel needs the mark to read UTF-8, and plain CSV readers take it for part of the first heading.
	marked, err := readSwitch(query, "bom", request.CallerOf(c).Browser)
	if err != nil {
		return err
	}
	file := auditFile{API: a, actions: map[message.ActionID]ledger.Action{}}
	writeRows := func(ctx context.Context) error {
		if err := file.writeEvents(ctx, &filter); err != nil || messageCondition(query, "event") != "" {
			return err
		}
		return file.writeOutlived(ctx, &filter)
	}
	if strings.TrimSpace(query.Get("action")) != "" {
		actions, err := actionFilter(query, &filter)
		if err != nil {
			return err
		}
		writeRows = func(ctx context.Context) error { return file.writeActions(ctx, actions) }
	}
	return download(c, a.fileName("audit", "csv"), "text/csv; charset=utf-8", func(out *bufio.Writer) error {
		if marked {
			_, _ = out.WriteRune('\uFEFF') // The buffer is empty.
		}
		file.out = csv.NewWriter(out) // It shares the buffer, so download's flush serves it too.
		file.out.UseCRLF = true
		if err := file.out.Write(auditHeadings()); err != nil {
			return err
		}
		return writeRows(c.Request().Context())
	}, func(why string) {
		last := make([]string, len(auditHeadings()))
		last[0] = why
		_ = file.out.Write(last) // The connection is cut either way.
	})
}

// writeEvents writes the timelines of the messages that match, oldest message first.
func (f *auditFile) writeEvents(ctx context.Context, filter *ledger.Filter) error {
	for item, err := range f.Ledger.Scan(ctx, *filter, ledger.OldestFirst) {
		if err != nil {
			return err
		}
		for i := range item.Events {
			e := &item.Events[i]
			// The publish is part of every leg's story; another queue's events are not.
			if !filter.HasEvent(e) || filter.Queue != "" && e.Queue != "" && e.Queue != filter.Queue {
				continue
			}
			row := eventRow(item, e)
			if row.action, err = f.action(ctx, e.Action); err != nil {
				return err
			}
			if err := f.write(&row); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *auditFile) action(ctx context.Context, id message.ActionID) (ledger.Action, error) {
	if action, known := f.actions[id]; known || id <= 0 {
		return action, nil
	}
	found, err := f.Ledger.Actions(ctx, ledger.ActionFilter{ID: id}, 1)
	if len(found) == 0 {
		return ledger.Action{}, err
	}
	if len(f.actions) == actionsAtOnce {
		clear(f.actions)
	}
	f.actions[id] = found[0]
	return found[0], nil
}

func (f *auditFile) write(row *auditRow) error {
	f.cells = row.appendCells(f.cells[:0])
	return f.out.Write(f.cells)
}

func eventRow(item *ledger.Item, e *message.Event) auditRow {
	return auditRow{
		at: e.At, id: item.ID, messageID: item.MessageID, kind: e.Kind, actor: e.Actor, reason: e.Reason,
		vhost: item.VHost, exchange: item.ExchangeName(), routingKey: item.RoutingKey, queue: e.Queue, correlationID: item.CorrelationID,
		state: cmp.Or(item.Summary.Leg(e.Queue), item.Summary.Lead()).State, attempt: e.Attempt, repeats: e.Repeats,
	}
}
