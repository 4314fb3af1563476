package wire

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// FromAMQP converts an amqp091 table, with its keys sorted. Beyond that
// library's types it takes []string, map[string]any, uint and uint64, and it
// never truncates an int. An error names the key at fault.
func FromAMQP(table amqp.Table) (Table, error) { return fromMap(table, 1) }

func fromMap(table map[string]any, depth int) (Table, error) {
	if len(table) == 0 {
		return nil, nil
	}
	t := make(Table, 0, len(table))
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if err := checkKey(key); err != nil {
			return nil, err
		}
		value, err := fromGo(table[key], depth)
		if err != nil {
			return nil, inHeader(key, err)
		}
		t = append(t, Field{key, value})
	}
	return t, nil
}

func fromGo(value any, depth int) (Value, error) {
	if depth > MaxDepth { // also ends a map that holds itself
		return Value{}, errTooDeep
	}
	switch v := value.(type) {
	case amqp.Table:
		return fromGo(map[string]any(v), depth)
	case map[string]any:
		t, err := fromMap(v, depth+1)
		if err != nil {
			return Value{}, err
		}
		return TableValue(t)
	case []any:
		return fromSlice(v, depth+1)
	case []string:
		return fromSlice(v, depth+1)
	default:
		return fromScalar(value)
	}
}

func fromSlice[E any](elements []E, depth int) (Value, error) {
	values := make([]Value, len(elements))
	for i, element := range elements {
		var err error
		if values[i], err = fromGo(element, depth); err != nil {
			return Value{}, err
		}
	}
	return ArrayValue(values...)
}

func fromScalar(value any) (Value, error) {
	switch v := value.(type) {
	case nil:
		return Value{}, nil
	case string:
		return String(v), nil
	case []byte:
		return Bytes(v), nil
	case bool:
		return Bool(v), nil
	case int:
		return Int(int64(v)), nil
	case int8:
		return fixed(TypeInt8, uint64(v)), nil
	case uint8:
		return fixed(TypeUint8, uint64(v)), nil
	case int16:
		return fixed(TypeInt16, uint64(v)), nil
	case uint16:
		return fixed(TypeUint16, uint64(v)), nil
	case int32:
		return fixed(TypeInt32, uint64(v)), nil
	case uint32:
		return fixed(TypeUint32, uint64(v)), nil
	case int64:
		return Int64(v), nil
	case uint:
		return fromScalar(uint64(v))
	case uint64:
		if v > math.MaxInt64 {
			return Value{}, fmt.Errorf("%d is above the largest integer in AMQP; send it as a string", v)
		}
		return Int64(int64(v)), nil
	case float32:
		return fixed(TypeFloat32, uint64(math.Float32bits(v))), nil
	case float64:
		return Float64(v), nil
	case amqp.Decimal:
		return decimal(v.Scale, v.Value), nil
	case time.Time:
		return Timestamp(v), nil
	default:
		return Value{}, fmt.Errorf("AMQP has no type for a Go %T", value)
	}
}

// AMQP converts the table for amqp091, or returns nil if it is empty. Order is
// lost, a repeated key keeps its first value, and TypeInt64L becomes an int64.
func (t Table) AMQP() amqp.Table {
	if len(t) == 0 {
		return nil
	}
	return t.toMap()
}

func (t Table) toMap() amqp.Table {
	table := make(amqp.Table, len(t))
	for _, f := range slices.Backward(t) {
		table[f.Key] = f.Value.toGo()
	}
	return table
}

func (v Value) toGo() any {
	n, _ := v.Int()
	switch v.kind {
	case TypeString:
		return v.data
	case TypeBytes:
		return []byte(v.data)
	case TypeBool:
		return v.data[0] != 0
	case TypeInt8:
		return int8(n)
	case TypeUint8:
		return uint8(n)
	case TypeInt16:
		return int16(n)
	case TypeUint16:
		return uint16(n)
	case TypeInt32:
		return int32(n)
	case TypeUint32:
		return uint32(n)
	case TypeInt64, TypeInt64L:
		return n
	case TypeFloat32:
		return math.Float32frombits(uint32(bigEndian(v.data)))
	case TypeFloat64:
		return math.Float64frombits(bigEndian(v.data))
	case TypeDecimal:
		scale, digits := v.decimal()
		return amqp.Decimal{Scale: scale, Value: digits}
	case TypeTimestamp:
		return time.Unix(int64(bigEndian(v.data)), 0).UTC()
	case TypeTable:
		return splitTable(v.data).toMap()
	case TypeArray:
		values, _ := v.Array()
		elements := make([]any, len(values))
		for i, value := range values {
			elements[i] = value.toGo()
		}
		return elements
	default:
		return nil
	}
}
