package api_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web/api"
)

type ids struct{ IDs []string }

func TestARepeatedPublishGivesTheFirstIDs(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	const asked = `{"messages":[{"routing_key":"billing","headers":{"a":1,"b":2,"c":3},"body":"once"}]}`
	first := testkit.Decode[ids](s.Post("/publish", asked, "Idempotency-Key", "k")).IDs
	s.Post("/publish", asked, "Idempotency-Key", "k").Want(http.StatusOK, first[0])
	s.Post("/publish", `{"messages":[{"routing_key":"billing","body":"other"}]}`, "Idempotency-Key", "k").Want(http.StatusConflict, "different request")
}

func TestPublishArrivesAndIsListed(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	accepted := testkit.Decode[ids](s.Post("/publish", "\uFEFF"+`{"messages":[
		{"exchange":"orders","routing_key":"order.created","message_id":"a","content_type":"text/html","body":"<b>é</b>",
		 "headers":{"tenant":"acme","small":{"type":"int16","value":7}}},
		{"routing_key":"billing","body_base64":"AP8="},
		{"exchange":"orders","routing_key":"nobody","message_id":"c","body":""}]}`)).IDs

	got := s.Collect("billing", 2)
	same(t, "the first", []any{string(got[0].Body), got[0].MessageId, got[0].ContentType, got[0].DeliveryMode, got[0].Headers},
		[]any{"<b>é</b>", "a", "text/html", amqp.Persistent, amqp.Table{"tenant": "acme", "small": int16(7), message.IDHeader: accepted[0]}})
	same(t, "the second's body", got[1].Body, []byte{0, 255})
	same(t, "the dead one", s.awaitCount("state=dead&queue=amq.none", 1)[0].MessageID, "c")
	s.awaitCount("state=confirmed", 2)

	type event struct{ Kind, Queue string }
	shown := testkit.Decode[struct {
		ID, State  string
		MessageID  string `json:"message_id"`
		Events     []event
		Properties struct{ Headers struct{ Tenant string } }
	}](s.Get("/messages/" + strings.ToLower(accepted[0])))
	same(t, "the message", []any{shown.ID, shown.State, shown.MessageID, shown.Events, shown.Properties.Headers.Tenant},
		[]any{accepted[0], "confirmed", "a", []event{{Kind: "sent"}, {Kind: "acked"}}, "acme"})

	body := s.Get("/messages/" + accepted[0] + "/body").Want(http.StatusOK)
	same(t, "the download", []string{body.Body, body.Header.Get("Content-Type")}, []string{"<b>é</b>", "application/octet-stream"})
	same(t, "its audit record", s.audit("action=reveal", "actor", "detail"), []string{"maria|id=" + accepted[0]})
}

func TestBadPublishAcceptsNothing(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	const good = `{"routing_key":"billing","body":"x"}`
	for bad, words := range map[string]string{
		`{"routing_key":"billing","body":"x","routingKey":"y"}`:         `messages[1]: property "routingKey"`,
		`{"routing_key":"billing"}`:                                     `give "body" or "body_base64"`,
		`{"routing_key":"billing","body":"","body_base64":""}`:          "not both",
		`{"routing_key":"billing","body":{"a":1}}`:                      `"messages[1].body" must be a string`,
		`{"routing_key":"billing","body_base64":"!"}`:                   `"messages[1].body_base64": illegal base64`,
		`{"routing_key":"billing","body":"a","body":"b"}`:               `"messages[1].body" is given twice`,
		`{"routing_key":"billing","body":"` + "\xff" + `"}`:             "invalid UTF-8",
		`{"routing_key":"billing","body":"\ud800"}`:                     "surrogate",
		`{"routing_key":"billing","body":"x","message_id":5}`:           "must be a string",
		`{"routing_key":"billing","body":"x","expiration":"soon"}`:      "messages[1]: the expiration",
		`{"routing_key":"billing","body":"x","vhost":"other"}`:          "vhost",
		`{"routing_key":"` + strings.Repeat("k", 256) + `","body":"x"}`: "the routing key",
		`{"body":"x"}`:                        `give an "exchange"`,
		strings.Repeat(good+",", 9999) + good: "from 1 to 10000 messages, not 10001",
		`{"routing_key":"billing","body":"x"}]} {"messages":[` + good + ``: "not valid JSON",
	} {
		s.Post("/publish", `{"messages":[`+good+`,`+bad+`]}`).Want(http.StatusBadRequest, words)
	}
	s.Post("/publish", "").Want(http.StatusBadRequest, "there is nothing")
	s.Post("/publish", "["+good+"]").Want(http.StatusBadRequest, "must be an object")
	s.Post("/publish", `{"messages":[]}`).Want(http.StatusBadRequest, "not 0")
	s.Get("/messages").Want(http.StatusOK, `{"messages":[],"next":""}`)
}

func messageIDs(messages []api.Message) (found string) {
	for _, m := range messages {
		found += m.MessageID + " "
	}
	return strings.TrimSpace(found)
}

func TestFiltersAndPages(t *testing.T) {
	t.Parallel()
	s := newServer(t, outage(3))
	const all = "declined-1 declined-0 order-2 order-1 order-0"
	for query, want := range map[string]string{
		"state=&vhost=&queue=&exchange=&message_id=&q=&since=&until=&limit=&cursor=": all,
		"state=+DEAD&queue=billing&exchange=orders&source=billing.dlq&since=1h":      all,
		"state=consumed&queue=shipping&where=header.tenant%3Dacme":                   all,
		"state=dead&queue=shipping":                     "",
		"state=dead&queue=bil*&exchange=ord*":           all,
		"state=dead&queue=*&queue=!billing":             "",
		"state=consumed&queue=!billing":                 all,
		"queue=billing%3Fvhost%3Dtest-*":                all,
		"queue=billing%3Fvhost%3Dother":                 "",
		"queue=bil%5C*":                                 "",
		"exchange=!orders":                              "",
		"since=1m":                                      "",
		"routing_key=order.paid":                        "",
		"message_id=order-1":                            "order-1",
		"q=Card+Declined":                               "declined-1 declined-0",
		"cause=card+declined&limit=1":                   "declined-1",
		"where=body.order.n%3D2":                        "order-2",
		"where=!body.order.n&routing_key=order.created": "declined-1 declined-0",
	} {
		same(t, query, messageIDs(s.list(query)), want)
	}
	var paged []api.Message
	for page := (api.Messages{}); paged == nil || page.Next != ""; paged = append(paged, page.Messages...) {
		page = testkit.Decode[api.Messages](s.Get("/messages?limit=2&cursor=" + page.Next))
	}
	same(t, "the pages", messageIDs(paged), all)

	for query, words := range map[string]string{
		"status=dead":            `"status" is not a known parameter`,
		"state=failed":           `"failed" is not a state`,
		"vhost=a&vhost=b":        "given twice",
		"queue=a;state=dead":     "semicolon",
		"q=100%":                 "escape",
		"limit=1001":             "from 1 to 1000",
		"cursor=abc":             "cursor",
		"since=2027-01-02+03:04": "for UTC write 2027-01-02T03:04:00Z",
		"since=1m&until=1h":      "later than",
		"where=tenant%3Dacme":    "is not a field",
	} {
		s.Get("/messages?"+query).Want(http.StatusBadRequest, words)
	}
	s.Get("/messages/order-1").Want(http.StatusNotFound, "filter by message_id")
	s.Get("/messages/"+message.ID{1}.String()).Want(http.StatusNotFound, "not in the ledger")
	s.Get(fmt.Sprint("/messages/", paged[0].ID, "/body?queue="+url.QueryEscape("audit"))).Want(http.StatusNotFound, `"audit"`)
}

func TestErase(t *testing.T) {
	t.Parallel()
	s := newServer(t, outage(1))
	path := fmt.Sprint("/messages/", s.list("message_id=order-0")[0].ID)
	s.Post(path+"/erase", `{}`).Want(http.StatusBadRequest, "give a reason")
	s.Post(path+"/erase", `{"reason":"asked to"}`).Want(http.StatusConflict, "only copy")
	s.Post("/kills", `{"filter":{"message_id":"order-0"},"reason":"asked to"}`).Want(http.StatusOK)
	s.Post(path+"/erase", `{"reason":"asked to"}`).Want(http.StatusOK, `"properties":null`)
	s.Get(path + "/body").Want(http.StatusNotFound)
	if line := s.Get("/export.jsonl?message_id=order-0").Want(http.StatusOK, `"killed"`).Body; strings.Contains(line, "body") {
		t.Errorf("the export has %s", line)
	}
	same(t, "the record", s.audit("action=erase", "actor", "reason"), []string{"maria|asked to"})
}
