package api

import (
	"bufio"
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/request"
)

func (a *API) export(c echo.Context) error {
	query, filter, err := a.readFilter(c)
	if err != nil {
		return err
	}
	ctx := c.Request().Context()
	if err := a.Ledger.Audit(ctx, action(c, ledger.VerbExport, describeQuery(request.FilterQuery(query)))); err != nil {
		return err
	}
	var out *bufio.Writer
	return download(c, a.fileName("messages", "jsonl"), "application/jsonl", func(buffer *bufio.Writer) error {
		out = buffer
		contents := a.Ledger.ContentReader()
		for item, err := range a.Ledger.Scan(ctx, filter, ledger.OldestFirst) {
			if err != nil {
				return err
			}
			line, err := recordOf(ctx, contents, item)
			if errors.Is(err, ledger.ErrNotFound) {
				if _, err := a.Ledger.Get(ctx, item.ID); errors.Is(err, ledger.ErrNotFound) {
					continue // Retention has removed it since the scan read its page.
				}
			}
			if err != nil {
				return fmt.Errorf("message %s: %w", item.ID, err)
			}
			if err := writeLine(out, &line); err != nil {
				return err
			}
		}
		return nil
	}, func(why string) {
		_ = writeLine(out, Failure{why}) // The connection is cut either way.
	})
}

func writeLine[T any](out *bufio.Writer, value T) error {
	if err := json.MarshalWrite(out, value); err != nil {
		return err
	}
	return out.WriteByte('\n')
}

func recordOf(ctx context.Context, contents *ledger.ContentReader, item *ledger.Item) (record, error) {
	var first *message.Content
	copyOf := func(seen *message.Copy) (recordedCopy, message.Content, error) {
		recorded := recordedCopy{Exchange: exactText(seen.Exchange), RoutingKey: exactText(seen.RoutingKey)}
		if !seen.Content.Stored() {
			return recorded, message.Content{}, nil
		}
		content, err := contents.Read(ctx, seen.Content)
		recorded.setContent(content, first)
		return recorded, content, err
	}
	original, content, err := copyOf(&item.Copy)
	if err != nil {
		return record{}, err
	}
	if item.Content.Stored() {
		first = &content
	}
	r := record{
		ID: item.ID, State: item.Summary.State(), At: item.At.Time(), VHost: exactText(item.VHost), MessageID: exactText(item.MessageID),
		CorrelationID: exactText(item.CorrelationID), Type: exactText(item.Type), Parent: item.Parent,
		Continues: item.Continues, Accepted: item.Accepted, recordedCopy: original, Events: make([]recordedEvent, len(item.Events)),
	}
	for i := range item.Events {
		r.Events[i].event = eventOf[exactText](&item.Events[i])
		if seen := item.Events[i].Copy; seen != nil {
			recorded, _, err := copyOf(seen)
			if err != nil {
				return record{}, err
			}
			r.Events[i].Copy = &recorded
		}
	}
	return r, nil
}
