package format_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/wire"
)

func describe(d format.Death) string {
	marks := ""
	if d.AfterRejection {
		marks += "rejection"
	}
	if d.GaveUp {
		marks += "gave up"
	}
	return strings.Join([]string{string(d.Format), d.Queue, d.Exchange, d.RoutingKey, d.Reason, marks}, "|")
}

func changed(r format.Replay, field string) bool {
	return slices.ContainsFunc(r.Changes, func(c format.Change) bool {
		return c.Field == field || strings.HasPrefix(c.Field, field+".")
	})
}

func TestSamples(t *testing.T) {
	for _, s := range samples() {
		t.Run(s.name, func(t *testing.T) {
			letter := s.letter()
			if got := describe(format.Read(letter)); got != s.want {
				t.Errorf("read %s\nwant %s", got, s.want)
			}
			replay := format.ForReplay("key", letter.Properties, letter.Body, "ops")
			if got, _ := json.Marshal(replay.Properties.Headers); string(got) != s.replayed {
				t.Errorf("replayed with %s\nwant          %s", got, s.replayed)
			}
			for _, field := range letter.Properties.Headers {
				if same := slices.Contains(replay.Properties.Headers, field); same == changed(replay, field.Key) {
					t.Errorf("header %s: kept is %v, but the changes are %v", field.Key, same, replay.Changes)
				}
			}
			if !slices.Equal(letter.Properties.Headers, table(s.headers)) {
				t.Error("the caller's headers were changed")
			}
		})
	}
}

func TestEasyNetQIsUnwrapped(t *testing.T) {
	letter := easyNetQLetter(easyNetQSample)
	death := format.Read(letter)
	if got, want := describe(death), "EasyNetQ|work|orders|k|System.Exception: bad|gave up"; got != want {
		t.Errorf("read %s, want %s", got, want)
	}
	if !death.Wrapped || death.Type != "Shop.Order, Shop" || death.TrackerID.IsZero() || string(death.Body) != `{"id":7}` {
		t.Errorf("read %+v, want the inner message's type, id and body", death)
	}
	replay := format.ForReplay("other", letter.Properties, letter.Body, "ops")
	got, _ := json.Marshal(replay.Properties)
	want := `{"headers":{"tenant":"acme","n":{"type":"int16","value":-3},"at":{"type":"timestamp","value":"2023-11-14T22:13:20Z"},` +
		`"none":null,"raw":{"type":"bytes","base64":"/w=="},"price":{"type":"decimal","value":"12.5"},"list":[true],` +
		`"map":{"k":{"type":"int64","value":1}},"old":"a","plain":"text","x-tracker-id":"06J0000000000000000000000W"},` +
		`"delivery_mode":2,"correlation_id":"c","expiration":"86401500","type":"Shop.Order, Shop"}`
	var wanted wire.Properties
	if err := json.Unmarshal([]byte(want), &wanted); err != nil {
		t.Fatal(err)
	}
	if canonical, _ := json.Marshal(wanted); !bytes.Equal(got, canonical) || string(replay.Body) != `{"id":7}` || replay.RoutingKey != "k" {
		t.Errorf("replayed %s %s %s\nwant %s", replay.RoutingKey, replay.Body, got, want)
	}
}

func TestEasyNetQBodies(t *testing.T) {
	for _, c := range []struct {
		wrapper, body string
		changes       int
	}{
		{`{"Message":"eyJpZCI6N30="}`, `{"id":7}`, 1},
		{`{"Message":"1234"}`, `1234`, 2},
		{`{"Message":"a\ufffd"}`, "a\uFFFD", 2},
		{`{"Message":""}`, ``, 1},
		{`{"Queue":"work"}`, `{"Queue":"work"}`, 0},
		{`{"Message":"a","BasicProperties":{"Headers":{"h":{"Type":99,"Value":1}}}}`, "", 0},
	} {
		letter := easyNetQLetter(c.wrapper)
		if c.changes == 0 {
			c.body = c.wrapper
			if queue := format.Read(letter).Queue; queue != "" {
				t.Errorf("%s cannot be unwrapped, yet names the queue %q", c.wrapper, queue)
			}
		}
		if r := format.ForReplay("", letter.Properties, letter.Body, ""); string(r.Body) != c.body || len(r.Changes) != c.changes {
			t.Errorf("%s gave %q with %v, want %q with %d changes", c.wrapper, r.Body, r.Changes, c.body, c.changes)
		}
	}
}

func TestPropertiesThatTheBrokerObeys(t *testing.T) {
	for _, c := range []struct{ stored, sent, change string }{
		{`{"user_id":"ops"}`, `{"user_id":"ops"}`, ""},
		{`{"user_id":"alice"}`, `{}`, "user_id alice>"},
		{`{"user_id":""}`, `{}`, "user_id >"},
		{`{"expiration":"0"}`, `{"expiration":"0"}`, "expiration 0>0"},
		{`{"expiration":"soon"}`, `{}`, "expiration soon>"},
		{`{"expiration":""}`, `{}`, "expiration >"},
		{`{"headers":{"a":1,"x-death":[{"original-expiration":"500"}]}}`, `{"headers":{"a":1}}`, "expiration 500>"},
		{`{"reply_to":"amq.rabbitmq.reply-to"}`, `{}`, "reply_to amq.rabbitmq.reply-to>"},
		{`{"headers":{"x-delay":500}}`, `{"headers":{"x-delay":500}}`, ""},
	} {
		var stored wire.Properties
		if err := json.Unmarshal([]byte(c.stored), &stored); err != nil {
			t.Fatal(err)
		}
		r, change := format.ForReplay("k", stored, nil, "ops"), ""
		if len(r.Changes) > 0 {
			change = fmt.Sprintf("%s %s>%s", r.Changes[0].Field, r.Changes[0].From, r.Changes[0].To)
		}
		if sent, _ := json.Marshal(r.Properties); string(sent) != c.sent || change != c.change {
			t.Errorf("%s is sent as %s with change %q, want %s with %q", c.stored, sent, change, c.sent, c.change)
		}
	}
}

func TestOneUnreadableHeaderCostsOnlyItself(t *testing.T) {
	deep := []byte{'V'}
	for range wire.MaxDepth + 1 {
		deep = append(binary.BigEndian.AppendUint32([]byte{'A'}, uint32(len(deep))), deep...)
	}
	letter := samples()[1].letter()
	raw, _ := letter.Properties.Headers.Append(append([]byte("\x04deep"), deep...))
	letter.Properties = wire.Properties{UnreadableHeaders: raw}
	if queue := format.Read(letter).Queue; queue != "work" {
		t.Errorf("the queue is %q, want work", queue)
	}
	r := format.ForReplay("k", letter.Properties, nil, "ops")
	if got, _ := json.Marshal(r.Properties); string(got) != `{"headers":{"a":1,"attempts":2}}` || !changed(r, "headers") {
		t.Errorf("replayed as %s with %v", got, r.Changes)
	}
}

func FuzzLetter(f *testing.F) {
	letters := []format.Letter{easyNetQLetter(easyNetQSample)}
	for _, s := range samples() {
		letters = append(letters, s.letter())
	}
	for _, s := range bodySamples() {
		letters = append(letters, s.letter())
	}
	for _, letter := range letters {
		raw, _ := letter.Properties.Append(nil)
		f.Add(letter.Source, raw, letter.Body)
	}
	f.Fuzz(func(t *testing.T, source string, raw, body []byte) {
		properties, _ := wire.ParseProperties(raw)
		d := format.Read(format.Letter{Source: source, Exchange: "DLX", RoutingKey: "k", Properties: properties, Body: body, VHost: "shop", Custom: payoutFormats()})
		format.Suggest([]wire.Table{properties.Headers})
		if d.Reason == "" || len(d.Reason) > 1003 || !utf8.ValidString(d.Reason) ||
			max(len(d.Queue), len(d.Exchange), len(d.RoutingKey), len(d.MessageID), len(d.Type)) > wire.MaxName {
			t.Errorf("read %+v", d)
		}
		r := format.ForReplay("k", properties, body, "ops")
		sent, err := r.Properties.Append(nil)
		if err == nil {
			_, err = wire.ParseProperties(sent)
		}
		if err != nil || slices.ContainsFunc([]string{"x-death", "CC", "BCC"}, r.Properties.Headers.Has) ||
			r.Properties.UserID != "" && r.Properties.UserID != "ops" {
			t.Errorf("the replay is not safe to send: %+v, %v", r.Properties, err)
		}
		if !bytes.Equal(r.Body, body) && !changed(r, "body") {
			t.Errorf("the body changed to %q, and no change says so", r.Body)
		}
		if json.Valid(d.Body) && !json.Valid(r.Body) {
			t.Errorf("the body is no longer JSON: %q", r.Body)
		}
	})
}

func BenchmarkDeadLetter(b *testing.B) {
	letter := samples()[1].letter()
	b.Run("Read", func(b *testing.B) {
		for b.Loop() {
			format.Read(letter)
		}
	})
	b.Run("ForReplay", func(b *testing.B) {
		for b.Loop() {
			format.ForReplay("k", letter.Properties, letter.Body, "ops")
		}
	})
}
