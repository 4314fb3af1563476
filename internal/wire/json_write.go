package wire

import (
	"encoding/base64"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// safeInteger is the largest whole number that JavaScript holds exactly.
	safeInteger       = 1<<53 - 1
	unreadableHeaders = "unreadable_headers"
)

// MarshalJSON writes the value without loss. A UTF-8 string, bool, void, int32,
// array or table is plain JSON. Anything else is {"type":"int16","value":7}, or
// {"type":"bytes","base64":"…"} with its wire bytes where text would lose something.
// A table that could be mistaken for those forms is wrapped in one itself.
func (v Value) MarshalJSON() ([]byte, error) { return v.appendJSON(nil), nil }

// MarshalJSON writes the table without loss: as an object or, if a key repeats
// or is not UTF-8, as an array of [key, value] pairs.
func (t Table) MarshalJSON() ([]byte, error) { return t.appendJSON(nil), nil }

// MarshalJSON writes the properties that are present as an object, without loss.
func (p Properties) MarshalJSON() ([]byte, error) { return p.AppendJSON(nil), nil }

// AppendJSON appends what MarshalJSON returns.
func (p Properties) AppendJSON(dst []byte) []byte {
	fields := p.Fields()
	if len(p.UnreadableHeaders) > 0 {
		return append(fields, Field{unreadableHeaders, Bytes(p.UnreadableHeaders)}).appendJSON(dst)
	}
	out := fields.appendJSON(dst)
	if p.Present()&FlagHeaders == 0 {
		return out
	}
	out = append(separate(out[:len(out)-1], len(fields)), `"headers":`...)
	return append(p.Headers.appendJSON(out), '}')
}

func (t Table) fitsObject() bool {
	seen := make(map[string]bool, len(t))
	return !slices.ContainsFunc(t, func(f Field) bool {
		repeated := seen[f.Key]
		seen[f.Key] = true
		return repeated || !utf8.ValidString(f.Key)
	})
}

func (t Table) appendJSON(dst []byte) []byte {
	if t.fitsObject() {
		dst = append(dst, '{')
		for i, f := range t {
			dst = f.Value.appendJSON(append(appendQuoted(separate(dst, i), f.Key), ':'))
		}
		return append(dst, '}')
	}
	dst = append(dst, '[')
	for i, f := range t {
		dst = String(f.Key).appendJSON(append(separate(dst, i), '['))
		dst = append(f.Value.appendJSON(append(dst, ',')), ']')
	}
	return append(dst, ']')
}

func (v Value) appendJSON(dst []byte) []byte {
	switch v.Type() {
	case TypeVoid:
		return append(dst, "null"...)
	case TypeArray:
		values, _ := v.Array()
		dst = append(dst, '[')
		for i, value := range values {
			dst = value.appendJSON(separate(dst, i))
		}
		return append(dst, ']')
	case TypeTable:
		t := splitTable(v.data)
		if t.fitsObject() && (len(t) != 2 || !t.Has("type")) {
			return t.appendJSON(dst)
		}
		return append(t.appendJSON(v.beginTyped(dst, "value")), '}')
	default:
		return v.appendScalarJSON(dst)
	}
}

func (v Value) appendScalarJSON(dst []byte) []byte {
	text := v.String()
	if again, err := parseScalar(v.kind, text); err != nil || again != v || v.kind == TypeBytes {
		return append(base64.StdEncoding.AppendEncode(append(v.beginTyped(dst, "base64"), '"'), []byte(v.data)), '"', '}')
	}
	n, isInt := v.Int()
	f, isFloat := v.Float()
	switch {
	case v.kind == TypeString:
		return appendQuoted(dst, text)
	case v.kind == TypeBool, v.kind == TypeInt32:
		return append(dst, text...)
	case isInt && n >= -safeInteger && n <= safeInteger, isFloat && !math.IsNaN(f) && !math.IsInf(f, 0):
		return append(append(v.beginTyped(dst, "value"), text...), '}')
	default:
		return append(appendQuoted(v.beginTyped(dst, "value"), text), '}')
	}
}

func (v Value) beginTyped(dst []byte, member string) []byte {
	return append(dst, `{"type":"`+v.Type().String()+`","`+member+`":`...)
}

func separate(dst []byte, index int) []byte {
	if index > 0 {
		return append(dst, ',')
	}
	return dst
}

// appendQuoted leaves < > and & readable; json.Marshal escapes them afterwards.
func appendQuoted(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // It is UTF-8.
	return dst
}
