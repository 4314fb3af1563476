package api

import (
	"testing"

	"github.com/tracker/tracker/internal/message"
)

// An imported timeline reaches the ledger's writer, so none may make the state function panic.
func FuzzImportedLine(f *testing.F) {
	f.Add([]byte(`{"id":"04000000000000000000000000","at":"2020-01-01T00:00:00Z","vhost":"/","accepted":true,"properties":{"headers":{"a":1}},"body":"x","events":[
		{"kind":"replayed","at":"2020-01-01T00:00:01Z","job":"3","via":"queue","queue":"a","copy":{"properties":{},"same_body":true}},
		{"kind":"sent","at":"2020-01-01T00:00:02Z","attempt":1,"queue":"a"},
		{"kind":"lost","at":"2020-01-01T00:00:03Z","attempt":1,"queue":"a","flags":["interrupted"]},
		{"kind":"resent","at":"2020-01-01T00:00:04Z","queue":"a"}]}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		var r record
		if decode(line, &r) != nil {
			return
		}
		entries, err := r.entries(1 << 60)
		if err != nil {
			return
		}
		m := message.Message{Envelope: *entries[0].Envelope}
		for _, entry := range entries[1:] {
			if m.Events = append(m.Events, entry.Event); entry.Event.Action > 0 {
				t.Errorf("an imported event claims job %d of this ledger", entry.Event.Action)
			}
		}
		if summary := m.Summary(); summary.State() == 0 {
			t.Error("the message has no state")
		}
	})
}
