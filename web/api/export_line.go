package api

// This file writes what record reads. It does so member by member, because reflection took most of an export's time.

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/wire"
)

// appendLine appends a message's line of an export.
func appendLine(dst []byte, m *ops.Record) []byte {
	l := exportLine{append(dst, '{')}
	l.id("id", m.ID)
	if m.State != 0 {
		l.text("state", m.State.String())
	}
	l.time("at", m.At.Time())
	l.text("vhost", m.VHost)
	l.text("message_id", m.MessageID)
	l.anyText("correlation_id", m.CorrelationID)
	l.anyText("type", m.Type)
	if !m.Parent.IsZero() {
		l.id("parent", m.Parent)
	}
	l.flag("continues", m.Continues)
	l.flag("accepted", m.Accepted)
	l.copy(&m.Copy, m.First, nil)
	l.out = append(l.member("events"), '[')
	for i := range m.Events {
		l.out = append(l.next(), '{')
		l.event(new(eventOf(&m.Events[i])))
		if seen := m.Events[i].Copy; seen != nil {
			l.out = append(l.member("copy"), '{')
			l.copy(seen, m.Copies[i], m.First)
			l.out = append(l.out, '}')
		}
		l.out = append(l.out, '}')
	}
	return append(l.out, "]}\n"...)
}

// exportLine is JSON that ends inside an object or an array.
type exportLine struct{ out []byte }

func (l *exportLine) event(e *event[string]) {
	l.text("kind", e.Kind.String())
	l.time("at", e.At)
	l.text("queue", e.Queue)
	l.count("attempt", e.Attempt)
	l.anyText("actor", e.Actor)
	l.anyText("reason", e.Reason)
	if len(e.Flags) > 0 {
		l.out = append(l.member("flags"), '[')
		for _, flag := range e.Flags {
			l.out = appendExact(l.next(), flag)
		}
		l.out = append(l.out, ']')
	}
	if !e.RetryAt.IsZero() {
		l.time("retry_at", e.RetryAt)
	}
	l.count("step", e.Step)
	if e.Job != 0 {
		l.text("job", strconv.FormatUint(e.Job, 10))
	} else if e.ImportedJob != 0 {
		l.text("imported_job", strconv.FormatUint(e.ImportedJob, 10))
	}
	if e.Via != 0 {
		l.text("via", viaNames()[e.Via])
	}
	l.anyText("target", e.Target)
	l.anyText("source", e.Source)
	l.count("repeats", e.Repeats)
	if e.SourceKey != nil {
		l.text("source_routing_key", *e.SourceKey)
	}
	if !e.DiedAt.IsZero() {
		l.time("died_at", e.DiedAt)
	}
	l.flag("edited", e.Edited)
}

// copy writes the members of a recordedCopy.
func (l *exportLine) copy(seen *message.Copy, content, first *message.Content) {
	l.text("exchange", seen.Exchange)
	l.text("routing_key", seen.RoutingKey)
	if content == nil {
		return
	}
	properties, _ := wire.ParseProperties(content.Properties) // The comparison below decides.
	if again, err := properties.Append(l.out[len(l.out):]); err == nil && bytes.Equal(again, content.Properties) {
		l.out = properties.AppendJSON(l.member("properties"))
	} else {
		l.base64("properties_base64", content.Properties)
	}
	switch {
	case first != nil && bytes.Equal(content.Body, first.Body):
		l.flag("same_body", true)
	// JSON spends six bytes on a control character, so a body full of them is better in base64.
	case utf8.Valid(content.Body) && !slices.ContainsFunc(content.Body, func(b byte) bool { return b < ' ' && (b < '\t' || b > '\r') }):
		l.out, _ = jsontext.AppendQuote(l.member("body"), content.Body) // It is UTF-8.
	default:
		l.base64("body_base64", content.Body)
	}
}

// next is the line so far, ready for another element.
func (l *exportLine) next() []byte {
	if last := l.out[len(l.out)-1]; last == '{' || last == '[' {
		return l.out
	}
	return append(l.out, ',')
}

// member is the line so far, ready for a member's value.
func (l *exportLine) member(name string) []byte {
	return append(append(append(l.next(), '"'), name...), '"', ':')
}

func (l *exportLine) text(name, text string) { l.out = appendExact(l.member(name), text) }

// anyText, count and flag leave out what is zero.
func (l *exportLine) anyText(name, text string) {
	if text != "" {
		l.text(name, text)
	}
}

func (l *exportLine) count(name string, n uint32) {
	if n != 0 {
		l.out = strconv.AppendUint(l.member(name), uint64(n), 10)
	}
}

func (l *exportLine) flag(name string, set bool) {
	if set {
		l.out = append(l.member(name), "true"...)
	}
}

func (l *exportLine) id(name string, id message.ID) { l.text(name, id.String()) }

func (l *exportLine) time(name string, at time.Time) {
	l.out = append(at.AppendFormat(append(l.member(name), '"'), time.RFC3339Nano), '"')
}

func (l *exportLine) base64(name string, data []byte) {
	l.out = append(base64.StdEncoding.AppendEncode(append(l.member(name), '"'), data), '"')
}

// appendExact writes an exactText.
func appendExact(dst []byte, text string) []byte {
	if quoted, err := jsontext.AppendQuote(dst, text); err == nil {
		return quoted
	}
	typed, _ := wire.String(text).MarshalJSON() // It cannot fail.
	return append(dst, typed...)
}
