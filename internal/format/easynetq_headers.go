package format

import (
	"encoding/base64"
	"fmt"

	"github.com/tracker/tracker/internal/wire"
)

// EasyNetQ's numbers for the types that need more than a change of width.
const (
	easyNull   = 1
	easyString = 13
	// easyBytes is how the .NET client hands over every AMQP string.
	easyBytes      = 14
	easyList       = 15
	easyDictionary = 16
	easyBinary     = 17
)

// easyNetQTable restores the wire types of headers that have been through EasyNetQ's JSON.
func easyNetQTable(plain wire.Table) (wire.Table, error) {
	var table wire.Table
	for _, field := range plain {
		if field.Key == "$type" { // Json.NET's note of the dictionary's class
			continue
		}
		value, err := easyNetQValue(field.Value)
		if err != nil {
			return nil, err
		}
		table = append(table, wire.Field{Key: field.Key, Value: value})
	}
	return table, nil
}

// easyNetQValue reads {"Type":N,"Value":V}, and Json.NET's {"$type":…,"$value":BASE64}. Older versions write plain values.
func easyNetQValue(plain wire.Value) (wire.Value, error) {
	pair, _ := plain.Table()
	if len(pair) != 2 {
		return plain, nil
	}
	if pair.Has("$type") && pair.Has("$value") {
		return easyNetQTyped(easyBytes, pair.Get("$value"))
	}
	for _, keys := range [...][2]string{{"Type", "Value"}, {"type", "value"}} {
		if kind, ok := pair.Get(keys[0]).Int(); ok && pair.Has(keys[1]) {
			return easyNetQTyped(kind, pair.Get(keys[1]))
		}
	}
	return plain, nil
}

func easyNetQTyped(kind int64, plain wire.Value) (wire.Value, error) {
	switch kind {
	case easyNull, easyString:
		return plain, nil
	case easyBytes, easyBinary:
		encoded, _ := plain.Text()
		data, err := base64.StdEncoding.DecodeString(encoded)
		if kind == easyBinary {
			return wire.Bytes(data), err
		}
		return wire.String(string(data)), err
	case easyList:
		values, _ := plain.Array()
		for i := range values {
			var err error
			if values[i], err = easyNetQValue(values[i]); err != nil {
				return wire.Value{}, err
			}
		}
		return wire.ArrayValue(values...)
	case easyDictionary:
		fields, _ := plain.Table()
		table, err := easyNetQTable(fields)
		if err != nil {
			return wire.Value{}, err
		}
		return wire.TableValue(table)
	}
	scalars := [...]wire.Type{2: wire.TypeBool, wire.TypeUint8, wire.TypeInt8, wire.TypeInt16, wire.TypeInt32, wire.TypeUint32,
		wire.TypeInt64, wire.TypeFloat32, wire.TypeFloat64, wire.TypeDecimal, wire.TypeTimestamp}
	if kind < 2 || kind >= int64(len(scalars)) {
		return wire.Value{}, fmt.Errorf("EasyNetQ has no header type %d", kind)
	}
	var value wire.Value
	err := value.UnmarshalJSON(fmt.Appendf(nil, `{"type":%q,"value":%q}`, scalars[kind], plain))
	return value, err
}
