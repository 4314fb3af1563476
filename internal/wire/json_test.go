package wire

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
)

const posted = `{"type":"string","value":1.5,"n":7,"big":9007199254740993,"order":{"type":"book","value":[null]},"small":{"value":"3","type":"int8"}}`

func TestPlainJSON(t *testing.T) {
	var p Properties
	if err := json.Unmarshal([]byte(`{"timestamp":"1970-01-01T01:01:00+01:00","priority":0,"app_id":null,"headers":`+posted+`}`), &p); err != nil {
		t.Fatal(err)
	}
	want := amqp.Table{
		"type": "string", "value": 1.5, "n": int32(7), "big": int64(1<<53 + 1),
		"order": amqp.Table{"type": "book", "value": []any{nil}}, "small": int8(3),
	}
	if got := p.Headers.AMQP(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
	if p.Timestamp != 60 || p.Present() != FlagTimestamp|FlagPriority|FlagHeaders {
		t.Errorf("got %+v", p)
	}
}

func TestTableThatLooksLikeATypedValue(t *testing.T) {
	inner := Table{{"type", String("int16")}, {"value", Int(3)}}
	p := Properties{Headers: inner.With("value", testkit.Must(TableValue(inner)))}
	checkLossless(t, testkit.Must(p.Append(nil)), p)
}

func TestBadJSONNamesTheCause(t *testing.T) {
	for text, words := range map[string]string{
		`[]`:                                     "must be a JSON object",
		`{"messageId":"a"}`:                      `property "messageId": AMQP has no such property`,
		`{"priority":256}`:                       `"256" is not a valid uint8`,
		`{"message_id":5}`:                       "must be a string, not int32",
		`{"timestamp":"noon"}`:                   "not a valid timestamp",
		`{"headers":"a"}`:                        "must be a JSON object",
		`{"headers":[1]}`:                        "[key, value] pairs",
		"{\"type\":\"\xff\"}":                    "not valid UTF-8",
		`{"headers":{"n":99999999999999999999}}`: `header "n": "99999999999999999999" is not a valid int64`,
		`{"headers":{"n":{"type":"int8","value":128}}}`:                                 "not a valid int8",
		`{"headers":{"n":{"type":"int16","base64":"AA=="}}}`:                            "takes 2 bytes, not 1",
		`{"headers":{"n":{"type":"table","base64":"AA=="}}}`:                            "cut short",
		`{"headers":{"n":{"type":"string","value":{}}}}`:                                "the value is table",
		`{"headers":{"n":` + strings.Repeat("[", 500) + strings.Repeat("]", 500) + `}}`: "nested more than",
	} {
		wantError(t, json.Unmarshal([]byte(text), new(Properties)), words)
	}
}

func FuzzTableJSON(f *testing.F) {
	f.Add([]byte(posted))
	f.Add([]byte(`[["a",{"type":"decimal","value":"1.50"}],["a",{"type":"float32","base64":"f8AAAQ=="}]]`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var table, again Table
		if json.Unmarshal(text, &table) != nil {
			return
		}
		if err := json.Unmarshal(testkit.Must(json.Marshal(table)), &again); err != nil || !slices.Equal(table, again) {
			t.Fatalf("%v came back from JSON as %v: %v", table, again, err)
		}
		if parsed := testkit.Must(ParseTable(testkit.Must(table.Append(nil)))); !slices.Equal(table, parsed) {
			t.Fatalf("%v came back from the wire as %v", table, parsed)
		}
	})
}
