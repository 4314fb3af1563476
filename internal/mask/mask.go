// Package mask hides passwords, tokens, card numbers and the like in what
// people read. It finds them by the name before them and by their own shape,
// in time linear in the input. It does no I/O.
package mask

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/wire"
)

// Hidden stands for a masked value, whatever its length.
const Hidden = "[masked]"

// maxNesting bounds JSON within JSON strings. What lies deeper is hidden whole.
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

// Text masks JSON, XML, a form or prose. JSON stays valid, and all that is not masked keeps its bytes.
func (r Rules) Text(text string) string { return r.text(text, 0) }

func (r Rules) text(text string, depth int) string {
	if depth > maxNesting {
		return Hidden
	}
	if masked, isJSON := r.json(text, depth); isJSON {
		return masked
	}
	return r.prose(text)
}

// Body is Text for any bytes. Nothing says where a value ends in a binary format, so one that names a secret is hidden whole.
func (r Rules) Body(body []byte) []byte {
	if (!utf8.Valid(body) || bytes.ContainsFunc(body, isBinary)) && (r.namedIn(body) || r.inWideText(body) || isCompressed(body)) {
		return []byte(Hidden)
	}
	return []byte(r.Text(string(body)))
}

// inWideText reports whether UTF-16 or UTF-32 text has anything to mask. A hex dump would spell it out.
func (r Rules) inWideText(body []byte) bool {
	if bytes.Count(body, []byte{0}) < len(body)/4 {
		return false
	}
	narrow := strings.ToValidUTF8(strings.ReplaceAll(string(body), "\x00", ""), "")
	return r.Text(narrow) != narrow
}

// isCompressed finds gzip, zstd and zlib data that was not opened, being damaged or compressed twice. Its reader could open it.
func isCompressed(body []byte) bool {
	return slices.ContainsFunc([]string{"\x1f\x8b", "\x28\xb5\x2f\xfd", "\x78\x9c", "\x78\x01", "\x78\xda"},
		func(start string) bool { return bytes.HasPrefix(body, []byte(start)) })
}

func isBinary(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' }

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
		value, err = wire.TableValue(r.table(table))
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

// rewriter replaces parts of a text, from left to right. It copies nothing until it must.
type rewriter struct {
	source string
	out    strings.Builder
	done   int
}

func (w *rewriter) replace(from, to int, with string) {
	if from = max(from, w.done); from < to {
		w.out.WriteString(w.source[w.done:from])
		w.out.WriteString(with)
		w.done = to
	}
}

func (w *rewriter) result() string {
	if w.done == 0 {
		return w.source
	}
	return w.out.String() + w.source[w.done:]
}
