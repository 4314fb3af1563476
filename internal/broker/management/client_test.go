package management_test

import (
	"errors"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// client logs in with the user of an AMQP URL, at an address as people paste it.
func client(t *testing.T, v *testkit.VHost, amqpURL string) *management.Client {
	t.Helper()
	root, err := url.Parse(v.ManagementURL)
	if err != nil {
		t.Fatal(err)
	}
	c, err := management.New(" http://"+root.Host+"/api/#/queues\n", management.Options{AMQP: amqpURL})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestDiscardsOnlyWhenCertain(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	_, humble := v.AddUser(testkit.Permissions{Read: ".*"}, "management")
	admin, reader := client(t, v, v.URL), client(t, v, humble)
	v.SetPolicy("dead", "^policy", map[string]any{"dead-letter-exchange": "dlx"})
	v.SetPolicy("short", "^bounded", map[string]any{"max-length": 5})
	quorum := amqp.Table{"x-queue-type": "quorum"}
	for _, c := range []struct {
		queue     string
		arguments amqp.Table
		discards  bool
	}{
		{"plain a/b?c#d%é+", nil, true},
		{"plain-quorum", quorum, true},
		{"bounded", nil, true},
		{"argument", amqp.Table{"x-dead-letter-exchange": ""}, false},
		{"policy é(", nil, false},
		{"policy-quorum", quorum, false},
		{"stream", amqp.Table{"x-queue-type": "stream"}, false},
	} {
		v.DeclareQueue(c.queue, c.arguments)
		if got, err := admin.Discards(t.Context(), v.Name, c.queue); got != c.discards || err != nil {
			t.Errorf("%s: Discards = %v, %v; want %v", c.queue, got, err, c.discards)
		}
		if got, err := reader.Discards(t.Context(), v.Name, c.queue); got && !c.discards || err != nil {
			t.Errorf("%s: without the right to read policies, Discards = %v, %v", c.queue, got, err)
		}
	}
	if got, err := admin.Discards(t.Context(), v.Name, "absent"); got || !errors.Is(err, management.ErrNotFound) {
		t.Errorf("an absent queue gave %v, %v", got, err)
	}
}

func TestErrorsNameTheCauseAndNoPassword(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	_, err := client(t, v, "amqp://nobody:secret@"+v.Addr).Queues(t.Context())
	if !errors.Is(err, management.ErrDenied) || strings.Contains(err.Error(), "secret") {
		t.Errorf("a wrong login gave %v", err)
	}
	for _, bad := range []string{"", "broker:15672", "amqp://u:secret@broker", "http://u:secret%zz@broker", "http://u:123/secret@broker", "http://u:1#secret@broker"} {
		if _, err := management.New(bad, management.Options{}); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("New(%q) gave %v", bad, err)
		}
	}
}
