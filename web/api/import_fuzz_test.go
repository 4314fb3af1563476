package api

import (
	"io"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/wire"
)

// An imported timeline reaches the ledger's writer, so none may make the state function panic.
func FuzzImportedLine(f *testing.F) {
	f.Add([]byte(`{"id":"04000000000000000000000000","at":"2020-01-01T00:00:00Z","vhost":"/","accepted":true,"properties":{"headers":{"a":1}},"body":"x","events":[
		{"kind":"replayed","at":"2020-01-01T00:00:01Z","job":"3","via":"queue","queue":"a","copy":{"properties":{},"same_body":true}},
		{"kind":"sent","at":"2020-01-01T00:00:02Z","attempt":1,"queue":"a"},
		{"kind":"lost","at":"2020-01-01T00:00:03Z","attempt":1,"queue":"a","flags":["interrupted"]},
		{"kind":"resent","at":"2020-01-01T00:00:04Z","queue":"a"}]}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		if len(line) == 0 {
			return
		}
		m, err := readLine(line)
		if err != nil {
			return
		}
		for _, e := range m.Events {
			if e.Action > 0 {
				t.Errorf("an imported event claims job %d of this ledger", e.Action)
			}
		}
		if summary := m.Summary(); summary.State() == 0 {
			t.Error("the message has no state")
		}
	})
}

func FuzzOtherToolsFiles(f *testing.F) {
	f.Add(`[{"payload_bytes":1,"exchange":"","routing_key":"q","properties":{"priority":1,"headers":{"a":[1.5,{"b":null}]}},"payload":"eA==","payload_encoding":"base64"}]`)
	f.Add(`{"Headers":{"a":true},"RoutingKey":"q","Timestamp":"2027-01-01T00:00:00Z","Body":""}`)
	f.Add("│ payload_bytes │ exchange │ routing_key │ properties │ payload │ payload_encoding │\n│ 1 │ │ q │ priority: 1 │ x │ string │\n└")
	f.Fuzz(func(t *testing.T, text string) {
		_, file := IsExport(strings.NewReader(text))
		if again, _ := io.ReadAll(file); string(again) != text {
			t.Errorf("the file became %q", again)
		}
		_, _ = readLetters(strings.NewReader(text), func(l ops.Letter) error { // A refusal is as good as a letter.
			raw, err := l.Properties.Append(nil)
			if _, unreadable := wire.ParseProperties(raw); err == nil && unreadable != nil {
				t.Errorf("%+v cannot be read back: %v", l.Properties, unreadable)
			}
			return err
		})
	})
}
