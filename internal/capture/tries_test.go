package capture_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestLettersOfLaterTriesAreOneDeath(t *testing.T) {
	try := func(id, body string, count int) amqp.Publishing {
		death := amqp.Table{"queue": "work", "reason": "rejected", "exchange": "", "routing-keys": []any{"work"}, "count": int64(1)}
		return amqp.Publishing{MessageId: id, Body: []byte(body), Headers: amqp.Table{"x-death": []any{death}, "x-retry-count": count}}
	}
	r := newRig(t)
	r.DeclareQueue("errors", nil)
	r.Publish("", "errors", try("a", "one", 0), try("a", "one", 1), try("b", "twice", 0), try("b", "twice", 0), try("", "no id", 0))
	r.start("errors")
	r.taken("errors", 5)
	r.Publish("", "errors", try("a", "one", 2), try("a", "another body", 1), try("c", "one", 1), try("", "no id", 1))
	r.taken("errors", 9)
	r.expectInAnyOrder("work dead one", "work dead twice", "work dead twice", "work dead no id", "work dead another body", "work dead one", "work dead no id")
}
