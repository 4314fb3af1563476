package wire

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	"unicode/utf8"

	"github.com/tracker/tracker/internal/timetext"
)

// String returns the type's name, as pages and JSON show it.
func (t Type) String() string {
	names := [len(allTypes)]string{
		"bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "int64-L",
		"float32", "float64", "decimal", "string", "bytes", "void", "timestamp", "table", "array",
	}
	if i := strings.IndexByte(allTypes, byte(t)); i >= 0 {
		return names[i]
	}
	return fmt.Sprintf("unknown (%q)", byte(t))
}

func typeNamed(name string) (Type, bool) {
	for _, kind := range []Type(allTypes) {
		if kind.String() == name {
			return kind, true
		}
	}
	return 0, false
}

// String returns the value as valid UTF-8 for people to read, beside its Type.
// Text that is not UTF-8 is shown in hexadecimal, and tables and arrays as JSON.
func (v Value) String() string {
	switch v.Type() {
	case TypeString, TypeBytes:
		if utf8.ValidString(v.data) {
			return v.data
		}
		return "0x" + hex.EncodeToString([]byte(v.data))
	case TypeVoid, TypeTable, TypeArray:
		return string(v.appendJSON(nil))
	case TypeBool:
		return strconv.FormatBool(v.data[0] != 0)
	case TypeFloat32, TypeFloat64:
		f, _ := v.Float()
		return FormatFloat(f, 8*len(v.data))
	case TypeDecimal:
		return formatDecimal(v.decimal())
	case TypeTimestamp:
		if at, ok := v.Time(); ok {
			return at.Format(time.RFC3339)
		}
		return strconv.FormatUint(bigEndian(v.data), 10)
	default:
		n, _ := v.Int()
		return strconv.FormatInt(n, 10)
	}
}

// formatDecimal writes exactly scale digits after the point, so the text gives the scale back.
func formatDecimal(scale uint8, digits int32) string {
	text, sign := strconv.Itoa(int(digits)), ""
	if scale == 0 {
		return text
	}
	if digits < 0 {
		text, sign = text[1:], "-"
	}
	text = strings.Repeat("0", max(0, int(scale)+1-len(text))) + text
	point := len(text) - int(scale)
	return sign + text[:point] + "." + text[point:]
}

// parseScalar is the inverse of Value.String for the types that hold one thing.
func parseScalar(kind Type, text string) (Value, error) {
	var bits uint64
	var n int64
	var err error
	switch size := 8 * kind.width(); kind {
	case TypeString, TypeBytes:
		return Value{kind, text}, nil
	case TypeBool:
		var b bool
		b, err = strconv.ParseBool(text)
		bits = uint64(bit(b))
	case TypeInt8, TypeInt16, TypeInt32, TypeInt64, TypeInt64L:
		n, err = strconv.ParseInt(text, 10, size)
		bits = uint64(n)
	case TypeUint8, TypeUint16, TypeUint32:
		bits, err = strconv.ParseUint(text, 10, size)
	case TypeFloat32, TypeFloat64:
		var f float64
		f, err = strconv.ParseFloat(text, size)
		if bits = math.Float64bits(f); kind == TypeFloat32 {
			bits = uint64(math.Float32bits(float32(f)))
		}
	case TypeDecimal:
		whole, fraction, _ := strings.Cut(text, ".")
		if n, err = strconv.ParseInt(whole+fraction, 10, 32); len(fraction) > math.MaxUint8 || strings.ContainsAny(fraction, "+-") {
			err = strconv.ErrSyntax
		}
		bits = uint64(len(fraction))<<32 | uint64(uint32(n))
	case TypeTimestamp:
		if bits, err = strconv.ParseUint(text, 10, size); err != nil {
			at, err := timetext.ParseExactTime(text)
			if err != nil {
				return Value{}, fmt.Errorf("it is not a valid timestamp: %w", err)
			}
			return Timestamp(at), nil
		}
	default:
		err = strconv.ErrSyntax
	}
	if err != nil {
		return Value{}, fmt.Errorf("%.40q is not a valid %s", text, kind)
	}
	return fixed(kind, bits), nil
}

// Fields lists the properties that are present, apart from the headers, under
// their AMQP names and in wire order.
func (p Properties) Fields() Table {
	present := p.Present()
	fields := slices.Grow(Table(nil), bits.OnesCount16(uint16(present&^FlagHeaders)))
	for i, s := range p.slots() {
		switch {
		case present&flagAt(i) == 0:
		case s.text != nil:
			fields = append(fields, Field{s.name, String(*s.text)})
		case s.octet != nil:
			fields = append(fields, Field{s.name, Int(int64(*s.octet))})
		case s.seconds != nil:
			fields = append(fields, Field{s.name, fixed(TypeTimestamp, *s.seconds)})
		}
	}
	return fields
}

// set is the inverse of Fields for one property.
func (s slot) set(v Value) error {
	if s.text != nil {
		text, ok := v.Text()
		if !ok {
			return fmt.Errorf("it must be a string, not %s", v.Type())
		}
		*s.text = text
		return CheckName("it", text)
	}
	if s.octet != nil {
		parsed, err := parseScalar(TypeUint8, v.String())
		*s.octet = uint8(bigEndian(parsed.data))
		return err
	}
	parsed, err := parseScalar(TypeTimestamp, v.String())
	*s.seconds = bigEndian(parsed.data)
	return err
}
