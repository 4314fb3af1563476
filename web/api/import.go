package api

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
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
	// Suspended counts the imported legs that were waiting to be sent, and are now dead.
	Suspended int `json:"suspended"`
}

// arrival is a message that is ready to be committed.
type arrival struct {
	entries   []ledger.Entry
	suspended int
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
		result.Suspended += arrivals[i].suspended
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

// withoutDuties makes dead the legs that were waiting to be sent. The ledger that they
// came from may have sent them since, so only a person may have them sent from here.
func (a *API) withoutDuties(entries []ledger.Entry, actor string) arrival {
	m := message.Message{ID: entries[0].ID, Envelope: *entries[0].Envelope}
	for _, entry := range entries[1:] {
		m.Events = append(m.Events, entry.Event)
	}
	result := arrival{entries: entries}
	for _, leg := range m.Summary().Legs {
		if leg.SendState != message.SendNone || leg.State == message.StateLost {
			result.entries = append(result.entries, ledger.Entry{ID: m.ID, Event: message.Event{
				Kind: message.Lost, Flags: message.Suspended, At: a.Ledger.Now(), Queue: leg.Queue, Attempt: leg.Attempt, Actor: actor,
				Reason: "imported while waiting to be sent, and may have been sent since",
			}})
			result.suspended++
		}
	}
	return result
}
