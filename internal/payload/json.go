package payload

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/fxamacker/cbor/v2"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/tracker/tracker/internal/wire"
)

func cborToJSON(body []byte) ([]byte, error) {
	mode, err := cbor.DecOptions{
		MaxNestedLevels: maxDepth, MaxArrayElements: maxDecoded, MaxMapPairs: maxDecoded, DupMapKey: cbor.DupMapKeyEnforcedAPF,
	}.DecMode()
	var value any
	if err == nil {
		err = mode.Unmarshal(body, &value)
	}
	if err != nil {
		return nil, withoutValues(err)
	}
	return appendValue(nil, value), nil
}

// withoutValues replaces a library's error, which may quote the body and so a secret.
func withoutValues(err error) error {
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("it is cut short")
	case errors.Is(err, errTooDeep), errors.As(err, new(*cbor.MaxNestedLevelError)):
		return errTooDeep
	}
	return errors.New("it is not one well-formed value")
}

var errTooDeep = fmt.Errorf("it is nested deeper than the limit of %d", maxDepth)

// appendValue writes what a library decoded. Bytes are a string: their text if they are UTF-8, and otherwise base64.
func appendValue(out []byte, value any) []byte {
	switch v := value.(type) {
	case nil:
		return append(out, "null"...)
	case bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, cbor.SimpleValue:
		return fmt.Append(out, v)
	case big.Int:
		return v.Append(out, 10)
	case float32:
		return appendFloat(out, float64(v), 32)
	case float64:
		return appendFloat(out, v, 64)
	case time.Time:
		return appendValue(out, v.UTC().Format(time.RFC3339Nano))
	case cbor.Tag:
		return appendValue(out, v.Content)
	case []byte:
		return appendValue(out, string(v))
	case []any:
		out = append(out, '[')
		for _, element := range v {
			out = append(appendValue(out, element), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case map[any]any:
		type member struct {
			name  []byte
			value any
		}
		var members []member
		for key, value := range v {
			members = append(members, member{asName(appendValue(nil, key)), value})
		}
		slices.SortFunc(members, func(a, b member) int { return bytes.Compare(a.name, b.name) })
		out = append(out, '{')
		for _, m := range members {
			out = append(appendValue(append(append(out, m.name...), ':'), m.value), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	}
	text := fmt.Sprint(value)
	if !utf8.ValidString(text) {
		text = base64.StdEncoding.EncodeToString([]byte(text))
	}
	out, _ = jsontext.AppendQuote(out, text) // It is UTF-8.
	return out
}

func appendFloat(out []byte, f float64, bits int) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return appendValue(out, fmt.Sprint(f))
	}
	return append(out, wire.FormatFloat(f, bits)...)
}

// asName makes a string of a key that is a number or the like.
func asName(key []byte) []byte {
	if key[0] == '"' {
		return key
	}
	return appendValue(nil, key)
}

// messagePackToJSON walks arrays and maps itself, because the library bounds no depth, and would lose the order of keys.
func messagePackToJSON(body []byte) ([]byte, error) {
	rest := bytes.NewReader(body)
	out, err := appendMessagePack(nil, msgpack.NewDecoder(rest), rest, 0)
	if err != nil || rest.Len() > 0 {
		return nil, withoutValues(err)
	}
	return out, nil
}

func appendMessagePack(out []byte, d *msgpack.Decoder, rest *bytes.Reader, depth int) ([]byte, error) {
	code, err := d.PeekCode()
	var count int
	brackets := "[]"
	switch {
	case err != nil || depth > maxDepth:
		return nil, cmp.Or(err, errTooDeep)
	case msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32:
		count, err = d.DecodeMapLen()
		count, brackets = 2*count, "{}"
	case msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32:
		count, err = d.DecodeArrayLen()
	default:
		value, err := messagePackScalar(d, rest, code)
		return appendValue(out, value), err
	}
	out = append(out, brackets[0])
	for i := 0; i < count && err == nil; i++ {
		if brackets == "[]" || i%2 == 1 {
			out, err = appendMessagePack(out, d, rest, depth+1)
			out = append(out, ',')
		} else if key, err := appendMessagePack(nil, d, rest, maxDepth); err != nil { // A key has no parts, or quotes would double at each level.
			return nil, err
		} else {
			out = append(append(out, asName(key)...), ':')
		}
	}
	return append(bytes.TrimSuffix(out, []byte(",")), brackets[1]), err
}

// messagePackScalar checks a length against the body before it makes room for that much.
func messagePackScalar(d *msgpack.Decoder, rest *bytes.Reader, code byte) (value any, err error) {
	const timestamp, compressedArray, compressed = -1, 98, 99
	var length int
	switch start := rest.Size() - int64(rest.Len()); {
	case msgpcode.IsString(code) || msgpcode.IsBin(code):
		length, err = d.DecodeBytesLen()
	case !msgpcode.IsExt(code):
		return d.DecodeInterface()
	default:
		var id int8
		if id, length, err = d.DecodeExtHeader(); id == compressed || id == compressedArray {
			return nil, errors.ErrUnsupported // .NET's LZ4, which no mask could look into.
		} else if err == nil && id == timestamp && length <= rest.Len() {
			_, _ = rest.Seek(start, io.SeekStart) // It has been there.
			return d.DecodeTime()
		}
	}
	if err != nil || length < 0 || length > rest.Len() {
		return nil, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	data := make([]byte, length)
	return data, d.ReadFull(data)
}
