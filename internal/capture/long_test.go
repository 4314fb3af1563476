//go:build long

package capture_test

import (
	"bytes"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/rabbitnode"
	"github.com/tracker/tracker/internal/testkit"
)

func TestKillingTheBrokerLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	node := testkit.PrivateNode(t, rabbitnode.Options{})
	r := rigIn(t, node.VHost())
	r.undescribed, r.interval = true, 0 // How long marks are kept is part of what is tested.
	messages := numbered(4000)
	for i := range messages {
		messages[i].DeliveryMode = amqp.Persistent
	}
	r.DeclareQueue("dlq", nil)
	node.SaveDeclarations()
	r.Publish("", "dlq", messages...)
	r.start("dlq")
	r.taken("dlq", 500)
	node.Restart()
	r.accountFor(len(messages))
}

func TestBodiesBeyondTheMemoryBoundFlowThrough(t *testing.T) {
	r := newRig(t)
	r.DeclareQueue("dlq", nil)
	// The round of 16 is then 96 MB.
	body := bytes.Repeat([]byte("0123456789abcdef"), 6<<16)
	r.Publish("", "dlq", numbered(15)...)
	for range 17 {
		r.Publish("", "dlq", amqp.Publishing{Body: body})
	}
	r.start("dlq")
	if last := r.taken("dlq", 32)[31]; !bytes.Equal(r.content(last.Summary.Lead()).Body, body) {
		t.Error("a body of 6 MB changed")
	}
}
