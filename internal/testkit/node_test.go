package testkit_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/rabbitnode"
	"github.com/tracker/tracker/internal/testkit"
)

// One node serves every step, because each boot takes seconds.
func TestPrivateNodeCrashesRecoversAndBlocks(t *testing.T) {
	files, trust := testkit.NewCertificate(t)
	node := testkit.PrivateNode(t, rabbitnode.Options{TLS: files, Config: []string{"channel_max = 77"}})
	v := node.VHost()
	v.DeclareQueue("kept", nil)
	node.SaveDeclarations()
	v.Publish("", "kept", amqp.Publishing{MessageId: "before", DeliveryMode: amqp.Persistent})

	node.Kill()
	if _, err := amqp.Dial(v.URL); err == nil {
		t.Fatal("a killed broker took a connection")
	}
	node.Restart()
	if got := v.Collect("kept", 1)[0].MessageId; got != "before" {
		t.Errorf("after the crash the queue holds %q", got)
	}

	connection, err := amqp.DialTLS(node.TLSURL(), trust)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = connection.CloseDeadline(time.Now().Add(time.Second)) }()
	if got := connection.Config.ChannelMax; got != 77 {
		t.Errorf("channel_max is %d, want the configured 77", got)
	}

	notices := connection.NotifyBlocked(make(chan amqp.Blocking, 2))
	channel, err := connection.Channel()
	if err != nil {
		t.Fatal(err)
	}
	node.RaiseMemoryAlarm()
	testkit.Eventually(t, "the publisher to be blocked", func() bool {
		if err := channel.PublishWithContext(t.Context(), "", "kept", false, false, amqp.Publishing{}); err != nil {
			t.Fatal(err)
		}
		return len(notices) > 0 && (<-notices).Active
	})
	node.ClearMemoryAlarm()
	testkit.Eventually(t, "the publisher to be unblocked", func() bool { return len(notices) > 0 && !(<-notices).Active })
}
