package wire

import (
	"errors"
	"fmt"
	"slices"
)

// MaxDepth is how deep tables and arrays may nest, counting the outermost table.
const MaxDepth = 64

// ErrHeaders marks a header table that cannot be read.
var ErrHeaders = errors.New("unreadable headers")

var errTooDeep = fmt.Errorf("%w: nested more than %d deep", ErrHeaders, MaxDepth)

// Field is one entry of a Table.
type Field struct {
	Key   string
	Value Value
}

// Table is a header table. It keeps order and repeated keys. Its methods never change it.
type Table []Field

// ParseTable parses a table's fields, given without their length prefix. The
// result does not refer to b. Errors wrap ErrHeaders.
func ParseTable(b []byte) (Table, error) {
	if err := checkTable(b, 1); err != nil {
		return nil, err
	}
	return splitTable(string(b)), nil
}

// Append appends the table's fields, without a length prefix, or returns dst and a *TooLongError.
func (t Table) Append(dst []byte) ([]byte, error) {
	out := dst
	for _, f := range t {
		if err := checkKey(f.Key); err != nil {
			return dst, err
		}
		out = f.Value.append(appendShort(out, f.Key))
	}
	return out, nil
}

func checkKey(key string) error {
	if len(key) <= MaxName {
		return nil
	}
	return CheckName(fmt.Sprintf("the header key %.40q…", key), key)
}

func (t Table) index(key string) int {
	return slices.IndexFunc(t, func(f Field) bool { return f.Key == key })
}

// Has reports whether the table has the key, even with a void value.
func (t Table) Has(key string) bool { return t.index(key) >= 0 }

// Get returns the key's first value, or a void value if there is none.
func (t Table) Get(key string) Value {
	if i := t.index(key); i >= 0 {
		return t[i].Value
	}
	return Value{}
}

// With returns a copy in which the key appears once, with this value: in its old place, or last.
func (t Table) With(key string, value Value) Table {
	at := t.index(key)
	if at < 0 {
		at = len(t)
	}
	others := slices.DeleteFunc(append(make(Table, 0, len(t)+1), t...), func(f Field) bool { return f.Key == key })
	return slices.Insert(others, at, Field{key, value})
}

// Without returns a copy that lacks the keys.
func (t Table) Without(keys ...string) Table {
	return t.WithoutFunc(func(key string) bool { return slices.Contains(keys, key) })
}

// WithoutFunc returns a copy that lacks the keys for which drop is true.
func (t Table) WithoutFunc(drop func(key string) bool) Table {
	return slices.DeleteFunc(slices.Clone(t), func(f Field) bool { return drop(f.Key) })
}

// value steps over one typed value without looking inside it.
func (c *cursor[B]) value() (Type, B) {
	kind := Type(c.uint(1))
	switch width := kind.width(); width {
	case lengthPrefixed:
		return kind, c.long()
	case unknownType:
		return kind, c.take(uint64(len(c.rest)) + 1) // nothing after it can be found
	default:
		return kind, c.take(uint64(width))
	}
}

// splitTable splits fields that have passed checkTable.
func splitTable(data string) Table {
	var few [16]Field
	t := few[:0]
	for c := (cursor[string]{rest: data}); len(c.rest) > 0; {
		t = append(t, Field{c.short(), newValue(c.value())})
	}
	return append(Table(nil), t...)
}

func checkTable(data []byte, depth int) error { return checkContainer(TypeTable, data, depth) }

// checkValue checks a value that sits in a container at the given depth.
func checkValue(kind Type, data []byte, depth int) error {
	if kind != TypeTable && kind != TypeArray {
		return nil
	}
	return checkContainer(kind, data, depth+1)
}

func checkContainer(container Type, data []byte, depth int) error {
	if depth > MaxDepth {
		return errTooDeep
	}
	for c := (cursor[[]byte]{rest: data}); len(c.rest) > 0; {
		var key []byte
		if container == TypeTable {
			key = c.short()
		}
		kind, value := c.value()
		err := checkValue(kind, value, depth)
		switch {
		case c.failed && kind != 0 && kind.width() == unknownType:
			err = fmt.Errorf("%w: unknown value type %q", ErrHeaders, byte(kind))
		case c.failed:
			err = fmt.Errorf("%w: a value is cut short", ErrHeaders)
		}
		if err != nil && depth == 1 {
			return inHeader(string(key), err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func inHeader(key string, err error) error { return fmt.Errorf("header %.80q: %w", key, err) }
