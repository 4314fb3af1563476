//go:build linux

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tracker/tracker/internal/testkit"
)

// mainNodeFaults are those of the short run.
func (w *world) mainNodeFaults() []fault {
	return []fault{
		{"`kill -9` of the leader", 3, func(*rand.Rand) {
			s := w.awaitWhole()
			w.cluster.timeTakeover(s, killed, s.process.Kill)
			s.start()
		}},
		w.leaderFrozen(),
		{"PostgreSQL crashed", 2, func(random *rand.Rand) {
			w.crashDatabase(func() { time.Sleep(between(random, 0, 2*w.calm/3)) })
		}},
		{"PostgreSQL crashed, and its synchronous standby promoted", 1, w.failOver},
		{"The nodes restarted in turn", 1, w.roll},
	}
}

func (w *world) leaderFrozen() fault {
	return fault{"SIGSTOP of the leader, in the middle of a commit", 3, w.freezeLeader}
}

func (w *world) otherNodeFaults() []fault {
	cut := func(silently bool) func(*rand.Rand) {
		return func(random *rand.Rand) {
			mend := w.cutOff(w.pick(random), silently)
			time.Sleep(between(random, 0, time.Second))
			mend()
		}
	}
	return []fault{
		{"`kill -9` of a follower", 2, func(random *rand.Rand) { s := w.follower(random); s.process.Kill(); s.start() }},
		{"`kill -9` of a node, and again as it starts", 1, func(random *rand.Rand) { w.pick(random).killTwice(random) }},
		{"`kill -9` of every node", 1, func(*rand.Rand) {
			for _, s := range w.servers {
				s.process.Kill()
			}
			for _, s := range w.servers {
				s.start()
			}
		}},
		{"SIGSTOP of a follower, until it has been removed", 1, func(random *rand.Rand) {
			s := w.follower(random)
			s.process.Signal(syscall.SIGSTOP)
			w.cluster.awaitRemoval(s)
			s.process.Signal(syscall.SIGCONT)
		}},
		{"SIGSTOP of a node, for up to 4 seconds", 2, func(random *rand.Rand) {
			s := w.pick(random)
			s.process.Signal(syscall.SIGSTOP)
			time.Sleep(between(random, 0, 4*time.Second))
			s.process.Signal(syscall.SIGCONT)
		}},
		{"A node cut from the database by resets", 1, cut(false)},
		{"A node cut from the database by silence", 1, cut(true)},
		{"A node cut from the database, and killed once it has been removed", 1, func(random *rand.Rand) {
			s := w.pick(random)
			mend := w.cutOff(s, random.IntN(2) == 0)
			time.Sleep(between(random, 1200*time.Millisecond, 2*time.Second))
			s.process.Kill()
			mend()
			s.start()
		}},
		{"The database's answers held back, then cut", 3, func(random *rand.Rand) {
			hold(random, w.databaseRelays()[random.IntN(len(w.servers)):], (*testkit.Relay).Withhold, (*testkit.Relay).Cut)
		}},
		{"PostgreSQL crashed, and a node killed before it is back", 1, func(random *rand.Rand) {
			s := w.pick(random)
			w.crashDatabase(func() {
				time.Sleep(between(random, time.Second, 3*time.Second))
				s.process.Kill()
			})
			s.start()
		}},
	}
}

func (w *world) follower(random *rand.Rand) *server {
	leader := slices.Index(w.servers, w.awaitWhole())
	return w.servers[(leader+1+random.IntN(len(w.servers)-1))%len(w.servers)]
}

// pick chooses the leader as often as a follower.
func (w *world) pick(random *rand.Rand) *server {
	if random.IntN(2) == 0 {
		return w.awaitWhole()
	}
	return w.follower(random)
}

func (w *world) databaseRelays() (relays []*testkit.Relay) {
	for _, s := range w.servers {
		relays = append(relays, s.database)
	}
	return relays
}

// cutOff returns once the others have removed the node. What it wrote into the silence arrives when the way is mended.
func (w *world) cutOff(s *server, silently bool) (mend func()) {
	cut := func() {
		if s.database.Stall(silently); !silently {
			s.database.Refuse(true)
			s.database.Cut()
		}
	}
	if w.cluster.leader() == s.name {
		w.cluster.timeTakeover(s, cutOff, cut)
	} else {
		cut()
	}
	w.cluster.awaitRemoval(s)
	return func() { s.database.Stall(false); s.database.Refuse(false) }
}

// freezeLeader gives a leader every chance to do harm when it wakes. It then learns that a batch is committed, which the next
// leader has taken over. And once it is a member again, its old capture gets the dead letters that the broker gave it meanwhile.
func (w *world) freezeLeader(random *rand.Rand) {
	await(w.t, "the leader to capture", func() bool {
		answer, err := w.awaitWhole().api.Try(http.MethodGet, "/api/v1/captures", nil)
		return err == nil && strings.Contains(answer.Body, `"state":"capturing"`)
	})
	s, key := w.awaitWhole(), fmt.Sprintf("frozen %x", random.Uint64())
	other := w.servers[(slices.Index(w.servers, s)+1)%len(w.servers)]
	each(s.brokers, func(r *testkit.Relay) { r.Withhold(true) })
	time.Sleep(between(random, 300*time.Millisecond, time.Second)) // Capture commits what it has.
	committing, posted := s.database.WithholdFrom([]byte(key)), make(chan struct{})
	stop := together(w.t, func(ctx context.Context) {
		defer close(posted)
		to := s
		next := func() (base string) {
			base, to = to.api.Base, other
			return base
		}
		_ = w.postBatch(ctx, next, key) // The book has the outcome.
	})
	defer stop()
	select {
	case <-committing:
	case <-posted:
	}
	w.cluster.timeTakeover(s, frozen, func() { s.process.Signal(syscall.SIGSTOP) })
	s.database.Expect([]byte(key)) // In case the batch has yet to come.
	s.database.Withhold(false)
	var sent []<-chan struct{}
	each(s.brokers, func(r *testkit.Relay) { sent = append(sent, r.Expect([]byte(key))) })
	wasCommitting := closed(committing)

	s.process.Signal(syscall.SIGCONT)
	w.awaitWhole()
	time.Sleep(500 * time.Millisecond) // Its writers connect again.
	each(s.brokers, func(r *testkit.Relay) { r.Withhold(false) })
	if wasCommitting && slices.ContainsFunc(sent, closed) && w.awaitWhole() != s {
		w.cluster.lateSends = append(w.cluster.lateSends, fmt.Sprintf("by %s, node %s had sent the batch %q", clock(now()), s.name, key))
	}
	await(w.t, "the batch to be answered", func() bool { return closed(posted) })
}

func (w *world) crashDatabase(meanwhile func()) {
	c := w.cluster
	c.hangUp()
	c.primary.Kill()
	meanwhile()
	testkit.OK(w.t, c.primary.Restart(w.t.Context()))
	w.awaitTraffic(byAPI)
}

func (w *world) failOver(*rand.Rand) {
	c, old := w.cluster, w.cluster.primary
	standby, err := old.StartStandby(w.t.Context())
	testkit.OK(w.t, err)
	w.t.Cleanup(func() { testkit.OK(w.t, standby.Stop()) })
	w.awaitTraffic(byAPI, byTap)
	c.hangUp()
	c.primary = standby
	old.Kill()
	// The nodes find the standby before it takes writes.
	each(w.databaseRelays(), func(r *testkit.Relay) { r.Redirect(standby.Addr()) })
	testkit.OK(w.t, old.Stop(), standby.Promote(w.t.Context()))
	w.awaitTraffic(byAPI)
}

// roll counts its duplicates, so the broker's faults wait, and what earlier ones left is delivered first.
func (w *world) roll(*rand.Rand) {
	w.brokerTurn.Lock()
	defer w.brokerTurn.Unlock()
	catchUp := func() {
		w.awaitWhole()
		w.awaitTraffic(byAPI, byTap)
		await(w.t, "the consumers to catch up", w.book.caughtUp())
	}
	catchUp()
	before := w.book.repeated()
	for _, s := range w.servers {
		if stop := func() { s.process.Signal(syscall.SIGTERM) }; w.awaitWhole() == s {
			w.cluster.timeTakeover(s, stopped, stop)
		} else {
			stop()
		}
		s.awaitStop()
		s.start()
	}
	catchUp()
	w.cluster.rolled = append(w.cluster.rolled, w.book.repeated()-before)
}
