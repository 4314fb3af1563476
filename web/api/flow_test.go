package api_test

import (
	"fmt"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web/api"
)

func TestAKeyIsFoundWhicheverWayItsMessageCameIn(t *testing.T) {
	t.Parallel()
	s := newServer(t, func(s seeder) { s.dead("from-before", `{"orderId":1234}`, "no") })
	s.Publish("orders", "order.created", amqp.Publishing{MessageId: "captured", Body: []byte(`{"orderId":"1234"}`)})
	s.reject(1)
	s.Post("/captures/start", `{"queue":"billing.dlq"}`).Want(http.StatusOK)
	s.awaitCount("state=dead&key=order:1234", 2)
	for i, body := range []string{`{"orderId":1234}`, `{"orderId":12345}`} {
		s.Post("/publish", fmt.Sprintf(`{"messages":[{"exchange":"orders","routing_key":"order.paid","message_id":"published-%d","body":%q}]}`, i, body))
	}
	var ids []string
	for _, m := range testkit.Decode[api.Messages](s.Get("/flow?key=order:1234").Want(http.StatusOK, `"cut":false`)).Messages {
		ids = append(ids, m.MessageID)
	}
	same(t, "the flow", ids, []string{"from-before", "captured", "published-0"})

	s.Post("/replays", `{"filter":{"message_id":"captured"},"edit":{"properties":{},"body":"{\"orderId\":77}"}}`).Want(http.StatusOK)
	same(t, "the edited message", s.awaitCount("key=order:77", 1)[0].MessageID, "captured")
}
