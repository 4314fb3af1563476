package topology_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

func TestNodesEndWithWhatOneWouldHaveSeen(t *testing.T) {
	for seed := range uint64(200) {
		random, now := rand.New(rand.NewPCG(seed, 0)), message.Instant(1)
		var alone topology.Map
		var nodes [3]topology.Map
		hear := func(i int, from ...int) {
			var changes []topology.Change
			for _, j := range from {
				changes = append(changes, nodes[j].News().Changes...)
			}
			nodes[i].Hear(changes, nil)
		}
		for i := range nodes {
			nodes[i].Share(func() message.Instant { now++; return now })
		}
		methods := []wire.Method{wire.QueueDeclare, wire.QueueDelete, wire.QueueBind, wire.QueueBind, wire.QueueUnbind, wire.ExchangeDeclare, wire.ExchangeDelete}
		for range 30 {
			d := &wire.Declaration{Method: methods[random.IntN(len(methods))], Name: fmt.Sprint(random.IntN(2)), Source: fmt.Sprint(random.IntN(2)), Durable: random.IntN(2) == 0}
			i := random.IntN(len(nodes))
			alone.Declared("/", "client", d)
			if nodes[i].Declared("/", "client", d); random.IntN(3) == 0 {
				hear(i, (i+1)%3, (i+2)%3)
			}
		}
		for i := range nodes {
			hear(i, (i+1)%3, (i+2)%3)
			if diff := cmp.Diff(alone.Save(), nodes[i].Save(), cmpopts.IgnoreFields(topology.SavedBinding{}, "Since")); diff != "" {
				t.Fatalf("with the seed %d, node %d differs:\n%s", seed, i, diff)
			}
		}
	}
}

func TestConsumersAreCountedOverNodes(t *testing.T) {
	var a, b topology.Map
	queue := topology.Place{VHost: "/", Name: "billing"}
	for name, node := range map[string]*topology.Map{"a": &a, "b": &b} {
		node.Share(func() message.Instant { return 1 })
		node.SubscribedAs(queue, topology.Subscriber{Client: name}, 1)
	}
	a.Hear(nil, b.News().Subscriptions)
	if b.Hear(nil, a.News().Subscriptions); b.Consumers(queue) != 2 || len(b.Subscribers(queue)) != 2 {
		t.Errorf("two consumers are counted as %d, and named as %v", b.Consumers(queue), b.Subscribers(queue))
	}
	if b.Hear(nil, nil); b.Consumers(queue) != 1 {
		t.Errorf("after the other node has gone, there are %d", b.Consumers(queue))
	}
}
