package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
	"pgregory.net/rapid"

	"github.com/tracker/tracker/internal/testkit"
)

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got error %v, want one that says %q", err, words)
	}
}

func drawText(t *rapid.T) []byte {
	return rapid.OneOf(
		rapid.SliceOfN(rapid.Byte(), 0, 6),
		rapid.Map(rapid.SampledFrom([]string{"type", "value", "base64", "int16", "table", "é<\"\n"}), func(s string) []byte { return []byte(s) }),
	).Draw(t, "text")
}

func withLength(b []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(b))), b...)
}

// drawContainer builds wire bytes without the encoder under test.
func drawContainer(t *rapid.T, keyed bool, depth int) (out []byte) {
	widths := map[byte]int{'t': 1, 'b': 1, 'B': 1, 's': 2, 'u': 2, 'I': 4, 'i': 4, 'l': 8, 'L': 8, 'f': 4, 'd': 8, 'D': 5, 'T': 8}
	for range rapid.IntRange(0, 4-depth).Draw(t, "fields") {
		if keyed {
			key := drawText(t)
			out = append(append(out, byte(len(key))), key...)
		}
		kind := rapid.SampledFrom([]byte("FSAtbBsuIilLfdDxVT")).Draw(t, "type")
		switch out = append(out, kind); kind {
		case 'S', 'x':
			out = append(out, withLength(drawText(t))...)
		case 'F', 'A':
			out = append(out, withLength(drawContainer(t, kind == 'F', depth+1))...)
		default:
			out = append(out, rapid.SliceOfN(rapid.Byte(), widths[kind], widths[kind]).Draw(t, "bits")...)
		}
	}
	return out
}

func drawProperties(t *rapid.T) []byte {
	flags := rapid.Uint16().Draw(t, "flags") &^ 3
	if rapid.Bool().Draw(t, "headers") {
		flags |= 0x2000
	}
	out := binary.BigEndian.AppendUint16(nil, flags)
	for i, kind := range "ssFoossssTssss" {
		switch {
		case flags&(0x8000>>i) == 0:
		case kind == 's':
			text := drawText(t)
			out = append(append(out, byte(len(text))), text...)
		case kind == 'F':
			out = append(out, withLength(drawContainer(t, true, 0))...)
		case kind == 'o':
			out = append(out, rapid.Byte().Draw(t, "octet"))
		default:
			out = binary.BigEndian.AppendUint64(out, rapid.Uint64().Draw(t, "seconds"))
		}
	}
	return out
}

// checkLossless holds raw properties that parse to every promise made about them.
func checkLossless(t rapid.TB, raw []byte, p Properties) {
	t.Helper()
	if again := testkit.Must(p.Append(nil)); !bytes.Equal(again, raw) {
		t.Fatalf("parsed %x, appended %x", raw, again)
	}
	text := testkit.Must(json.Marshal(p))
	var decoded Properties
	if err := json.Unmarshal(text, &decoded); err != nil || !bytes.Equal(testkit.Must(decoded.Append(nil)), raw) {
		t.Fatalf("%x did not survive as %s: %v", raw, text, err)
	}
	for _, f := range p.Headers {
		want, isText := p.Headers.Get(f.Key).Text()
		if got, ok := HeaderText(raw, f.Key); got != want || ok != isText {
			t.Fatalf("HeaderText(%q) = %q, %v; want %q, %v", f.Key, got, ok, want, isText)
		}
		if !utf8.ValidString(f.Value.String()) {
			t.Fatalf("%q is shown as invalid UTF-8", f.Key)
		}
	}
	if _, err := FromAMQP(p.Headers.AMQP()); err != nil {
		t.Fatalf("converting back from amqp091: %v", err)
	}
	marked, err := AppendWithHeader([]byte("!"), raw, "type", "id")
	if p.UnreadableHeaders == nil {
		p.Headers = p.Headers.Without("type").With("type", String("id"))
		if want := testkit.Must(p.Append([]byte("!"))); err != nil || !bytes.Equal(marked, want) {
			t.Fatalf("AppendWithHeader = %x, %v; want %x", marked, err, want)
		}
	}
}

func TestPropertiesAreLossless(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			raw := drawProperties(t)
			checkLossless(t, raw, testkit.Must(ParseProperties(raw)))
		}
	})
}

func FuzzProperties(f *testing.F) {
	for seed := range 30 {
		f.Add(rapid.Custom(drawProperties).Example(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		HeaderText(raw, "type")
		_, _ = AppendWithHeader(nil, raw, "type", "id")
		p, err := ParseProperties(raw)
		if (CheckContent(raw, 0) == nil) != (err == nil) {
			t.Fatalf("CheckContent disagrees with ParseProperties: %v", err)
		}
		if len(raw) > 0 && (err == nil || errors.Is(err, ErrHeaders)) {
			checkLossless(t, raw, p)
		}
	})
}

func TestZeroIsNotAbsent(t *testing.T) {
	p := testkit.Must(ParseProperties([]byte("\x08\x14\x00\x03bob\x01c")))
	if want := (Properties{Zero: FlagPriority, UserID: "bob", ClusterID: "c"}); !reflect.DeepEqual(p, want) {
		t.Fatalf("got %+v", p)
	}
	p.UserID = ""
	if got := testkit.Must(p.Append(nil)); string(got) != "\x08\x04\x00\x01c" {
		t.Errorf("without user_id: %q", got)
	}
	_, err := Properties{MessageID: strings.Repeat("x", 256)}.Append(nil)
	wantError(t, err, "message_id is too long: 256 bytes")
}

func TestUnreadableHeadersSpareTheOtherProperties(t *testing.T) {
	raw := []byte("\x20\x80\x00\x00\x00\x04\x01k?!\x02id")
	p, err := ParseProperties(raw)
	wantError(t, err, `header "k": unreadable headers: unknown value type '?'`)
	if !errors.Is(err, ErrHeaders) || p.MessageID != "id" {
		t.Errorf("got %+v, %v", p, err)
	}
	checkLossless(t, raw, p)
	if _, err := AppendWithHeader(nil, raw, "a", "b"); !errors.Is(err, ErrHeaders) {
		t.Errorf("adding a header: %v", err)
	}
}

func TestDepthLimit(t *testing.T) {
	var v Value
	for range MaxDepth - 1 {
		v = testkit.Must(TableValue(Table{{"k", v}, {"k", Value{}}})) // repeated keys make the deepest JSON
	}
	p := Properties{Headers: Table{{"k", v}, {"k", Int64(1)}}}
	checkLossless(t, testkit.Must(p.Append(nil)), p)
	_, err := ArrayValue(v)
	wantError(t, err, "nested more than 64 deep")
	_, err = ParseTable(append([]byte("\x01kA"), withLength(v.append(nil))...))
	wantError(t, err, "nested more than 64 deep")
}

func TestTableHelpersLeaveTheOriginalAlone(t *testing.T) {
	original := Table{{"a", Int(1)}, {"b", Value{}}, {"a", Int(3)}}
	kept := slices.Clone(original)
	if got := original.With("a", Bool(true)); !slices.Equal(got, Table{{"a", Bool(true)}, {"b", Value{}}}) {
		t.Errorf("With = %v", got)
	}
	if got := original.Without("a", "c"); !slices.Equal(got, Table{{"b", Value{}}}) {
		t.Errorf("Without = %v", got)
	}
	if !slices.Equal(original, kept) || original.Get("a") != Int(1) || !original.Has("b") || original.Has("c") {
		t.Errorf("the original is now %v", original)
	}
}

func TestEachTypeInEachForm(t *testing.T) {
	for _, c := range []struct {
		native            any
		wire, json, shown string
	}{
		{nil, "V", `null`, "void null"},
		{true, "t\x01", `true`, "bool true"},
		{int8(-2), "b\xfe", `{"type":"int8","value":-2}`, "int8 -2"},
		{uint8(254), "B\xfe", `{"type":"uint8","value":254}`, "uint8 254"},
		{int16(-2), "s\xff\xfe", `{"type":"int16","value":-2}`, "int16 -2"},
		{uint16(65534), "u\xff\xfe", `{"type":"uint16","value":65534}`, "uint16 65534"},
		{int32(-2), "I\xff\xff\xff\xfe", `-2`, "int32 -2"},
		{uint32(1 << 31), "i\x80\x00\x00\x00", `{"type":"uint32","value":2147483648}`, "uint32 2147483648"},
		{int64(1<<53 + 1), "l\x00\x20\x00\x00\x00\x00\x00\x01", `{"type":"int64","value":"9007199254740993"}`, "int64 9007199254740993"},
		{float32(0.1), "f\x3d\xcc\xcc\xcd", `{"type":"float32","value":0.1}`, "float32 0.1"},
		{math.Inf(1), "d\x7f\xf0\x00\x00\x00\x00\x00\x00", `{"type":"float64","value":"+Inf"}`, "float64 +Inf"},
		{amqp.Decimal{Scale: 3, Value: -50}, "D\x03\xff\xff\xff\xce", `{"type":"decimal","value":"-0.050"}`, "decimal -0.050"},
		{"é", "S\x00\x00\x00\x02é", `"é"`, "string é"},
		{"\xff", "S\x00\x00\x00\x01\xff", `{"type":"string","base64":"/w=="}`, "string 0xff"},
		{[]byte("a"), "x\x00\x00\x00\x01a", `{"type":"bytes","base64":"YQ=="}`, "bytes a"},
		{time.Unix(60, 0).UTC(), "T\x00\x00\x00\x00\x00\x00\x00\x3c", `{"type":"timestamp","value":"1970-01-01T00:01:00Z"}`, "timestamp 1970-01-01T00:01:00Z"},
		{amqp.Table{"a": nil}, "F\x00\x00\x00\x03\x01aV", `{"a":null}`, `table {"a":null}`},
		{[]any{false}, "A\x00\x00\x00\x02t\x00", `[false]`, "array [false]"},
	} {
		table := testkit.Must(FromAMQP(amqp.Table{"k": c.native}))
		v := table.Get("k")
		got := []string{string(testkit.Must(table.Append(nil))), string(testkit.Must(json.Marshal(v))), v.Type().String() + " " + v.String()}
		if want := []string{"\x01k" + c.wire, c.json, c.shown}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		if back := table.AMQP()["k"]; !reflect.DeepEqual(back, c.native) {
			t.Errorf("%#v came back as %#v", c.native, back)
		}
	}
}

func TestFromAMQPWidensAndRefuses(t *testing.T) {
	got := testkit.Must(FromAMQP(amqp.Table{"a": 1, "b": 1 << 40, "c": uint(2), "d": []string{"x"}, "e": map[string]any{}})).AMQP()
	if want := (amqp.Table{"a": int32(1), "b": int64(1 << 40), "c": int64(2), "d": []any{"x"}, "e": amqp.Table{}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
	loop := amqp.Table{}
	loop["self"] = loop
	for words, table := range map[string]amqp.Table{
		`header "n": 18446744073709551615 is above`:            {"n": uint64(math.MaxUint64)},
		`header "a": header "b": AMQP has no type for a Go []`: {"a": amqp.Table{"b": []int{1}}},
		`kkk"… is too long: 256 bytes`:                         {strings.Repeat("k", 256): 1},
		"nested more than":                                     loop,
	} {
		_, err := FromAMQP(table)
		wantError(t, err, words)
	}
}
