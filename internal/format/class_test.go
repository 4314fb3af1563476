package format_test

import (
	"testing"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

func TestReplayClassTellsApartWhatAReplayChanges(t *testing.T) {
	id := message.ID{1}
	class := func(p wire.Properties, body string) uint64 {
		raw, err := p.Append(nil)
		if err != nil {
			t.Fatal(err)
		}
		return format.ReplayClass(id, message.Content{Properties: raw, Body: []byte(body)})
	}
	header := func(key, value string) wire.Table { return wire.Table{{Key: key, Value: wire.String(value)}} }
	seen := map[uint64]bool{}
	for _, p := range []wire.Properties{
		{}, {Expiration: "500"}, {Expiration: "soon"}, {UserID: "ada"}, {UserID: "omar"}, {ReplyTo: "amq.rabbitmq.reply-to"},
		{Headers: header("CC", "audit")}, {Headers: header("x-first-death-queue", "billing")}, {Headers: header(message.IDHeader, id.String())},
	} {
		first := class(p, "one")
		if p.MessageID = "another"; class(p, "another body") != first || seen[first] || !format.HasLikes(first) {
			t.Errorf("%+v has the class %x", p, first)
		}
		seen[first] = true
	}
	if unreadable := format.ReplayClass(id, message.Content{Properties: []byte{0x80}}); format.HasLikes(unreadable) || !format.IsCurrentClass(unreadable) {
		t.Errorf("unreadable properties have the class %x", unreadable)
	}
}
