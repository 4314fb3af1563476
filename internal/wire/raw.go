package wire

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// HeaderText returns the first header with this key from raw properties, if it
// is a string or byte array. It steps over the other values without decoding them.
func HeaderText(raw []byte, key string) (string, bool) {
	_, _, table, _, err := cutHeaders(raw)
	if err != nil {
		return "", false
	}
	for c := (cursor[[]byte]{rest: table}); len(c.rest) > 0; {
		name := c.short()
		kind, value := c.value()
		if string(name) != key {
			continue
		}
		if c.failed || kind != TypeString && kind != TypeBytes {
			break
		}
		return string(value), true
	}
	return "", false
}

// AppendWithHeader appends to dst, which must not overlap raw, a copy of the raw
// properties in which the key appears once, last, with this string. Every other
// byte is kept. On an error it returns dst.
func AppendWithHeader(dst, raw []byte, key, value string) ([]byte, error) {
	if err := checkKey(key); err != nil {
		return dst, err
	}
	flags, before, table, after, err := cutHeaders(raw)
	if err != nil {
		return dst, err
	}
	const framing = 12 // flags, table length, key length, type and value length
	out := slices.Grow(dst, len(raw)+len(key)+len(value)+framing)
	out = append(binary.BigEndian.AppendUint16(out, uint16(flags|FlagHeaders)), before...)
	start := len(out)
	out = append(out, 0, 0, 0, 0)
	for c := (cursor[[]byte]{rest: table}); len(c.rest) > 0; {
		field := c.rest
		name := c.short()
		if c.value(); c.failed {
			return dst, fmt.Errorf("cannot add %s: %w", key, checkTable(table, 1))
		}
		if string(name) != key {
			out = append(out, field[:len(field)-len(c.rest)]...)
		}
	}
	out = String(value).append(appendShort(out, key))
	binary.BigEndian.PutUint32(out[start:], uint32(len(out)-start-4))
	return append(out, after...), nil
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
