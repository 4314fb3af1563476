package main

import (
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
)

// fault is one way to break things. alert is what it must notify, with its place.
type fault struct {
	name, alert string
	// early ones come before the server starts, and slow ones wait out the lag of the management API or need a broker of their own.
	early, slow bool
	cause       func(*night) (mend func())
}

// faults come in the order in which two can be caused: nothing can be published once the broker is blocked or down.
func faults() []fault {
	return []fault{
		{name: "a refused capture", alert: "capture errors", early: true, cause: func(n *night) func() {
			rival := n.vhost.Channel()
			testkit.Must(rival.Consume("errors", "", false, false, false, false, nil))
			return func() { testkit.OK(n.t, rival.Close()) }
		}},
		{name: "a hung consumer", alert: "stuck hung", cause: func(n *night) func() {
			w := n.consume("hung", true)
			n.publish("hung", 3, true)
			return func() { w.set(&w.hangs, false) }
		}},
		{name: "another copy", alert: "stuck copied", cause: func(n *night) func() {
			w := n.consume("copied", true)
			n.publish("copied", 1, true)
			var found []string
			testkit.Eventually(n.t, "the held message", func() bool {
				found = regexp.MustCompile(`"as_of":("[^"]+").*"queue":"copied","kind":"unanswered".*?"id":("\w+")`).FindStringSubmatch(n.Get("/stuck").Body)
				return found != nil
			})
			n.Post("/stuck/copies", `{"queue":"copied","as_of":`+found[1]+`,"id":`+found[2]+"}").Want(http.StatusOK)
			return func() { w.set(&w.hangs, false) }
		}},
		{name: "no consumer and no confirms", alert: "stuck unconfirmed", cause: func(n *night) func() {
			n.vhost.DeclareQueue("unconfirmed", nil)
			n.publish("unconfirmed", 200, false)
			return func() { n.consume("unconfirmed", false) }
		}},
		{name: "no consumer and no tap", alert: "stuck untapped", cause: func(n *night) func() {
			n.vhost.DeclareQueue("untapped", nil)
			n.vhost.Publish("", "untapped", make([]amqp.Publishing, 200)...)
			return func() { n.consume("untapped", false) }
		}},
		{name: "a dead publish", alert: "dead-count ordres", cause: func(n *night) func() {
			n.Post("/publish", `{"messages":[{"exchange":"ordres","body":""}]}`).Want(http.StatusOK)
			return func() { n.Post("/kills", `{"filter":{"state":"dead"},"reason":"a typo"}`).Want(http.StatusOK) }
		}},
		{name: "a consumer that falls back", alert: "untracked moved", slow: true, cause: func(n *night) func() {
			w := n.consume("moved", false)
			n.work(w, 24)
			testkit.Eventually(n.t, "tracking", func() bool { return strings.Contains(n.Get("/queues?queue=moved").Body, `"tracked":1`) })
			w.set(&w.direct, true)
			return func() { w.set(&w.direct, false) }
		}},
		{name: "a publisher that falls back", alert: "untracked fed", slow: true, cause: func(n *night) func() {
			w := n.consume("fed", false)
			n.work(w, 24)
			testkit.Eventually(n.t, "tracking", func() bool { return strings.Contains(n.Get("/queues?queue=fed").Body, `"tracked":1`) })
			n.vhost.Publish("", "fed", make([]amqp.Publishing, 74)...)
			return func() { n.work(w, 1000) }
		}},
		{name: "a memory alarm", alert: "broker-blocked", slow: true, cause: func(n *night) func() {
			n.node.RaiseMemoryAlarm()
			return n.node.ClearMemoryAlarm
		}},
		{name: "a broker that is down", alert: "broker-unreachable", cause: func(n *night) func() {
			n.relay.Refuse(true)
			n.relay.Cut()
			return func() { n.relay.Refuse(false) }
		}},
	}
}

// pairsOf lists each fault with each later one.
func pairsOf(all []fault) (pairs [][]fault) {
	for i := range all {
		for _, second := range all[i+1:] {
			pairs = append(pairs, []fault{all[i], second})
		}
	}
	return pairs
}

func TestNoFalseAllClear(t *testing.T) {
	t.Parallel()
	pairs := pairsOf(slices.DeleteFunc(faults(), func(f fault) bool { return f.slow }))
	rand.New(rand.NewPCG(1, 14)).Shuffle(len(pairs), func(i, j int) { pairs[i], pairs[j] = pairs[j], pairs[i] })
	runNights(t, 3, append(pairs[:2], nil))
}

// runNights has its own limit on how many run at once, since they mostly wait.
func runNights(t *testing.T, atOnce int, nights [][]fault) {
	var running sync.WaitGroup
	slots := make(chan struct{}, atOnce)
	for i, broken := range nights {
		name := "healthy"
		if len(broken) > 0 {
			name = broken[0].name
		}
		if len(broken) > 1 {
			name += " with " + broken[1].name
		}
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, func(t *testing.T) {
				if len(broken) == 0 {
					healthyNight(t)
				} else {
					brokenNight(t, broken, i%2 == 0)
				}
			})
		})
	}
	running.Wait()
}

func healthyNight(t *testing.T) {
	n := newNight(t, false)
	n.start()
	n.work(n.healthy, 20)
	n.restarts(true, func(string) { n.work(n.healthy, 5) })
	n.awaitAllClear("at the end")
	if paged := n.notifications(); len(paged) > 0 {
		t.Errorf("somebody was paged: %+v", paged)
	}
}

func brokenNight(t *testing.T, broken []fault, killFirst bool) {
	n := newNight(t, slices.ContainsFunc(broken, func(f fault) bool { return f.alert == "broker-blocked" }))
	var mends []func()
	if broken[0].early {
		mends = append(mends, broken[0].cause(n))
	}
	n.start()
	n.work(n.healthy, 20)
	notified := func(some []fault) {
		for _, f := range some {
			testkit.Eventually(t, "the notification of "+f.alert, func() bool { return n.firing()[f.alert] })
		}
	}
	onStuck := false
	for i, f := range broken {
		if strings.HasPrefix(f.alert, "broker") {
			notified(broken[:i]) // It would hide the other.
		}
		if onStuck = onStuck || strings.HasPrefix(f.alert, "stuck") || f.alert == "broker-unreachable"; !f.early {
			mends = append(mends, f.cause(n))
		}
	}
	notified(broken)
	check := func(when string) {
		if saying, _ := n.allClears(onStuck); len(saying) > 0 {
			t.Fatalf("%s, %q said that all is well", when, saying)
		}
		for _, f := range broken {
			if !n.firing()[f.alert] {
				t.Fatalf("%s, %s was resolved: %+v", when, f.alert, n.notifications())
			}
		}
	}
	check("before a restart")
	n.restarts(killFirst, check)
	for _, mend := range slices.Backward(mends) {
		mend()
	}
	n.awaitAllClear("once it is mended")
}
