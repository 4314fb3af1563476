//go:build linux

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/rabbitnode"
	"github.com/tracker/tracker/internal/testkit"
)

const (
	exchange = "orders"
	// tappedQueue is consumed through the wire tap, and plainQueue straight from the broker.
	tappedQueue, plainQueue, deadQueue = "tapped", "plain", "dead"
	// goQueue is the Go consumer's. It has no dead-letter exchange, so that consumer's ledger has the only copy of a failure.
	goQueue = "go"
	// deadLetterRetry is how soon the broker tries a dead letter again. Its default is three minutes.
	deadLetterRetry = 2 * time.Second
)

type broker struct {
	*rabbitnode.Cluster
	// relays are what Tracker connects to.
	relays  []*testkit.Relay
	version string
}

func startBroker(t *testing.T, size int) *broker {
	cluster, err := rabbitnode.StartCluster(t.Context(), size, rabbitnode.Options{
		Erlang: fmt.Sprintf("-rabbit dead_letter_worker_publisher_confirm_timeout %d", deadLetterRetry.Milliseconds()),
		// A small log is recovered quickly.
		Config: []string{"raft.wal_max_size_bytes = 16000000"},
	})
	testkit.OK(t, err)
	t.Cleanup(func() { testkit.OK(t, cluster.Stop()) })
	b := &broker{Cluster: cluster}
	b.addRelays(t)
	// The broker must lose nothing by itself: no delivery limit is reached, and dead letters are confirmed.
	testkit.OK(t, session(t.Context(), b.anyNode(), func(conn *amqp.Connection, ch *amqp.Channel) error {
		b.version = fmt.Sprint(conn.Properties["version"])
		arguments := amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1 << 30, "x-overflow": "reject-publish"}
		_, err := ch.QueueDeclare(deadQueue, true, false, false, false, arguments)
		testkit.OK(t, err)
		testkit.OK(t, ch.ExchangeDeclare(exchange, amqp.ExchangeDirect, true, false, false, false, nil))
		_, err = ch.QueueDeclare(goQueue, true, false, false, false, arguments)
		testkit.OK(t, err, ch.QueueBind(goQueue, keyOf(goQueue), exchange, false, nil))
		arguments["x-dead-letter-exchange"], arguments["x-dead-letter-routing-key"], arguments["x-dead-letter-strategy"] = "", deadQueue, "at-least-once"
		for _, queue := range []string{tappedQueue, plainQueue} {
			_, err := ch.QueueDeclare(queue, true, false, false, false, arguments)
			testkit.OK(t, err)
			testkit.OK(t, ch.QueueBind(queue, keyOf(queue), exchange, false, nil))
		}
		return nil
	}))
	return b
}

// addRelays returns a new way to each node.
func (b *broker) addRelays(t *testing.T) (added []*testkit.Relay) {
	for _, node := range b.Nodes {
		added = append(added, testkit.NewRelay(t, node.Addr()))
	}
	b.relays = append(b.relays, added...)
	return added
}

func keyOf(queue string) string { return "order." + queue }

func urlOf(address string) string { return "amqp://guest:guest@" + address + "/" }

func (b *broker) anyNode() string { return b.Nodes[rand.IntN(len(b.Nodes))].Addr() }

func (b *broker) drained(ctx context.Context) bool {
	waiting := 0
	err := session(ctx, b.anyNode(), func(_ *amqp.Connection, ch *amqp.Channel) error {
		for _, name := range []string{tappedQueue, plainQueue, goQueue, deadQueue} {
			queue, err := ch.QueueDeclarePassive(name, true, false, false, false, nil)
			if waiting += queue.Messages; err != nil {
				return err
			}
		}
		return nil
	})
	return err == nil && waiting == 0
}

// stranded counts the rejected messages that their own queues still hold, while the dead-letter queue stands empty.
// After a crash RabbitMQ may fail to start forwarding them, and no client can reach them until it restarts.
func (b *broker) stranded(t *testing.T) (held int) {
	listing, err := b.Nodes[0].Ctl(t.Context(), "--silent", "list_queues", "name", "messages", "messages_ready", "messages_unacknowledged")
	testkit.OK(t, err)
	t.Logf("the queues' messages, ready and unacknowledged:\n%s", listing)
	for line := range strings.Lines(listing) {
		var name string
		var all, ready, unacknowledged int
		if _, err := fmt.Sscan(line, &name, &all, &ready, &unacknowledged); err != nil || name == deadQueue && all > 0 {
			return 0
		}
		held += all - ready - unacknowledged
	}
	return held
}

// session runs use on a new connection. It closes the socket itself, because a blocked broker never answers a close.
func session(ctx context.Context, address string, use func(*amqp.Connection, *amqp.Channel) error) error {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	opening := time.AfterFunc(15*time.Second, func() { _ = socket.Close() })
	defer opening.Stop()
	conn, err := amqp.DialConfig(urlOf(address), amqp.Config{Dial: func(string, string) (net.Conn, error) { return socket, nil }})
	if err != nil {
		return err
	}
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	opening.Stop()
	return use(conn, ch)
}
