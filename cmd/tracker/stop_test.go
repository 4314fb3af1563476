package main

import (
	"net/http"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
)

func TestAStopWaitsForAConsumerUnlessSignalledAgain(t *testing.T) {
	t.Parallel()
	for _, again := range []bool{false, true} {
		v, data := testkit.NewVHost(t), t.TempDir()
		v.DeclareQueue("billing", nil)
		v.DeclareQueue("mail", nil)
		v.Publish("", "billing", amqp.Publishing{})
		s := serve(t, data, newToken(t, data), "--amqp", v.URL, "--tap", "127.0.0.1:0", "--tap-stop-limit", "10m")
		conn := testkit.Must(amqp.Dial(v.URLVia(s.WaitForLine(`The wire tap is listening on (\S+)`)[1])))
		closed := conn.NotifyClose(make(chan *amqp.Error, 1))
		held := testkit.Receive(t, testkit.Must(testkit.Must(conn.Channel()).Consume("billing", "", false, false, false, false, nil)))

		s.Signal(syscall.SIGTERM)
		probes := testkit.Caller{T: t, Base: s.url}
		testkit.Eventually(t, "/readyz to fail", func() bool { return probes.Get("/readyz").Status == http.StatusServiceUnavailable })
		probes.Get("/healthz").Want(http.StatusOK)
		s.Post("/publish", `{"messages":[{"routing_key":"mail","body":"1"}]}`).Want(http.StatusOK)
		if again {
			testkit.Eventually(t, "a second signal to end it", func() bool { s.Signal(syscall.SIGTERM); return conn.IsClosed() })
			v.Collect("billing", 1)
			continue
		}
		testkit.OK(t, held.Ack(false))
		if why := testkit.Receive(t, closed); why.Code != amqp.ConnectionForced {
			t.Errorf("the client was closed with %v", why)
		}
		if status, left, mailed := s.Wait(), v.Depth("billing"), v.Depth("mail"); status != 0 || left != 0 || mailed != 1 {
			t.Errorf("the status is %d, with %d left in billing and %d mailed", status, left, mailed)
		}
	}
}
