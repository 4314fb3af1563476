package ledger

import (
	"context"
	"time"
)

// A node commits what it observes some milliseconds later. Another that has seen the consequence, such as the dead letter
// of a rejection, may need the cause to be in the ledger first.

const (
	flushPoll = 10 * time.Millisecond
	// flushLimit is enough for a node that has died to be removed.
	flushLimit = removeAfter + 2*beatEvery
)

// AwaitOthers returns once the other nodes have committed what they had recorded, or have failed to in time.
func (l *Ledger) AwaitOthers(ctx context.Context) error {
	if len(l.Nodes()) < 2 {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, flushLimit)
	defer cancel()
	asked, err := selectValue[int64](limited, l.shared.control, "UPDATE counters SET n = n + 1 WHERE name = 'flush' RETURNING n")
	for waiting := true; waiting && err == nil; {
		pause(limited, flushPoll)
		waiting, err = selectValue[bool](limited, l.reads, "SELECT EXISTS (SELECT FROM nodes WHERE flushed < ? AND node != ?)", asked, l.Node())
	}
	if limited.Err() != nil {
		return ctx.Err()
	}
	return err
}

// answerFlushes runs until ctx ends.
func (l *Ledger) answerFlushes(ctx context.Context) {
	s := l.shared
	for node, answered := l.Node(), int64(0); ; {
		select {
		case <-ctx.Done():
			return
		case asked := <-s.flushAsked:
			if asked == answered && node == l.Node() {
				continue
			}
			_ = l.flushJournal(ctx) // A node that cannot write has nothing to wait for.
			limited, cancel := context.WithTimeout(ctx, controlLimit)
			node = l.Node()
			if _, err := s.control.ExecContext(limited, "UPDATE nodes SET flushed = ? WHERE node = ?", asked, node); err == nil {
				answered = asked
			}
			cancel()
		}
	}
}
