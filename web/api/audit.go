package api

import (
	"bufio"
	"encoding/csv"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/route"
)

// maxCell is below the 32,767 characters past which Excel spills a cell into new rows.
const maxCell = 32_000

func (a *API) getAudit(c call) error {
	params, filter, err := readFilter(c, "action", "bom")
	if err != nil {
		return err
	}
	// Excel needs the mark to read UTF-8, and plain CSV readers take it for part of the first heading.
	marked, err := readSwitch(params, "bom", strings.HasPrefix(c.by.Source, route.FromBrowser))
	if err != nil {
		return err
	}
	var file *csv.Writer
	return download(c, a.fileName("audit", "csv"), "text/csv; charset=utf-8", func(out *bufio.Writer) error {
		file = newCSV(out, marked)
		cells := auditHeadings()
		if err := file.Write(cells); err != nil {
			return err
		}
		return c.read.AuditTrail(c.ctx, filter, params.Get("action"), func(row *query.AuditRow) error {
			return file.Write(appendCells(cells[:0], row))
		})
	}, func(why string) {
		last := make([]string, len(auditHeadings()))
		last[0] = why
		_ = file.Write(last) // The connection is cut either way.
	})
}

func newCSV(out *bufio.Writer, marked bool) *csv.Writer {
	if marked {
		_, _ = out.WriteRune('\uFEFF') // The buffer is empty.
	}
	file := csv.NewWriter(out) // It shares the buffer, so download's flush serves it too.
	file.UseCRLF = true
	return file
}

func auditHeadings() []string {
	return []string{
		"at", "id", "message_id", "event", "actor", "reason", "vhost", "exchange", "routing_key", "queue", "correlation_id",
		"state", "attempt", "repeats", "job", "action", "source", "detail", "approved_by",
	}
}

func appendCells(cells []string, r *query.AuditRow) []string {
	id := ""
	if !r.ID.IsZero() {
		id = r.ID.String()
	}
	event, state := r.Kind.String(), r.State.String()
	if r.HandBack {
		event = "handed-back"
	}
	if r.HandedBack {
		state = "handed-back"
	}
	return append(cells,
		timeCell(r.At), id, textCell(r.MessageID), event, textCell(r.Actor), textCell(r.Reason),
		textCell(r.VHost), textCell(r.Exchange), textCell(r.RoutingKey), textCell(r.Queue), textCell(r.CorrelationID),
		state, numberCell(int64(r.Attempt)), numberCell(int64(r.Repeats)),
		numberCell(int64(r.Action.ID)), string(r.Action.Verb), textCell(r.Action.Source), textCell(r.Detail), textCell(r.Action.ApprovedBy))
}

func timeCell(at message.Instant) string { return at.Time().Format("2006-01-02T15:04:05.000000Z") }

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
