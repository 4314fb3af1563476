package api_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web/api"
)

// got is what the broker's management API returns for the dead letters, which stay in their queue.
func (s *server) got(truncate int) string {
	var answer json.RawMessage
	s.Management(http.MethodPost, "queues/"+s.Name+"/billing.dlq/get", map[string]any{"count": 10, "ackmode": "ack_requeue_true", "encoding": "auto", "truncate": truncate}, &answer)
	return string(answer)
}

func (s *server) imported(path, file string) [2]int {
	result := testkit.Decode[api.Imported](s.Post(path, file).Want(http.StatusOK, "header types"))
	return [2]int{result.Imported, result.Skipped}
}

func TestLettersFromTheManagementAPICanBeReplayed(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	headers := amqp.Table{"n": int32(3), "big": int64(1<<53 + 1), "raw": []byte{255}, "f": 1.0, "table": amqp.Table{"type": "int8", "value": "3"}}
	bodies := [][]byte{[]byte("Åse\r\n "), bytes.Repeat([]byte{0xff}, 100), nil, nil}
	for _, body := range bodies {
		s.Publish("orders", "order.created", amqp.Publishing{Body: body, Headers: headers, Priority: 3, Timestamp: time.Unix(1e9, 0)})
	}
	s.reject(len(bodies))
	testkit.Eventually(t, "the dead letters", func() bool { return s.Depth("billing.dlq") == len(bodies) })

	s.Post("/imports", s.got(50)).Want(http.StatusBadRequest, "message 2", "truncated to 50 of 100 bytes")
	same(t, "the import", s.imported("/imports", s.got(1000)), [2]int{4, 0})
	// rabbitmqadmin's pretty_json sorts the members.
	decoder := json.NewDecoder(strings.NewReader(s.got(1000)))
	decoder.UseNumber()
	var sorted any
	testkit.OK(t, decoder.Decode(&sorted))
	same(t, "a second reading", s.imported("/imports?queue=billing.dlq", string(testkit.Must(json.MarshalIndent(sorted, "", " ")))), [2]int{0, 4})
	same(t, "dead in billing", len(s.list("state=dead&queue=billing&cause=rejected&source=billing.dlq")), 4)

	s.awaitJob(s.Post("/replays", `{"filter":{"state":"dead"}}`))
	for i, got := range s.Collect("billing", len(bodies)) {
		delete(got.Headers, message.IDHeader)
		same(t, "the replay", []any{bytes.Equal(got.Body, bodies[i]), got.Headers, got.Priority, got.Timestamp.Unix(), got.RoutingKey}, []any{true, headers, uint8(3), int64(1e9), "order.created"})
	}
	same(t, "the other subscriber's messages", s.Depth("shipping"), len(bodies))
}

func TestALetterThatWasCapturedIsNotImportedToo(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	s.Post("/publish", `{"messages":[{"exchange":"orders","routing_key":"order.created","body":"x"}]}`).Want(http.StatusOK)
	s.reject(1)
	testkit.Eventually(t, "the dead letter", func() bool { return s.Depth("billing.dlq") == 1 })
	file := s.got(1000)
	s.Post("/captures/start", `{"queue":"billing.dlq"}`).Want(http.StatusOK)
	s.awaitCount("state=dead", 1)
	same(t, "the import", s.imported("/imports", file), [2]int{0, 1})
}

// These samples are model-written, from the two tools' source.
const (
	death  = `{"x-death":[{"count":1,"exchange":"orders","queue":"billing","reason":"rejected","routing-keys":["order.created"],"time":%s}]}`
	rabtap = `{
  "Headers": %s,
  "ContentType": "text/plain", "DeliveryMode": 2, "MessageID": "007", "Timestamp": "0001-01-01T00:00:00Z", "DeliveryTag": 1,
  "Exchange": "dlx", "RoutingKey": "order.created", "XRabtapReceivedTimestamp": "2027-01-01T10:00:00.5+01:00", "Body": "YQogYg=="
}
`
	table = `┌───┬───┐
│ payload_bytes │ redelivered │ exchange │ routing_key   │ message_count │ properties │ payload │ payload_encoding │
├───┼───┤
│ 4             │ false       │ dlx      │ order.created │ 0             │ headers: %s │ a       │ string           │
│               │             │          │               │               │ message_id: "007" │  b      │                  │
│               │             │          │               │               │            │         │                  │
└───┴───┘
`
)

func TestOtherToolsFiles(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	fromRabtap, fromTable := fmt.Sprintf(rabtap, fmt.Sprintf(death, `"2027-01-01T10:00:00Z"`)), fmt.Sprintf(table, fmt.Sprintf(death, "1798797600"))
	same(t, "rabtap's", s.imported("/imports", fromRabtap+fromRabtap), [2]int{2, 0})
	same(t, "rabbitmqadmin 2's", s.imported("/imports", fromTable), [2]int{1, 0})
	s.awaitJob(s.Post("/replays", `{"filter":{"state":"dead"}}`))
	for _, got := range s.Collect("billing", 3) {
		same(t, "the replay", []any{string(got.Body), got.MessageId, got.Timestamp.IsZero()}, []any{"a\n b", "007", true})
	}

	bare := `{"payload_bytes":1,"exchange":"dlx","routing_key":"k","properties":[],"payload":"x","payload_encoding":"string"}`
	same(t, "a letter with no origin", s.imported("/imports?queue=errors&vhost=other", bare), [2]int{1, 0})
	same(t, "where it is", len(s.list("state=dead&vhost=other&queue=errors")), 1)
	for file, words := range map[string]string{
		"id,body\n1,x": "rabtap's JSON", `{"a":1}`: "rabtap's JSON", `{"id":1}`: "rabtap's JSON", `[1]`: "rabtap's JSON", "\x00\xff": "rabtap's JSON",
		"[" + bare: "not valid JSON", "[]": "no message",
		"+--+\n| routing_key | payload_bytes |\n":                   "-f raw_json",
		strings.Replace(bare, `"x"`, `"xy"`, 1):                     "was changed",
		strings.Replace(fromTable, "│ 4 ", "│ 5 ", 1):               "truncated",
		strings.Replace(fromTable, "└───┴───┘", "", 1):              "cut short",
		strings.Replace(fromRabtap, `"Body"`, `"Other"`, 1):         `"Body"`,
		strings.Replace(fromRabtap, "dlx", "amq.rabbitmq.trace", 1): "firehose",
	} {
		s.Post("/imports", file).Want(http.StatusBadRequest, words)
	}
	same(t, "messages", len(s.list("")), 4)
}

func TestATimestampIsReadAsAnyOtherTime(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	with := func(timestamp string) string {
		return strings.Replace(line(1, s.Name, ""), `"properties":{}`, `"properties":{"timestamp":"`+timestamp+`"}`, 1)
	}
	s.Post("/imports", with("2027-01-01 10:40")).Want(http.StatusBadRequest, "a zone")
	s.Post("/imports", with("2027-01-01 10:40:00Z")).Want(http.StatusOK)
	s.Get("/export.jsonl").Want(http.StatusOK, "2027-01-01T10:40:00Z")
}
