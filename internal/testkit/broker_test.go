package testkit_test

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestVHostsKeepMessagesApart(t *testing.T) {
	first, second := testkit.NewVHost(t), testkit.NewVHost(t)
	for _, v := range []*testkit.VHost{first, second} {
		v.DeclareExchange("orders", "topic")
		v.DeclareQueue("billing", nil)
		v.Bind("billing", "orders", "order.#")
	}
	first.Publish("orders", "order.created", amqp.Publishing{MessageId: "a"}, amqp.Publishing{MessageId: "b"})

	if got := first.Collect("billing", 1); got[0].MessageId != "a" {
		t.Errorf("collected %q, want a", got[0].MessageId)
	}
	if here, there := first.Depth("billing"), second.Depth("billing"); here != 1 || there != 0 {
		t.Errorf("depths are %d and %d, want 1 and 0", here, there)
	}
	if rest := first.Collect("billing", 1); rest[0].Redelivered {
		t.Error("collecting one message touched the next")
	}
}

func TestVersionAgreesWithTheManagementAPI(t *testing.T) {
	v := testkit.NewVHost(t)
	var overview struct {
		Version string `json:"rabbitmq_version"`
	}
	v.Management(http.MethodGet, "overview", nil, &overview)
	if got := v.Version(); got != overview.Version {
		t.Errorf("version is %q, want %q", got, overview.Version)
	}
	t.Log("RabbitMQ", overview.Version)
}

func TestPolicyApplies(t *testing.T) {
	v := testkit.NewVHost(t)
	v.SetPolicy("expire", "^work$", map[string]any{"message-ttl": 0, "dead-letter-exchange": "", "dead-letter-routing-key": "dead"})
	v.DeclareQueue("work", nil)
	v.DeclareQueue("dead", nil)
	v.Publish("", "work", amqp.Publishing{})
	if got := v.Collect("dead", 1)[0].Headers["x-first-death-reason"]; got != "expired" {
		t.Errorf("died because %v, want expired", got)
	}
}

func TestUserHasOnlyItsPermissions(t *testing.T) {
	_, url := testkit.NewVHost(t).AddUser(testkit.Permissions{Configure: "^mine$"})
	connection, err := amqp.Dial(url)
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	channel, err := connection.Channel()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := channel.QueueDeclare("mine", true, false, false, false, nil); err != nil {
		t.Fatal(err)
	}
	if _, err := channel.QueueDeclare("other", true, false, false, false, nil); err == nil || !strings.Contains(err.Error(), "ACCESS_REFUSED") {
		t.Errorf("got %v, want ACCESS_REFUSED", err)
	}
}
