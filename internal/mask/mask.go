// Package mask hides passwords, tokens, card numbers and the like in what
// people read. It finds them by the name before them and by their own shape,
// in time linear in the input. It does no I/O.
package mask

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/payload"
	"github.com/tracker/tracker/internal/wire"
)

// Hidden stands for a masked value, whatever its length.
const Hidden = "[masked]"

// maxNesting bounds escaped text within escaped text, such as JSON in a JSON string. What lies deeper is hidden whole.
const maxNesting = 8

// Rules say what is masked. The zero Rules has the built-in names.
type Rules struct{ extra []string }

// New adds names to the built-in ones. Case and punctuation are ignored, so "dateOfBirth" covers "date_of_birth".
func New(names []string) (Rules, error) {
	var r Rules
	for _, list := range names {
		for name := range strings.SplitSeq(list, ",") {
			letters := spell(name).letters
			if letters == "" && strings.TrimSpace(name) == "" {
				continue
			} else if letters == "" || len(name) > maxName || strings.ContainsAny(name, "*.") {
				return Rules{}, fmt.Errorf("%.60q cannot be masked: give one field's own name, such as date_of_birth, with no path or wildcard", name)
			}
			r.extra = append(r.extra, letters)
		}
	}
	return r, nil
}

// Text masks JSON, XML, YAML, a form or prose. JSON stays valid, and all that is not masked keeps its bytes.
func (r Rules) Text(text string) string { return r.text(text, 0) }

func (r Rules) text(text string, depth int) string {
	if depth > maxNesting {
		return Hidden
	}
	masked, isJSON := r.json(text, depth)
	if isJSON {
		return masked
	}
	return r.prose(masked, depth)
}

// Body is Text for any bytes. Nothing says where a value ends in a binary format, so one that has a secret is hidden whole.
func (r Rules) Body(body []byte) []byte {
	text := string(body)
	if !isBinary(body) {
		return []byte(r.Text(r.rows(text)))
	} else if r.namedIn(text) || r.inWideText(text) || r.isCompressed(body) {
		return []byte(Hidden)
	} else if text = r.Text(r.rows(text)); hasShape(text) {
		return []byte(Hidden)
	}
	return []byte(text)
}

// Part is Body for a part of an opened payload. What is still packed is hidden, because its reader could open it.
func (r Rules) Part(opened *payload.Opened, part []byte) []byte {
	if opened.Packed && isBinary(part) {
		return []byte(Hidden)
	}
	return r.Body(part)
}

// rows hides all the rows of a CSV or TSV table that has a secret's column.
func (r Rules) rows(text string) string {
	heading, rows, _ := strings.Cut(text, "\n")
	if rows == "" || strings.ContainsAny(heading, "{[<:=") {
		return text
	}
	first, _, _ := strings.Cut(rows, "\n")
	for _, comma := range []string{",", ";", "\t", "|"} {
		if count := strings.Count(heading, comma); count == 0 || strings.Count(first, comma) < count {
			continue
		}
		for column := range strings.SplitSeq(heading, comma) {
			if r.kindOf(column) != ordinary {
				return heading + "\n" + Hidden
			}
		}
	}
	return text
}

// Field masks the value of a named header or property.
func (r Rules) Field(name, value string) string {
	if value != "" && r.kindOf(name) != ordinary {
		return Hidden
	}
	return string(r.Body([]byte(value)))
}

// Properties masks the headers. The other properties name and route a message, and stay.
func (r Rules) Properties(p wire.Properties) wire.Properties {
	p.Headers = r.table(p.Headers)
	if p.UnreadableHeaders != nil {
		p.UnreadableHeaders = r.Body(p.UnreadableHeaders)
	}
	return p
}

func (r Rules) table(table wire.Table) wire.Table {
	var masked wire.Table
	for _, field := range table {
		masked = append(masked, wire.Field{Key: field.Key, Value: r.Header(field.Key, field.Value)})
	}
	return masked
}

// pair hides the value in a header's table such as {name: "password", value: "…"}.
func (r Rules) pair(table wire.Table) wire.Table {
	labelled := slices.ContainsFunc(table, func(field wire.Field) bool {
		text, _ := field.Value.Text()
		return isLabel(field.Key) && r.labelled(field.Key, text) != ordinary
	})
	for i := range table {
		if labelled && isValue(table[i].Key) {
			table[i].Value = wire.String(Hidden)
		}
	}
	return table
}

// Header masks one header's value. A value that changes becomes a string.
func (r Rules) Header(name string, value wire.Value) wire.Value {
	var err error
	if _, isBool := value.Bool(); isBool || value.Type() == wire.TypeVoid {
		return value
	} else if text, isText := value.Text(); isText {
		if masked := r.Field(name, text); masked != text {
			return wire.String(masked)
		}
	} else if r.kindOf(name) != ordinary || value.Type() == wire.TypeInt64 && isCard(value.String()) {
		return wire.String(Hidden)
	} else if table, isTable := value.Table(); isTable {
		value, err = wire.TableValue(r.pair(r.table(table)))
	} else if values, isArray := value.Array(); isArray {
		for i := range values {
			values[i] = r.Header("", values[i])
		}
		value, err = wire.ArrayValue(values...)
	}
	if err != nil {
		return wire.String(Hidden)
	}
	return value
}

// edit replaces a part of a text. The zero edit does nothing.
type edit struct {
	from, to int
	with     string
}

// apply takes edits in any order. Of two at one place the longer wins, and else the later.
func apply(text string, edits []edit) string {
	if len(edits) == 0 {
		return text
	}
	slices.Reverse(edits)
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Or(a.from-b.from, b.to-a.to) })
	var out strings.Builder
	done := 0
	for _, e := range edits {
		if from := max(e.from, done); from < e.to {
			out.WriteString(text[done:from])
			out.WriteString(e.with)
			done = e.to
		}
	}
	out.WriteString(text[done:])
	return out.String()
}

// textRules numbers what Text does. Raise it whenever that changes, so that ledgers mask their stored errors again.
const textRules = 1

// Fingerprint differs between rules that may mask a text differently. It is never zero.
func (r Rules) Fingerprint() uint32 {
	return max(crc32.ChecksumIEEE(fmt.Append(nil, textRules, slices.Sorted(slices.Values(r.extra)))), 1)
}
