package api

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
	"github.com/tracker/tracker/web/request"
)

const (
	// MaxImport bounds one import, in bytes. It has room for the largest body that Tracker sends.
	MaxImport = 256 << 20
	// MaxImportLines bounds the messages in one import, which is one commit.
	MaxImportLines = 10_000
	// maxImportedContent stops "same_body" from making a small import a large one.
	maxImportedContent = 2 * MaxImport
)

// Imported counts what an import did.
type Imported struct {
	Imported int `json:"imported"`
	// Skipped were in the ledger already, and are left as they are.
	Skipped int `json:"skipped"`
	// Killed counts the imported legs that were waiting to be sent. A restore sends them.
	Killed int `json:"killed"`
}

// arrival is a message that is ready to be committed.
type arrival struct {
	entries []ledger.Entry
	killed  int
}

func (a *API) importMessages(c echo.Context) error {
	query, err := readQuery(c, "first_line")
	if err != nil {
		return err
	}
	firstLine, err := readCount(query, "first_line", 1, math.MaxInt32)
	if err != nil {
		return err
	}
	arrivals, err := a.readArrivals(Text(c.Request().Body), firstLine, request.CallerOf(c).Name)
	if err != nil {
		return err
	}
	ids := make([]message.ID, len(arrivals))
	for i := range arrivals {
		ids[i] = arrivals[i].entries[0].ID
	}

	a.importing.Lock()
	defer a.importing.Unlock()
	known, err := a.known(c.Request().Context(), ids)
	if err != nil {
		return err
	}
	var result Imported
	var entries []ledger.Entry
	for i, id := range ids {
		if known[id] {
			result.Skipped++
			continue
		}
		known[id], entries = true, append(entries, arrivals[i].entries...)
		result.Imported++
		result.Killed += arrivals[i].killed
	}
	if result.Imported > 0 {
		detail := fmt.Sprintf("%d messages, from %s to %s", result.Imported, entries[0].ID, entries[len(entries)-1].ID)
		if err := a.Ledger.Import(c.Request().Context(), action(c, ledger.VerbImport, detail), entries); err != nil {
			return err
		}
	}
	return answer(c, result)
}

func (a *API) readArrivals(body io.Reader, number int, actor string) ([]arrival, error) {
	var arrivals []arrival
	lines, size := bufio.NewReader(body), 0
	for more := true; more; number++ {
		line, err := lines.ReadBytes('\n')
		if more = err == nil; !more && !errors.Is(err, io.EOF) {
			return nil, request.Unreadable("the file", err)
		}
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		next, err := a.readArrival(line, actor)
		if err != nil {
			return nil, request.Invalid("line %d: %s", number, err)
		}
		for _, entry := range next.entries {
			if entry.Content != nil {
				size += entry.Content.Size()
			}
		}
		if arrivals = append(arrivals, next); len(arrivals) > MaxImportLines || size > maxImportedContent {
			return nil, request.Invalid("line %d: one import takes up to %d messages and %d bytes of content; `tracker import` splits a larger file",
				number, MaxImportLines, maxImportedContent)
		}
	}
	if len(arrivals) == 0 {
		return nil, request.Invalid("there is no message to import")
	}
	return arrivals, nil
}

func (a *API) readArrival(line []byte, actor string) (arrival, error) {
	if line[0] != '{' || line[len(line)-1] != '}' {
		return arrival{}, fmt.Errorf("each line must be one whole JSON object, as an export writes it, but this one is %.40q", line)
	}
	var r record
	if err := decode(line, &r); err != nil {
		return arrival{}, err
	}
	entries, err := r.entries(a.Ledger.Now())
	if err != nil {
		return arrival{}, err
	}
	return a.withoutDuties(entries, actor), nil
}

// entries gives the envelope, and then one entry for each event.
func (r *record) entries(now message.Instant) ([]ledger.Entry, error) {
	envelope := message.Envelope{
		At: message.InstantOf(r.At), VHost: string(r.VHost), Copy: message.Copy{Exchange: string(r.Exchange), RoutingKey: string(r.RoutingKey)},
		MessageID: string(r.MessageID), CorrelationID: string(r.CorrelationID), Type: string(r.Type),
		Parent: r.Parent, Continues: r.Continues, Accepted: r.Accepted,
	}
	switch {
	case r.Error != "":
		return nil, fmt.Errorf("the export ends with %.200q; export again", r.Error)
	case r.ID.IsZero() || r.VHost == "" || r.Events == nil:
		return nil, errors.New(`a message needs "id", "at", "vhost" and "events"; to send a new one, publish it`)
	}
	first, err := r.content(nil)
	err = cmp.Or(err, checkTime(envelope.At, now), checkLengths(r.VHost, r.Exchange, r.RoutingKey, r.MessageID, r.CorrelationID, r.Type))
	if err != nil {
		return nil, err
	}
	entries := []ledger.Entry{{ID: r.ID, Envelope: &envelope, Content: first}}
	for i := range r.Events {
		entry, err := r.Events[i].entry(first, now)
		if err != nil {
			return nil, fmt.Errorf("events[%d]: %w", i, err)
		}
		entry.ID = r.ID
		entries = append(entries, entry)
	}
	return entries, nil
}

func (e *recordedEvent) entry(first *message.Content, now message.Instant) (entry ledger.Entry, err error) {
	if e.Kind == 0 {
		return entry, errors.New(`an event needs a "kind"`)
	}
	entry.Event, err = e.imported()
	if err = cmp.Or(err, checkTime(entry.Event.At, now), checkLengths(e.Queue, e.Source, e.Target)); err != nil || e.Copy == nil {
		return entry, err
	}
	entry.Event.Copy = &message.Copy{Exchange: string(e.Copy.Exchange), RoutingKey: string(e.Copy.RoutingKey)}
	entry.Content, err = e.Copy.content(first)
	return entry, cmp.Or(err, checkLengths(e.Copy.Exchange, e.Copy.RoutingKey))
}

// checkTime refuses the future, because a replay made now would come before it and count for nothing.
func checkTime(at, now message.Instant) error {
	switch {
	case at <= 0:
		return errors.New(`"at" must be a time after 1970`)
	case at > now:
		return fmt.Errorf(`"at" is %s, which is still to come by this server's clock`, at.Time().Format(time.RFC3339Nano))
	}
	return nil
}

func checkLengths(names ...exactText) error {
	for _, name := range names {
		if len(name) > wire.MaxName {
			return wire.CheckName(fmt.Sprintf("%.30q", name), string(name))
		}
	}
	return nil
}

// withoutDuties kills the legs that were waiting to be sent. The ledger that they
// came from may have sent them since, so only a person may have them sent from here.
func (a *API) withoutDuties(entries []ledger.Entry, actor string) arrival {
	m := message.Message{ID: entries[0].ID, Envelope: *entries[0].Envelope}
	for _, entry := range entries[1:] {
		m.Events = append(m.Events, entry.Event)
	}
	result := arrival{entries: entries}
	add := func(e message.Event) {
		e.At, e.Actor = a.Ledger.Now(), actor
		result.entries = append(result.entries, ledger.Entry{ID: m.ID, Event: e})
	}
	for _, leg := range m.Summary().Legs {
		if leg.Duty == message.DutyInFlight {
			add(message.Event{Kind: message.Lost, Flags: message.Interrupted, Queue: leg.Queue, Attempt: leg.Attempt, Action: leg.Action,
				Reason: "exported before the broker answered"})
		}
		if leg.Duty != message.DutyNone || leg.State == message.StateLost {
			add(message.Event{Kind: message.Killed, Queue: leg.Queue, Reason: "imported while waiting to be sent; restore it to send it"})
			result.killed++
		}
	}
	return result
}
