package api

import (
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

func TestALineHasEveryMemberThatAnImportReads(t *testing.T) {
	t.Parallel()
	const at = 1_000_000_000_120_000
	properties := testkit.Must(wire.Properties{Priority: 3, Headers: wire.Table{{Key: "a<b", Value: wire.Int64(7)}}}.Append(nil))
	first, seen := &message.Content{Properties: properties, Body: []byte("\"é\"\n")}, &message.Copy{Exchange: "dlx"}
	r := ops.Record{State: message.StateDead, First: first, Copies: []*message.Content{{Properties: []byte{0x80}, Body: first.Body}, {Properties: []byte{0, 0}, Body: []byte{1}}, nil}}
	r.Message = message.Message{ID: message.ID{1}, Envelope: message.Envelope{
		At: at, VHost: "/", MessageID: "\xff", CorrelationID: "c[", Type: "t", Parent: message.ID{2}, Continues: true, Accepted: true, Copy: message.Copy{RoutingKey: "k"},
	}, Events: []message.Event{
		{
			Kind: message.DeadLettered, At: at, Queue: "q", Attempt: 1, Actor: "a", Reason: "r", Flags: message.Final | message.Custody, RetryAt: at, Step: 2,
			Action: -3, Source: "s", Repeats: 4, Letter: &message.Letter{DiedAt: at}, Copy: seen,
		},
		{Kind: message.Replayed, At: at, Action: 5, Via: message.ViaQueue, Target: "u", Copy: seen},
		{Kind: message.Consumed},
	}}
	want := strings.ReplaceAll(`{"id":"04000000000000000000000000","state":"dead","at":AT,"vhost":"/","message_id":{"type":"string","base64":"/w=="},`+
		`"correlation_id":"c[","type":"t","parent":"08000000000000000000000000","continues":true,"accepted":true,"exchange":"","routing_key":"k",`+
		`"properties":{"priority":3,"headers":{"a<b":{"type":"int64","value":7}}},"body":"\"é\"\n","events":[`+
		`{"kind":"dead-lettered","at":AT,"queue":"q","attempt":1,"actor":"a","reason":"r","flags":["final","custody"],"retry_at":AT,"step":2,"imported_job":"3",`+
		`"source":"s","repeats":4,"source_routing_key":"","died_at":AT,"copy":{"exchange":"dlx","routing_key":"","properties_base64":"gA==","same_body":true}},`+
		`{"kind":"replayed","at":AT,"queue":"","job":"5","via":"queue","target":"u","edited":true,"copy":{"exchange":"dlx","routing_key":"","properties":{},"body_base64":"AQ=="}},`+
		`{"kind":"consumed","at":"0001-01-01T00:00:00Z","queue":""}]}`+"\n", "AT", `"2001-09-09T01:46:40.12Z"`)
	got := string(appendLine(nil, &r))
	if got != want {
		t.Errorf("the line is\n%s, want\n%s", got, want)
	}
	testkit.OK(t, json.Unmarshal([]byte(got), &record{}, json.RejectUnknownMembers(true)))
	for _, read := range []reflect.Type{reflect.TypeFor[record](), reflect.TypeFor[recordedEvent]()} {
		for _, field := range reflect.VisibleFields(read) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "error" && !strings.Contains(got, `"`+name+`":`) {
				t.Errorf("%s is not written", name)
			}
		}
	}
}
