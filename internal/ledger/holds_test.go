package ledger

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tracker/tracker/internal/testkit"
)

func TestAMarkHasOneHolderAmongNodes(t *testing.T) {
	database := newDatabase(t)
	nodes := []node{join(t, database, "a"), join(t, database, "b"), join(t, database, "c")}
	var holders, handled [20]atomic.Int32
	var working sync.WaitGroup
	for worker := range 9 {
		working.Go(func() {
			n := nodes[worker%len(nodes)]
			for i := range holders {
				mark := Mark{byte(i + 1)}
				release, err := n.Hold(t.Context(), mark)
				if err != nil || holders[i].Add(1) != 1 {
					t.Errorf("mark %d has %d holders: %v", i, holders[i].Load(), err)
					return
				}
				if testkit.Must(n.HandledAt(t.Context(), mark)) == 0 {
					handled[i].Add(1)
					err = n.MarkHandled(t.Context(), mark, testkit.Timeout*10)
				}
				holders[i].Add(-1)
				if release(); err != nil || handled[i].Load() != 1 {
					t.Errorf("mark %d was handled %d times: %v", i, handled[i].Load(), err)
				}
			}
		})
	}
	working.Wait()
	nodes[0].eventually("no row is left", func() bool { return nodes[0].count("holds") == 0 })
}

func TestAKeyPassesFromANodeThatIsTakenForDead(t *testing.T) {
	database := newDatabase(t)
	next, old := join(t, database, "next"), join(t, database, "old")
	key, number := PublishKey{Mark: Mark{1}}, old.Node()
	publish := func(n node) error {
		receipt, err := n.SubmitKeyed(t.Context(), key, []Entry{n.accepted("order", false)})
		return errors.Join(err, receipt.Wait(t.Context()))
	}
	defer testkit.Must(old.Hold(t.Context(), key.Mark))()
	old.relay.Stall(true)
	next.eventually("it has been removed", func() bool {
		if nodes := next.Nodes(); len(nodes) == 2 {
			_ = next.removeNode(t.Context(), nodes[1]) // It is tried again.
		}
		return next.count("nodes") == 1
	})
	defer testkit.Must(next.Hold(t.Context(), key.Mark))()
	next.ok(publish(next))

	// It wakes, and goes on where it was.
	old.relay.Stall(false)
	old.eventually("its publish is refused for the key", func() bool {
		err := publish(old)
		if err == nil {
			t.Fatal("the key was accepted twice")
		}
		return old.Node() != number && errors.Is(err, errKeyUsed)
	})
	old.commit(old.published("other"))
	if n := len(next.scan(Filter{}, OldestFirst)); n != 2 {
		t.Errorf("there are %d messages", n)
	}
}
