package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

func TestDamagedMessageIsNamedAndNeverSentAndTheRestWork(t *testing.T) {
	t.Parallel()
	v, data := testkit.NewVHost(t), t.TempDir()
	v.DeclareQueue("billing", nil)
	l := testkit.Must(ledger.Open(t.Context(), data, ledger.Options{}))
	var ids []message.ID
	var amounts []string
	for n := range 5 {
		at := l.Now()
		ids, amounts = append(ids, l.NewID(at)), append(amounts, rand.Text())
		testkit.OK(t, l.Commit(t.Context(), ledger.Entry{
			ID: ids[n], Envelope: &message.Envelope{At: at, VHost: v.Name, Copy: message.Copy{RoutingKey: "billing"}, MessageID: fmt.Sprint("order-", n)},
			Content: &message.Content{Properties: []byte{0, 0}, Body: []byte(amounts[n])},
			Event:   message.Event{Kind: message.DeadLettered, At: at, Queue: "billing", Source: "dlq", Reason: "refused: password=Tr0ub4dor"},
		}))
	}
	testkit.OK(t, l.Close())
	token, local := newToken(t, data), shell{t: t}
	local.run("verify", "--data", data).want(0, "found no damage")

	path := filepath.Join(data, ledger.FileName)
	file := bytes.ReplaceAll(testkit.Must(os.ReadFile(path)), []byte(amounts[2][8:20]), []byte("1"+amounts[2][9:20]))
	testkit.OK(t, os.WriteFile(path, file, 0o600))
	local.run("verify", "--data", data).want(1, ids[2].String(), `"order-2"`)
	local.run("doctor", "--data", data, "--amqp", v.URL).want(1, "the ledger is damaged")
	local.run("backup", filepath.Join(t.TempDir(), "copy.db"), "--data", data).want(1, "does not count")

	s := serve(t, data, token, "--amqp", v.URL)
	testkit.Eventually(t, "the damage is set aside", func() bool { return strings.Contains(s.Get("/status").Body, `"damaged_messages":1`) })
	s.Get("/status").Want(http.StatusOK, "order-2")
	site := testkit.Caller{T: t, Base: s.url, Token: token}
	site.Get("/metrics").Want(http.StatusOK, "tracker_ledger_damaged_messages 1", "tracker_ledger_over_size 0")
	site.Get("/").Want(http.StatusOK, "Lists and counts may be short")
	site.Get("/messages/"+ids[2].String()).Want(http.StatusOK, "The stored content is damaged")
	s.Get("/messages/"+ids[2].String()+"/body").Want(http.StatusNotFound, "damaged")
	s.Get("/export.jsonl").Want(http.StatusOK, amounts[4], "order-2")
	if csv := s.Get("/audit.csv").Want(http.StatusOK, "order-2", "[masked]"); strings.Contains(csv.Body, "Tr0ub4dor") {
		t.Error("the CSV shows the secret")
	}
	s.Post("/messages/"+ids[0].String()+"/reveal", "").Want(http.StatusOK, "Tr0ub4dor")

	s.run("replay", "--queue", "billing", "--yes").want(0, "its stored content is damaged", "this may be incomplete")
	var sent []string
	for _, d := range v.Collect("billing", 4) {
		sent = append(sent, string(d.Body))
	}
	if want := slices.Delete(amounts, 2, 3); strings.Join(sent, " ") != strings.Join(want, " ") {
		t.Errorf("it sent %q, want %q", sent, want)
	}
	s.run("verify").want(1, "set aside", "--accept")
	s.run("verify", "--accept").want(0)
	s.Get("/status").Want(http.StatusOK, `"ledger_damage":""`)
}

func TestErrorReportWaitsForItsMessageAcrossACrash(t *testing.T) {
	t.Parallel()
	v, data := testkit.NewVHost(t), t.TempDir()
	v.DeclareQueue("billing.dlq", nil)
	token := newToken(t, data)
	s := serve(t, data, token, "--amqp", v.URL)
	s.Post("/errors", `{"message_id":"a","error":"card declined"}`).Want(http.StatusAccepted)
	s.Kill()
	v.Publish("", "billing.dlq", amqp.Publishing{MessageId: "a"})
	s = serve(t, data, token, "--amqp", v.URL, "--capture", "billing.dlq")
	testkit.Eventually(t, "the error is on its message", func() bool { return strings.Contains(s.Get("/messages").Body, "card declined") })
}
