package wire

import (
	"encoding/binary"
	"math"
	"time"
)

// Type is a header value's type, as its letter on the wire.
type Type byte

// The types that RabbitMQ accepts.
const (
	TypeBool      Type = 't'
	TypeInt8      Type = 'b'
	TypeUint8     Type = 'B'
	TypeInt16     Type = 's'
	TypeUint16    Type = 'u'
	TypeInt32     Type = 'I'
	TypeUint32    Type = 'i'
	TypeInt64     Type = 'l'
	TypeInt64L    Type = 'L' // another spelling of a signed int64, which some clients send
	TypeFloat32   Type = 'f'
	TypeFloat64   Type = 'd'
	TypeDecimal   Type = 'D'
	TypeString    Type = 'S'
	TypeBytes     Type = 'x'
	TypeVoid      Type = 'V'
	TypeTimestamp Type = 'T'
	TypeTable     Type = 'F'
	TypeArray     Type = 'A'
)

const (
	allTypes = "tbBsuIilLfdDSxVTFA"
	// Widths of types that have no fixed one.
	lengthPrefixed = -1
	unknownType    = -2
	// lastTimestamp is the end of the year 9999, after which dates cannot be written.
	lastTimestamp = 253402300799
)

func (t Type) width() int {
	switch t {
	case TypeVoid:
		return 0
	case TypeBool, TypeInt8, TypeUint8:
		return 1
	case TypeInt16, TypeUint16:
		return 2
	case TypeInt32, TypeUint32, TypeFloat32:
		return 4
	case TypeDecimal:
		return 5
	case TypeInt64, TypeInt64L, TypeFloat64, TypeTimestamp:
		return 8
	case TypeString, TypeBytes, TypeTable, TypeArray:
		return lengthPrefixed
	}
	return unknownType
}

// Value is a header value with its exact wire type. It is immutable, always
// encodable, and comparable with ==. The zero Value is void.
type Value struct {
	kind Type   // 0 for void
	data string // the wire bytes, without a length prefix
}

func newValue(kind Type, data string) Value {
	if kind == TypeVoid {
		return Value{}
	}
	return Value{kind, data}
}

// fixed makes a value of a fixed-width type from the low bytes of bits.
func fixed(kind Type, bits uint64) Value {
	var b [8]byte
	binary.BigEndian.PutUint64(b[:], bits)
	return Value{kind, string(b[8-kind.width():])}
}

// String returns a string value. It need not be valid UTF-8.
func String(s string) Value { return Value{TypeString, s} }

// Bytes returns a byte array value, holding a copy of b.
func Bytes(b []byte) Value { return Value{TypeBytes, string(b)} }

// Bool returns a boolean value.
func Bool(b bool) Value { return fixed(TypeBool, uint64(bit(b))) }

// Int64 returns an int64 value.
func Int64(n int64) Value { return fixed(TypeInt64, uint64(n)) }

// Int returns an int32 value if n fits one, and otherwise an int64.
func Int(n int64) Value {
	if n >= math.MinInt32 && n <= math.MaxInt32 {
		return fixed(TypeInt32, uint64(n))
	}
	return Int64(n)
}

// Float64 returns a float64 value.
func Float64(f float64) Value { return fixed(TypeFloat64, math.Float64bits(f)) }

// Timestamp returns a timestamp value, in whole seconds.
func Timestamp(t time.Time) Value { return fixed(TypeTimestamp, uint64(t.Unix())) }

func decimal(scale uint8, digits int32) Value {
	return fixed(TypeDecimal, uint64(scale)<<32|uint64(uint32(digits)))
}

// TableValue returns a nested table. It fails on a key that is too long, or past MaxDepth.
func TableValue(t Table) (Value, error) {
	data, err := t.Append(nil)
	if err != nil {
		return Value{}, err
	}
	return nested(TypeTable, data)
}

// ArrayValue returns an array. It fails past MaxDepth.
func ArrayValue(values ...Value) (Value, error) {
	var data []byte
	for _, v := range values {
		data = v.append(data)
	}
	return nested(TypeArray, data)
}

// nested checks that data is fit to be a value of a top-level table.
func nested(kind Type, data []byte) (Value, error) {
	if err := checkValue(kind, data, 1); err != nil {
		return Value{}, err
	}
	return newValue(kind, string(data)), nil
}

func (v Value) append(dst []byte) []byte {
	dst = append(dst, byte(v.Type()))
	if v.Type().width() == lengthPrefixed {
		return appendLong(dst, v.data)
	}
	return append(dst, v.data...)
}

// Type returns the value's wire type.
func (v Value) Type() Type {
	if v.kind == 0 {
		return TypeVoid
	}
	return v.kind
}

// Text returns the contents of a string or byte array; clients differ in which they send.
func (v Value) Text() (string, bool) {
	if v.kind != TypeString && v.kind != TypeBytes {
		return "", false
	}
	return v.data, true
}

// Bool returns a boolean's value, and whether v is one.
func (v Value) Bool() (value, ok bool) {
	return v.kind == TypeBool && v.data[0] != 0, v.kind == TypeBool
}

// Int returns an integer of any width.
func (v Value) Int() (int64, bool) {
	switch v.kind {
	case TypeInt8, TypeInt16, TypeInt32, TypeInt64, TypeInt64L:
		unused := 64 - 8*len(v.data)
		return int64(bigEndian(v.data)) << unused >> unused, true
	case TypeUint8, TypeUint16, TypeUint32:
		return int64(bigEndian(v.data)), true
	default:
		return 0, false
	}
}

// Float returns a float of either width.
func (v Value) Float() (float64, bool) {
	switch v.kind {
	case TypeFloat32:
		return float64(math.Float32frombits(uint32(bigEndian(v.data)))), true
	case TypeFloat64:
		return math.Float64frombits(bigEndian(v.data)), true
	default:
		return 0, false
	}
}

func (v Value) decimal() (scale uint8, digits int32) {
	return v.data[0], int32(bigEndian(v.data[1:]))
}

// Time returns a timestamp in UTC. It reports false for one outside the years
// 1970 to 9999, as when a client sent milliseconds.
func (v Value) Time() (time.Time, bool) {
	if v.kind != TypeTimestamp || bigEndian(v.data) > lastTimestamp {
		return time.Time{}, false
	}
	return time.Unix(int64(bigEndian(v.data)), 0).UTC(), true
}

// Table returns a nested table.
func (v Value) Table() (Table, bool) {
	if v.kind != TypeTable {
		return nil, false
	}
	return splitTable(v.data), true
}

// Get is Table.Get on a nested table, which it does not split. It gives a void value for any other type.
func (v Value) Get(key string) Value {
	for c := (cursor[string]{rest: v.data}); v.kind == TypeTable && len(c.rest) > 0; {
		if name, value := c.short(), newValue(c.value()); name == key {
			return value
		}
	}
	return Value{}
}

// Array returns an array's elements.
func (v Value) Array() ([]Value, bool) {
	if v.kind != TypeArray {
		return nil, false
	}
	var values []Value
	for c := (cursor[string]{rest: v.data}); len(c.rest) > 0; {
		values = append(values, newValue(c.value()))
	}
	return values, true
}
