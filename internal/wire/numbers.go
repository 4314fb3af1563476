package wire

import (
	"math"
	"strconv"
	"strings"
)

// AppendNumbers appends, as they are shown, the values in raw properties' headers that are not stored as text:
// numbers, times, true and false. A zero byte follows each.
func AppendNumbers(dst, raw []byte) []byte {
	_, _, table, _, err := cutHeaders(raw)
	for c := (cursor[[]byte]{rest: table}); err == nil && len(c.rest) > 0; {
		c.short()
		if kind, _ := c.value(); kind != TypeString && kind != TypeBytes {
			properties, _ := ParseProperties(raw) // Unreadable headers are shown as bytes.
			for _, header := range properties.Headers {
				dst = header.Value.appendNumbers(dst)
			}
			break
		}
	}
	return dst
}

func (v Value) appendNumbers(dst []byte) []byte {
	switch v.Type() {
	case TypeString, TypeBytes, TypeVoid:
	case TypeTable:
		fields, _ := v.Table()
		for _, field := range fields {
			dst = field.Value.appendNumbers(dst)
		}
	case TypeArray:
		values, _ := v.Array()
		for _, value := range values {
			dst = value.appendNumbers(dst)
		}
	case TypeTimestamp:
		dst = append(strconv.AppendUint(append(append(dst, v.String()...), 0), bigEndian(v.data), 10), 0)
	default:
		dst = append(append(dst, v.String()...), 0)
	}
	return dst
}

// MayBeInNumbers is false of a text in lower case that AppendNumbers never writes.
func MayBeInNumbers(text string) bool {
	const words = "true false nan -inf +inf"
	return strings.Trim(text, "0123456789.+-:etz") == "" || strings.Contains(words, text)
}

// FormatFloat writes a number as JSON writers and people do: with an exponent only if it is very large or very small.
func FormatFloat(f float64, bits int) string {
	if size := math.Abs(f); size >= 1e21 || size < 1e-6 {
		return strconv.FormatFloat(f, 'g', -1, bits)
	}
	return strconv.FormatFloat(f, 'f', -1, bits)
}
