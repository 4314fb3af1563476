package checkup

import (
	"testing"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

func TestAFindingIsFixedByItsOwnClientsLaterTraffic(t *testing.T) {
	c, at := New(), message.InstantOf(time.Now())
	shop := Use{VHost: "/", Name: "amq.topic", Client: "shop"}
	publish := func(use Use, n int, unconfirmed bool) {
		for range n {
			c.Published(&Publish{Use: use, At: at, Unconfirmed: unconfirmed})
		}
	}
	want := func(why string, grade Grade, fixed int) {
		t.Helper()
		if route := c.Report(at.Time()).Routes[0]; route.Grade != grade || len(route.Fixed) != fixed {
			t.Errorf("%s: got %+v", why, route)
		}
	}
	publish(shop, 500, true)
	publish(Use{VHost: "/", Name: "amq.topic", Client: "other"}, 500, false)
	want("another client's traffic", GradeLoses, 0)
	publish(shop, cleanHabit, false)
	want("its own", GradeSound, 1)
	publish(shop, 1, true)
	publish(shop, 2*cleanHabit, false)
	want("no more than between two earlier findings", GradeLoses, 0)
	publish(shop, cleanHabit, false)
	want("much more", GradeSound, 1)
	c.Found(Unroutable, shop, message.ID{}, at)
	publish(shop, cleanIncident-1, false)
	want("a few messages after an incident", GradeLoses, 1)
	publish(shop, 1, false)
	want("many", GradeSound, 2)
}

func TestAnExclusiveQueueIsNotGradedOnceItHasGone(t *testing.T) {
	c, replies := New(), topology.Place{VHost: "/", Name: "replies"}
	c.Topology.Declared("/", "shop", &wire.Declaration{Method: wire.QueueDeclare, Name: "replies", Exclusive: true})
	c.Delivered(&Delivery{Use: Use{VHost: "/", Name: "replies", Client: "shop"}, At: message.InstantOf(time.Now()), AutoAck: true})
	if c.Topology.Forget(replies); len(c.Report(time.Now()).Routes) > 0 {
		t.Errorf("%+v", c.Report(time.Now()).Routes)
	}
}

func TestNoClientIsBlamedForADeclarationMadeElsewhere(t *testing.T) {
	c := New()
	c.Topology.Restore(topology.Saved{Exchanges: []topology.Exchange{{Place: topology.Place{VHost: "/", Name: "orders"}}}})
	c.Published(&Publish{Use: Use{VHost: "/", Name: "orders", Client: "shop"}, At: message.InstantOf(time.Now())})
	if f := c.Report(time.Now()).Routes[0].Findings[0]; f.Check != NonDurable || f.Client != "" {
		t.Errorf("%+v", f)
	}
}
