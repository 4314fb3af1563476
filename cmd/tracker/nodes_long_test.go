//go:build long

package main

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
)

func TestADrainSurvivesItsLeaders(t *testing.T) {
	const letters = 30_000
	c := newCluster(t)
	testkit.Must(c.vhost.Channel().QueueDelete("errors", false, false, false))
	c.vhost.DeclareQueue("errors", amqp.Table{"x-queue-type": "quorum"})
	c.fail(0, letters)
	nodes := map[string]*clusterNode{}
	c.flags[3] = "absent"
	for _, name := range []string{"a", "b", "c"} {
		nodes[name] = c.start(name)
	}
	nodes["c"].Post("/captures/start", `{"queue":"errors"}`).Want(200)
	leader := func(asked *clusterNode, not ...*clusterNode) (found *clusterNode) {
		testkit.Eventually(t, "a leader", func() bool {
			for _, n := range testkit.Decode[struct {
				Nodes []struct {
					Name   string
					Leader bool
				}
			}](asked.Get("/status")).Nodes {
				if n.Leader {
					found = nodes[n.Name]
				}
			}
			return found != nil && (len(not) == 0 || found != not[0])
		})
		return found
	}
	drainTo := func(left int) {
		testkit.Eventually(t, "the drain", func() bool { return c.vhost.Depth("errors") <= left })
	}
	drainTo(letters * 3 / 4)
	frozen := leader(nodes["c"])
	frozen.Signal(syscall.SIGSTOP)
	began, left := time.Now(), c.vhost.Depth("errors")
	second := leader(nodes["c"], frozen)
	t.Logf("with %d left, the next node led after %s", left, time.Since(began))
	drainTo(left / 2)
	second.Kill()
	last := nodes["b"]
	if last == second {
		last = nodes["c"]
	}
	began, left = time.Now(), c.vhost.Depth("errors")
	leader(last, second)
	t.Logf("with %d left, the last node led after %s", left, time.Since(began))
	drainTo(0)
	frozen.Signal(syscall.SIGCONT)
	for _, n := range []*clusterNode{last, frozen} {
		n.await("/captures", fmt.Sprint(`"taken":`, letters, ","))
		n.await("/stats", fmt.Sprint(`"dead":`, letters, ","))
	}
}
