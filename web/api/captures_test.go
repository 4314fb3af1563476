package api_test

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

func TestCaptureAndHandBack(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	s.Publish("orders", "order.created", amqp.Publishing{MessageId: "a", Body: []byte("1")}, amqp.Publishing{MessageId: "b", Body: []byte("2")})
	s.reject(2)
	testkit.Eventually(t, "the candidate", func() bool {
		return strings.Contains(s.Get("/captures/candidates").Want(http.StatusOK).Body, `{"vhost":"`+s.Name+`","queue":"billing.dlq"`)
	})

	s.Post("/captures/start", `{}`).Want(http.StatusBadRequest, "name the queue")
	s.Post("/captures/start", `{"queue":"billing.dlq","first":0}`).Want(http.StatusBadRequest, "at least 1")
	s.Post("/captures/start", `{"queue":"biling.dlq"}`).Want(http.StatusConflict, "biling.dlq")
	s.Post("/captures/stop", `{"queue":"biling.dlq"}`).Want(http.StatusNotFound, "is not captured")
	s.Post("/captures/start", `{"queue":"billing.dlq"}`).Want(http.StatusOK, `"queue":"billing.dlq"`)
	s.awaitCount("state=dead&queue=billing", 2)
	s.Post("/captures/stop", `{"queue":"billing.dlq"}`).Want(http.StatusOK, `"state":"stopped"`)
	s.Post("/captures/start", `{"queue":"billing.dlq"}`).Want(http.StatusOK)

	testkit.Eventually(t, "the capture", func() bool { return strings.Contains(s.Get("/captures").Body, `"state":"capturing"`) })
	s.Post("/captures/hand-back", `{"queue":"billing.dlq","dry_run":true}`).Want(http.StatusOK, `"total":2`, `"consumers":0`)
	other := s.Channel()
	testkit.Must(other.Consume("billing.dlq", "other", false, false, false, false, nil))
	s.Post("/captures/hand-back", `{"queue":"billing.dlq","dry_run":true}`).Want(http.StatusOK, `"consumers":1`)
	same(t, "closing the other consumer", other.Close(), nil)
	if strings.Contains(s.Get("/captures").Body, "stopped") {
		t.Error("a dry run stopped the capture")
	}
	job := s.awaitJob(s.Post("/captures/hand-back", `{"queue":"billing.dlq"}`))
	same(t, "confirmed", job.Outcomes[message.OutcomeConfirmed], 2)
	s.Get("/captures").Want(http.StatusOK, `"state":"stopped"`)
	back := s.Collect("billing.dlq", 2)
	same(t, "handed back", []any{back[0].MessageId, back[1].MessageId, back[0].Headers["x-first-death-queue"]}, []any{"a", "b", "billing"})
}

func TestErrorReportedBeforeItsMessageIsCaptured(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	s.Post("/captures/start", `{"queue":"billing.dlq"}`).Want(http.StatusOK)
	s.Publish("orders", "order.created", amqp.Publishing{MessageId: "a"})
	s.Post("/errors", `{"message_id":"a","error":"card declined"}`).Want(http.StatusAccepted, `"attached":false`)
	s.reject(1)
	s.awaitCount("state=dead&cause=card+declined", 1)
}

func TestErrorGoesToTheOneLegThatItCanMean(t *testing.T) {
	t.Parallel()
	var second message.ID
	s := newServer(t, func(s seeder) {
		s.dead("single", "", "rejected")
		s.dead("same-id", "1", "rejected")
		second = s.dead("same-id", "2", "rejected")
	})
	s.Post("/errors", `{"error":"x"}`).Want(http.StatusBadRequest, `"message_id"`)
	s.Post("/errors", `{"message_id":"single"}`).Want(http.StatusBadRequest, `"error"`)
	s.Post("/errors", `{"message_id":"same-id","error":"x"}`).Want(http.StatusConflict, "2 messages or queues")
	s.Post("/errors", `{"message_id":"single","queue":"biling","error":"x"}`).Want(http.StatusAccepted)
	s.Post("/errors", `{"message_id":"single","error":"no such customer"}`).Want(http.StatusOK, `"attached":true`)
	s.Post("/errors", `{"id":"`+second.String()+`","error":"card declined"}`).Want(http.StatusOK, second.String())

	var got []string
	for _, m := range s.list("state=dead") {
		got = append(got, m.Queue+": "+m.Reason)
	}
	same(t, "the reasons", got, []string{"billing: card declined", "billing: rejected", "billing: no such customer"})
}
