package api_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
	"github.com/tracker/tracker/web/api"
)

// The server masks the field "contact".
const address = "zenobia@example.com"

func customers(s seeder) {
	consumed := message.Event{Kind: message.Consumed, Queue: "billing"}
	s.add(message.Envelope{MessageID: "body"}, &message.Content{Body: []byte(`{"contact":"Zenobia\u0040example.com"}`)}, consumed)
	s.add(message.Envelope{MessageID: "header"}, &message.Content{
		Properties: testkit.Must(wire.Properties{Headers: wire.Table{{Key: "contact", Value: wire.String(address)}}}.Append(nil)),
	}, consumed)
	s.add(message.Envelope{MessageID: "for-" + address, CorrelationID: address, Copy: message.Copy{RoutingKey: "mail." + address}}, &message.Content{Body: []byte("{}")}, consumed)
	at := s.Now()
	id, misrouted := s.NewID(at), message.Envelope{At: at, VHost: s.vhost, MessageID: "misrouted", Copy: message.Copy{RoutingKey: "mail." + address}}
	s.Record(ledger.Entry{ID: id, Envelope: &misrouted, Content: &message.Content{Body: []byte("{}")}, Event: message.Event{Kind: message.Sent, At: at, Attempt: 1}},
		ledger.Entry{ID: id, Event: message.Event{Kind: message.Returned, At: at, Attempt: 1, Reason: "NO_ROUTE"}})
	s.dead("error", `{"orderId":77123}`, "bounced: contact="+address)
	s.dead("edited", "{}", "card declined")
	s.add(message.Envelope{MessageID: "longer"}, &message.Content{Body: []byte(`{"to":"n` + address + `"}`)}, consumed)
	s.dead("bystander", `{"contact":"bo@example.com"}`, "card declined")
}

func TestErasureOfACustomer(t *testing.T) {
	t.Parallel()
	s := newServer(t, customers)
	s.awaitJob(s.Post("/replays", `{"filter":{"message_id":"edited"},"edit":{"properties":{},"body":"{\"contact\":\"`+address+`\"}"}}`))
	s.Post("/kills", `{"filter":{"message_id":"bystander"},"reason":"not `+address+`"}`, "Idempotency-Key", "kill-"+address).Want(http.StatusOK)
	s.Get("/export.jsonl?q=" + address).Want(http.StatusOK)
	s.Post("/errors", `{"message_id":"unseen","error":"no `+address+`"}`)
	s.Post("/silences", `{"alert":"stuck","for":"2h","reason":"until `+address+` is gone"}`).Want(http.StatusOK)
	ids := map[string]message.ID{}
	for _, m := range s.list("") {
		ids[m.MessageID] = m.ID
	}
	const filter = `"filter":{"q":"` + address + `"}`

	t.Log("only an admin's search sees masked values")
	operator := s.Caller
	operator.Token = testkit.Must(s.tracker.CreateToken(t.Context(), "olga", tracker.RoleOperator))
	operator.Post("/erasures", `{`+filter+`,"dry_run":true}`).Want(http.StatusForbidden)
	same(t, "a search by key", len(s.list("key=contact:"+address)), 0)
	byKey := testkit.Decode[api.ErasurePreview](s.Post("/erasures", `{"filter":{"key":"contact:`+address+`"},"dry_run":true}`))
	same(t, "an erasure by key", byKey.Examples, []message.ID{ids["body"], ids["edited"]})

	preview := testkit.Decode[api.ErasurePreview](s.Post("/erasures", `{`+filter+`,"dry_run":true}`))
	same(t, "the preview", fmt.Sprint(preview.Total, preview.AuditRecords), "5 3")
	same(t, "what is left", preview.Messages, []api.LeftMessage{{ID: ids["error"], Why: ledger.LeftHeld}, {ID: ids["longer"], Why: ledger.LeftLonger}})
	s.Post("/erasures", `{`+filter+`}`).Want(http.StatusBadRequest, "give a reason")
	s.Post("/erasures", `{"filter":{"q":" "},"reason":"x"}`).Want(http.StatusBadRequest, "empty")
	s.Post("/erasures", `{"filter":{"q":"nobody@example.com"},"reason":"x"}`).Want(http.StatusConflict, "nothing_matches")
	s.Post("/erasures", `{`+filter+`,"reason":"x","expect":3}`).Want(http.StatusConflict, "selects 5")

	request := `{` + filter + `,"reason":"GDPR-2041: ` + strings.ToUpper(address) + `, order 77123","kill_held":true}`
	job := s.awaitJob(s.Post("/erasures", request, "Idempotency-Key", address))
	same(t, "the job", fmt.Sprint(job.State, "|", job.Reason, "|", job.Detail), "done|GDPR-2041: [erased], order [erased]|q=[erased]; held ones killed")
	r := job.Receipt
	same(t, "the receipt", fmt.Sprint(r.Finished, r.Erased, r.Killed, r.AuditRecords, r.ErrorReports, len(r.Messages)), "true 6 1 3 1 1")
	same(t, "a repeat", testkit.Decode[api.Job](s.Post("/erasures", request, "Idempotency-Key", address)).ID, job.ID)
	operator.Post(fmt.Sprint("/jobs/", job.ID, "/cancel"), "{}").Want(http.StatusForbidden)
	same(t, "a message's own trail", s.audit("id="+ids["body"].String(), "action"), []string{"", "erase"})
	s.Get(fmt.Sprint("/messages/", ids["bystander"], "/body")).Want(http.StatusOK, "bo@example.com")
	s.Get(fmt.Sprint("/messages/", ids["longer"], "/body")).Want(http.StatusOK, "n"+address)
	s.awaitJob(s.Post("/erasures", fmt.Sprintf(`{"ids":["%s"],"reason":"meant too"}`, ids["longer"])))

	has := func(text string) bool { return strings.Contains(strings.ToLower(text), "zenobia") }
	paths := []string{"/messages", "/groups", "/jobs", "/audit.csv", "/audit.csv?action=all", "/export.jsonl", "/stats", "/status", "/alerts", "/silences", "/queues", "/check-up"}
	for _, id := range ids {
		paths = append(paths, fmt.Sprint("/messages/", id))
		if body := s.Post(fmt.Sprint("/messages/", id, "/reveal"), "{}").Want(http.StatusOK).Body; has(body) {
			t.Errorf("a reveal gives %s", body)
		}
	}
	for _, path := range paths {
		if body := s.Get(path).Want(http.StatusOK).Body; has(body) {
			t.Errorf("%s gives %s", path, body)
		}
	}
	testkit.OK(t, s.tracker.Close())
	if testkit.OnPostgres() {
		return // The rest reads files.
	}
	testkit.OK(t, ledger.Verify(t.Context(), filepath.Join(s.data, ledger.FileName)))
	for _, path := range testkit.Must(filepath.Glob(filepath.Join(s.data, "*"))) {
		if data := testkit.Must(os.ReadFile(path)); has(string(data)) || filepath.Base(path) == ledger.FileName && !bytes.Contains(data, []byte("bo@example.com")) {
			t.Errorf("%s has the address, or this test cannot see stored ones", path)
		}
	}
}

func TestErasureLeavesOrdinaryWordsInTheAuditTrail(t *testing.T) {
	t.Parallel()
	s := newServer(t, func(s seeder) {
		s.add(message.Envelope{}, &message.Content{Body: []byte(`{"to":"` + address + `","kind":"refund","status":"failed"}`)}, message.Event{Kind: message.Consumed, Queue: "mail"})
		s.add(message.Envelope{}, &message.Content{Body: []byte(`{"name":"Billing"}`)}, message.Event{Kind: message.Consumed, Queue: "mail"})
		s.dead("order-1", "{}", "timeout")
		s.dead("order-2", "{}", "timeout")
	})
	unrelated := s.awaitJob(s.Post("/kills", `{"filter":{"queue":"billing","message_id":"order-1"},"reason":"the refund failed"}`))
	related := s.awaitJob(s.Post("/kills", `{"filter":{"message_id":"order-2"},"reason":"the refund of `+address+` failed, says Mr Billing"}`))
	s.awaitJob(s.Post("/erasures", `{"filter":{"q":["`+address+`","refund"],"where":"body.status=failed"},"reason":"asked"}`))
	s.awaitJob(s.Post("/erasures", `{"filter":{"q":"Billing","queue":"mail"},"reason":"asked"}`))
	now := func(job api.Job) api.Job { return testkit.Decode[api.Job](s.Get(fmt.Sprint("/jobs/", job.ID))) }
	same(t, "an unrelated record", now(unrelated).Reason+"|"+now(unrelated).Detail, unrelated.Reason+"|"+unrelated.Detail)
	same(t, "one that has the values", now(related).Reason, "the [erased] of [erased] [erased], says Mr [erased]")
}
