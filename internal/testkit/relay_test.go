package testkit_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
)

func TestRelayWithholdsCutsAndRefuses(t *testing.T) {
	v := testkit.NewVHost(t)
	v.DeclareQueue("work", nil)
	relay := testkit.NewRelay(t, v.Addr)
	url := v.URLVia(relay.Addr())
	connection, err := amqp.Dial(url)
	if err != nil {
		t.Fatal(err)
	}
	channel, err := connection.Channel()
	if err != nil {
		t.Fatal(err)
	}
	if err := channel.Confirm(false); err != nil {
		t.Fatal(err)
	}
	publishUnanswered := func() *amqp.DeferredConfirmation {
		relay.Withhold(true)
		confirm, err := channel.PublishWithDeferredConfirm("", "work", false, false, amqp.Publishing{})
		if err != nil {
			t.Fatal(err)
		}
		v.Collect("work", 1)
		return confirm
	}

	late := publishUnanswered()
	relay.Withhold(false)
	testkit.Eventually(t, "the withheld confirm", late.Acked)

	lost := publishUnanswered()
	relay.Refuse(true)
	if got := relay.Connections(); got != 1 {
		t.Errorf("%d connections are open, want 1", got)
	}
	relay.Cut()
	relay.Withhold(false)
	testkit.Eventually(t, "the client to see the cut", connection.IsClosed)
	if lost.Wait() {
		t.Error("a withheld confirm got through a cut")
	}
	if _, err := amqp.Dial(url); err == nil {
		t.Fatal("a refusing relay took a connection")
	}

	relay.Refuse(false)
	again, err := amqp.Dial(url)
	if err != nil {
		t.Fatal(err)
	}
	defer again.Close()
}
