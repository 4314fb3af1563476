package api

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// maxCell is below the 32,767 characters past which Excel spills a cell into new rows.
const maxCell = 32_000

// auditRow is an event, an operator's action, or an event that was part of one.
type auditRow struct {
	at                                 message.Instant
	id                                 message.ID
	kind                               message.Kind
	messageID, correlationID           string
	actor, reason                      string
	vhost, exchange, routingKey, queue string
	// state is where the event's leg stands now.
	state            message.State
	attempt, repeats int
	action           ledger.Action
	detail           string
}

func auditHeadings() []string {
	return []string{
		"at", "id", "message_id", "event", "actor", "reason", "vhost", "exchange", "routing_key", "queue", "correlation_id",
		"state", "attempt", "repeats", "job", "action", "source", "detail",
	}
}

func (r *auditRow) appendCells(cells []string) []string {
	id := ""
	if !r.id.IsZero() {
		id = r.id.String()
	}
	return append(cells,
		r.at.Time().Format("2006-01-02T15:04:05.000000Z"), id, textCell(r.messageID), r.kind.String(), textCell(r.actor), textCell(r.reason),
		textCell(r.vhost), textCell(r.exchange), textCell(r.routingKey), textCell(r.queue), textCell(r.correlationID),
		r.state.String(), numberCell(int64(r.attempt)), numberCell(int64(r.repeats)),
		numberCell(int64(r.action.ID)), string(r.action.Verb), textCell(r.action.Source), textCell(r.detail))
}

func numberCell(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

// textCell keeps users' text as text, in a spreadsheet and in a terminal.
func textCell(text string) string {
	if len(text) > maxCell {
		text = strings.ToValidUTF8(text[:maxCell], "") + "…"
	}
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\r' && r != '\t' {
			return utf8.RuneError
		}
		return r
	}, text)
	// Spreadsheets skip leading space, and some read the full-width signs as the plain ones.
	first, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(text, unicode.IsSpace))
	if strings.ContainsRune("=+-@＝＋－＠", first) {
		return "'" + text
	}
	return text
}
