package wire

import (
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
)

// HeaderText returns the first header with this key from raw properties, if it
// is a string or byte array. It steps over the other values without decoding them.
func HeaderText(raw []byte, key string) (string, bool) {
	kind, value := RawHeader(raw, key)
	if kind != TypeString && kind != TypeBytes {
		return "", false
	}
	return string(value), true
}

// RawHeader returns the type of the first header with this key, or 0 if there
// is none, and its value as part of raw.
func RawHeader(raw []byte, key string) (Type, []byte) {
	_, _, table, _, err := cutHeaders(raw)
	for c := (cursor[[]byte]{rest: table}); err == nil && len(c.rest) > 0; {
		name := c.short()
		if kind, value := c.value(); string(name) == key && !c.failed {
			return kind, value
		}
	}
	return 0, nil
}

// AppendWithHeader appends to dst, which must not overlap raw, a copy of the raw
// properties in which the key appears once, last, with this string. Every other
// byte is kept. On an error it returns dst.
func AppendWithHeader(dst, raw []byte, key, value string) ([]byte, error) {
	if err := checkKey(key); err != nil {
		return dst, err
	}
	const framing = 12 // flags, table length, key length, type and value length
	out, table, after, err := appendOtherHeaders(slices.Grow(dst, len(raw)+len(key)+len(value)+framing), raw, key)
	if err != nil {
		return dst, fmt.Errorf("cannot add %s: %w", key, err)
	}
	return endHeaders(appendLong(append(appendShort(out, key), byte(TypeString)), value), table, after), nil
}

// AppendWithoutHeader is like AppendWithHeader, but leaves the key out.
func AppendWithoutHeader(dst, raw []byte, key string) ([]byte, error) {
	out, table, after, err := appendOtherHeaders(dst, raw, key)
	if err != nil {
		return dst, fmt.Errorf("cannot remove %s: %w", key, err)
	}
	return endHeaders(out, table, after), nil
}

// appendOtherHeaders appends raw properties up to the end of their headers, less
// the key. The table starts at out[start], and after is what must follow it.
func appendOtherHeaders(dst, raw []byte, key string) (out []byte, start int, after []byte, err error) {
	flags, before, table, after, err := cutHeaders(raw)
	if err != nil {
		return nil, 0, nil, err
	}
	out = append(binary.BigEndian.AppendUint16(dst, uint16(flags|FlagHeaders)), before...)
	start = len(out)
	out = append(out, 0, 0, 0, 0)
	for c := (cursor[[]byte]{rest: table}); len(c.rest) > 0; {
		field := c.rest
		name := c.short()
		if c.value(); c.failed {
			return nil, 0, nil, checkTable(table, 1)
		}
		if string(name) != key {
			out = append(out, field[:len(field)-len(c.rest)]...)
		}
	}
	return out, start, after, nil
}

func endHeaders(out []byte, start int, after []byte) []byte {
	binary.BigEndian.PutUint32(out[start:], uint32(len(out)-start-4))
	return append(out, after...)
}

// cutHeaders cuts raw properties around the header table's fields.
func cutHeaders(raw []byte) (flags Flags, before, table, after []byte, err error) {
	if len(raw) == 0 {
		return 0, nil, nil, nil, nil
	}
	c := cursor[[]byte]{rest: raw}
	flags = Flags(c.uint(2))
	list := c.rest
	for i := range headersIndex {
		if flags&flagAt(i) != 0 {
			c.short()
		}
	}
	before = list[:len(list)-len(c.rest)]
	if flags&FlagHeaders != 0 {
		table = c.long()
	}
	return flags, before, table, c.rest, c.err("properties")
}

// RawField is a header that has not been decoded. Its slices are parts of the raw properties.
type RawField struct {
	Key, Value []byte
	Type       Type
}

// RawHeaders yields the headers in raw properties, up to the first that is damaged.
func RawHeaders(raw []byte) iter.Seq[RawField] {
	return func(yield func(RawField) bool) {
		_, _, table, _, _ := cutHeaders(raw) // After an error the table is empty.
		RawField{Value: table, Type: TypeTable}.Fields(yield)
	}
}

// Fields yields the fields of a table, and nothing for any other value.
func (f RawField) Fields(yield func(RawField) bool) {
	for c := (cursor[[]byte]{rest: f.Value}); f.Type == TypeTable && len(c.rest) > 0; {
		key := c.short()
		if kind, value := c.value(); c.failed || !yield(RawField{key, value, kind}) {
			return
		}
	}
}

// Decoded copies the value.
func (f RawField) Decoded() Value { return newValue(f.Type, string(f.Value)) }
