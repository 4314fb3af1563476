package api_test

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/text/encoding/unicode"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web/api"
)

func TestCapturedMessagesSurviveAMove(t *testing.T) {
	t.Parallel()
	from, to := newServer(t, nil), newServer(t, nil)
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	headers := amqp.Table{"small": int8(-3), "big": int64(1<<53 + 1), "raw": []byte{255}, "nested": amqp.Table{"f": float32(1.5)}}
	bodies := [][]byte{everyByte, nil, []byte("é\r\n\u2028\uFEFF")}
	for i, body := range bodies {
		from.Publish("orders", "order.created", amqp.Publishing{MessageId: fmt.Sprint(i), Body: body, Headers: headers, Priority: 3})
	}
	from.reject(len(bodies))
	from.Post("/captures/start", `{"queue":"billing.dlq"}`).Want(http.StatusOK)
	from.awaitCount("state=dead", len(bodies))
	// A death after a replay gives the first message a job, and a second copy.
	from.Post("/replays", `{"filter":{"message_id":"0"}}`).Want(http.StatusOK)
	from.reject(1)
	testkit.Eventually(t, "the second death", func() bool { return len(from.audit("event=dead-lettered", "id")) == len(bodies)+1 })

	file := strings.ReplaceAll(from.Get("/export.jsonl").Want(http.StatusOK).Body, from.Name, to.Name)
	same(t, "the export's record", from.audit("action=export", "actor", "detail"), []string{"maria|everything"})
	same(t, "the import", testkit.Decode[api.Imported](to.Post("/imports", file)), api.Imported{Imported: 3})
	same(t, "a second import", testkit.Decode[api.Imported](to.Post("/imports", file)), api.Imported{Skipped: 3})
	same(t, "the export of the import", to.Get("/export.jsonl").Body, strings.ReplaceAll(file, `"job":`, `"imported_job":`))

	job := to.awaitJob(to.Post("/replays", `{"filter":{"state":"dead"}}`))
	same(t, "the new job's failures", job.Outcomes[message.OutcomeDeadAgain], 0)
	for i, got := range to.Collect("billing", len(bodies)) {
		delete(got.Headers, message.IDHeader)
		same(t, "the replay", []any{bytes.Equal(got.Body, bodies[i]), got.Headers, got.Priority, got.RoutingKey}, []any{true, headers, uint8(3), "order.created"})
	}
}

func TestExportKeepsWhatJSONCannotSay(t *testing.T) {
	t.Parallel()
	from := newServer(t, func(s seeder) {
		s.add(message.Envelope{MessageID: "\xff", Copy: message.Copy{RoutingKey: "\xfe"}, Parent: message.ID{1}, Continues: true},
			&message.Content{Properties: []byte{0x80, 0, 9}, Body: []byte("x")},
			message.Event{Kind: message.DeadLettered, Flags: 0xfffff, Letter: &message.Letter{RoutingKey: "\xff", DiedAt: 1e15}, Queue: "\xfd", Reason: "\xfc", Repeats: 4, Copy: &message.Copy{Exchange: "dlx"}})
		s.add(message.Envelope{}, nil, message.Event{Kind: message.Delivered, Queue: "billing"})
	})
	file := from.Get("/export.jsonl").Want(http.StatusOK, `"message_id":{"type":"string","base64":"/w=="}`, `"properties_base64":"gAAJ"`, `"earlier_edit"`, `"source_routing_key":{"type":"string","base64":"/w=="}`).Body
	to := newServer(t, nil)
	asWindowsSavesIt := testkit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(file, "\n", "\r\n\r\n")))
	to.Post("/imports", asWindowsSavesIt).Want(http.StatusOK, `"imported":2`)
	same(t, "the export of the import", to.Get("/export.jsonl").Body, file)
}

func line(id byte, vhost, events string) string {
	return fmt.Sprintf(`{"id":"%s","at":"2020-01-01T00:00:00Z","vhost":%q,"routing_key":"billing","accepted":true,"properties":{},"body":"%d","events":[%s]}`+"\n",
		message.ID{id}, vhost, id, events)
}

func TestImportSendsNothingUnasked(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	const sent = `{"kind":"sent","attempt":1,"at":"2020-01-01T00:00:01Z"}`
	const scheduled = `,{"kind":"nacked","attempt":1,"at":"2020-01-01 01:00:02+0100","step":1,"retry_at":"2020-01-01T00:00:32Z"}`
	file := line(1, s.Name, "") + line(2, s.Name, sent) + line(3, s.Name, sent+scheduled)
	same(t, "the import", testkit.Decode[api.Imported](s.Post("/imports", file+line(1, s.Name, ""))), api.Imported{Imported: 3, Skipped: 1, Suspended: 3})
	same(t, "dead", len(s.list("state=dead")), 3)

	s.Post("/publish", `{"messages":[{"routing_key":"billing","body":"new"}]}`).Want(http.StatusOK)
	same(t, "the first to arrive", string(s.Collect("billing", 1)[0].Body), "new")
	s.Post("/replays", `{"filter":{"state":"dead"}}`).Want(http.StatusOK, `"total":3`)
	s.Collect("billing", 3)
}

func TestBadImportNamesTheLineAndKeepsNothing(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	good := line(2, "/", `{"kind":"sent","at":"2020-01-01T00:00:01Z"}`)
	for _, bad := range []struct{ pattern, replacement, words string }{
		{`.{9}\n`, "", "one whole JSON object"},
		{`"id":"\w+",`, "", `needs "id"`},
		{`"body"`, `"payload"`, `"payload" is not a known field`},
		{`"properties":\{\},`, "", `needs either "properties"`},
		{`2020-01-01T00:00:01Z`, "2999-01-01T00:00:00Z", "still to come"},
		{`2020-01-01T00:00:00Z`, "01/02/2020", `"at": "01/02/2020" could mean two times`},
		{`2020-01-01T00:00:00Z`, "2020-01-01 00:00", "a zone"},
		{`"kind":"sent"`, `"kind":"posted"`, "is not an event"},
		{`"kind":"sent",`, ``, `events[0]: an event needs a "kind"`},
		{`"kind":"sent"`, `"kind":"sent","attempt":-1`, "whole number"},
		{`"kind":"sent"`, `"kind":"sent","flags":["urgent"]`, "is not a flag"},
		{`billing`, strings.Repeat("k", 256), "255"},
	} {
		file := line(1, "/", "") + "\n" + regexp.MustCompile(bad.pattern).ReplaceAllString(good, bad.replacement)
		s.Post("/imports?first_line=11", file).Want(http.StatusBadRequest, "line 13: ", bad.words)
	}
	s.Post("/imports", "\n").Want(http.StatusBadRequest, "no message")
	same(t, "messages", len(s.list("")), 0)
}
