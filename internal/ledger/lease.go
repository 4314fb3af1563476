package ledger

import (
	"context"
	"slices"
	"sync"
)

// leadership is a node's hold on the lease.
type leadership struct {
	termMu sync.Mutex
	// term is nil unless the node has the lease.
	term        *term
	termChanged broadcast
}

// term is one unbroken time as the leader.
type term struct {
	epoch int64
	// over ends when the node stops leading. It keeps the lease, if it can, until nothing is running.
	over    context.Context
	end     context.CancelFunc
	running int
}

type epochKey struct{}

// epochOf is that in which a write must be made, or zero if any node may make it.
func epochOf(ctx context.Context) int64 {
	epoch, _ := ctx.Value(epochKey{}).(int64)
	return epoch
}

// Term numbers the leaders' terms from 1, and is that of the work to which ctx belongs. It is zero outside Lead, and in a folder.
func Term(ctx context.Context) int64 { return epochOf(ctx) }

// Leads reports whether this node does what must happen only once. The only node of a ledger in a folder does.
func (l *Ledger) Leads() bool {
	if l.shared == nil {
		return true
	}
	s := l.shared
	s.termMu.Lock()
	defer s.termMu.Unlock()
	return s.term != nil && s.term.over.Err() == nil
}

// Lead runs work each time that this node becomes the leader, until ctx ends or work ends by itself. Work's context ends when
// the node stops leading, or learns that it has. A write under that context fails with ErrDeposed once another node leads.
// A node that cannot reach the database learns nothing, so its work goes on, and can report that.
func (l *Ledger) Lead(ctx context.Context, work func(context.Context) error) error {
	if l.shared == nil {
		return work(ctx)
	}
	for s := l.shared; ; {
		changed := s.termChanged.next()
		if t := s.enterTerm(); t != nil {
			leading, cancel := context.WithCancel(context.WithValue(ctx, epochKey{}, t.epoch))
			stop := context.AfterFunc(t.over, cancel)
			err := work(leading)
			stop()
			cancel()
			s.termMu.Lock()
			t.running--
			s.termMu.Unlock()
			if notify(s.wake); t.over.Err() == nil || ctx.Err() != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *leadership) enterTerm() *term {
	s.termMu.Lock()
	defer s.termMu.Unlock()
	if s.term == nil || s.term.over.Err() != nil {
		return nil
	}
	s.term.running++
	return s.term
}

func (s *leadership) setTerm(t *term) {
	s.termMu.Lock()
	defer s.termMu.Unlock()
	if s.term != nil {
		s.term.end()
	}
	s.term = t
	s.termChanged.wake()
}

func (s *leadership) endTerm() { s.setTerm(nil) }

// Resign hands the leader's work to another node, if there is one that will take it, as this one begins to stop.
func (l *Ledger) Resign() {
	l.ChangeMember(func(m *Member) { m.Priority = Stopping })
}

// settleLease takes the lease if it is free, and gives it up to a node of a higher priority.
func (l *Ledger) settleLease(ctx context.Context, state sharedState) error {
	s, me, priority := l.shared, l.Node(), l.shared.member().Priority
	outranked := slices.ContainsFunc(l.Nodes(), func(n NodeStatus) bool { return !n.Self && n.Priority > priority })
	s.termMu.Lock()
	t := s.term
	if t != nil && outranked {
		t.end()
	}
	finished := t == nil || t.over.Err() != nil && t.running == 0
	s.termMu.Unlock()

	switch {
	case t != nil && (state.leader != me || state.epoch != t.epoch):
		l.log.Warn("another node has taken over as the leader")
		s.endTerm()
	case state.leader == me && finished:
		s.endTerm()
		if _, err := s.control.ExecContext(ctx, "UPDATE lease SET node = 0 WHERE node = ? AND epoch = ?", me, state.epoch); err != nil {
			return err
		}
		l.log.Info("this node has handed over as the leader")
		return l.readNodes(ctx)
	case state.leader == 0 && !outranked:
		epoch, err := selectValue[int64](ctx, s.control,
			"UPDATE lease SET node = ?1, epoch = epoch + 1 WHERE epoch = ?2 AND EXISTS (SELECT FROM nodes WHERE node = ?1) RETURNING epoch", me, state.epoch)
		if err != nil || epoch == 0 {
			return err
		}
		over, end := context.WithCancel(context.WithoutCancel(ctx))
		s.setTerm(&term{epoch: epoch, over: over, end: end})
		l.log.Info("this node is the leader", "epoch", epoch)
		return l.readNodes(ctx)
	}
	return nil
}
