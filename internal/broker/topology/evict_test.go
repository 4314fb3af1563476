package topology_test

import (
	"fmt"
	"testing"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/wire"
)

func TestCrowdOfReplyQueuesDisplacesNoLastingOne(t *testing.T) {
	t.Parallel()
	var known topology.Map
	declare := func(name string, durable bool) {
		known.Declared("/", "client", &wire.Declaration{Method: wire.QueueDeclare, Name: name, Durable: durable, AutoDelete: !durable})
		known.Declared("/", "client", &wire.Declaration{Method: wire.QueueBind, Name: name, Source: "orders", Key: name})
	}
	declare("early", true)
	for i := range topology.MaxKnown * 3 / 2 {
		declare(fmt.Sprint("reply.", i), false)
		known.Subscribed(topology.Place{VHost: "/", Name: fmt.Sprint("reply.", i)}, 1)
	}
	declare("billing", true)
	declare("newest", false)
	for _, name := range []string{"early", "billing", "newest"} {
		place := topology.Place{VHost: "/", Name: name}
		_, declared := known.Queue(place)
		_, bound := known.Reaches("orders", name, place)
		if known.Subscribed(place, 1); !declared || !bound || known.Consumers(place) != 1 {
			t.Errorf("%s: declared %t, bound %t, with %d consumers", name, declared, bound, known.Consumers(place))
		}
	}
	if saved := known.Save(); max(len(saved.Queues), len(saved.Bindings), len(saved.Observed)) > topology.MaxKnown {
		t.Errorf("it knows %d queues, %d bindings and %d consumed queues", len(saved.Queues), len(saved.Bindings), len(saved.Observed))
	}
}
