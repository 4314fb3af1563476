package publisher

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

const (
	// maxOverdue bounds the timed-out sends that are kept in case their answer still comes.
	maxOverdue   = 4 * maxInFlight
	bindingTTL   = time.Second
	nackedReason = "the broker refused it (nack): a queue is full or failing, and other queues may have it"
)

// session is a sender's use of one channel. Confirm tags mean nothing outside it.
type session struct {
	*sender
	conn    *link.Link
	channel *link.Channel
	known   *probeResults
	// bound has, by queue, what came of binding its fanout since boundSince.
	bound      map[string]error
	boundSince time.Time

	// windowMu is taken before the sender's lock, never after.
	windowMu sync.Mutex
	window   wire.Window[*inFlight]
	lastTag  uint64
	answered []*inFlight
}

func (s *sender) newSession(conn *link.Link, known *probeResults) *session {
	return &session{sender: s, conn: conn, known: known, bound: map[string]error{}}
}

// run sends until the channel or ctx ends, and returns why.
func (s *session) run(parent context.Context) (err error) {
	if s.channel, err = s.conn.Open(parent, link.Handlers{Confirm: s.confirmed, Return: s.returned}); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(parent)
	var watching sync.WaitGroup
	watching.Go(func() { stop(s.watch(ctx)) })

	var unsent []*inFlight
	for err = s.channel.Confirm(ctx); err == nil; {
		if unsent, err = s.step(ctx); err == nil {
			unsent, err = s.send(ctx, unsent)
		}
	}
	stop(nil)
	watching.Wait()
	if closed := s.channel.Err(); closed != nil {
		err = closed
		<-s.channel.Done() // Answers that came before the close still count.
	} else {
		s.conn.Close()
	}
	s.putBack(unsent, s.interrupt(err))
	return err
}

// send returns the sends that it did not get to.
func (s *session) send(ctx context.Context, sends []*inFlight) ([]*inFlight, error) {
	// A queue that is deleted and declared again loses its binding, so one is trusted only briefly, in an unbroken run of sends.
	if s.idle() || time.Since(s.boundSince) > bindingTTL {
		clear(s.bound)
		s.boundSince = time.Now()
	}
	bound := s.bound
	for i, f := range sends {
		// A node that has been frozen, or cut off from the ledger, must not send what the leader may have sent since.
		if err := s.ledger.AwaitMember(ctx); err != nil {
			return sends[i:], err
		} else if f.node != s.ledger.Node() {
			s.change(func() { s.removeLoad(sends[i : i+1]) })
			continue
		}
		if _, tried := bound[f.fanoutTo]; f.fanoutTo != "" && !tried {
			if bound[f.fanoutTo] = bindFanout(ctx, s.conn, f.fanoutTo); s.conn.Err() != nil || ctx.Err() != nil {
				return sends[i:], errors.Join(s.conn.Err(), context.Cause(ctx))
			}
		}
		if refusal := errors.Join(bound[f.fanoutTo], s.known.refusal(f)); refusal != nil {
			s.settle(sends[i:i+1], message.Lost, message.Final, refusal.Error())
			continue
		}
		send := s.publish
		if s.suspects[f.id] || !s.known.covers(f) {
			send = s.probe
		}
		if left, err := send(ctx, f); err != nil && left {
			return sends[i+1:], err
		} else if err != nil {
			return sends[i:], err
		}
	}
	return nil, nil
}

func (s *session) idle() bool {
	s.windowMu.Lock()
	defer s.windowMu.Unlock()
	return s.window.Len() == 0
}

// publish reports whether the send was written or settled, and returns an error if the channel has ended.
func (s *session) publish(_ context.Context, f *inFlight) (bool, error) {
	s.windowMu.Lock()
	defer s.windowMu.Unlock()
	// Some brokers return a direct reply although they deliver it.
	err := s.channel.Publish(f.exchange, f.key, !isDirectReply(f.exchange, f.key), f.content.Properties, f.content.Body)
	if closed := (*link.CloseError)(nil); errors.As(err, &closed) {
		return false, err
	} else if err != nil {
		s.settle([]*inFlight{f}, message.Lost, message.Final, err.Error())
		return true, nil
	}
	s.lastTag++
	f.deadline, f.content = time.Now().Add(s.ConfirmTimeout), message.Content{}
	s.window.Add(s.lastTag, f)
	return true, nil
}

func (s *session) confirmed(tag uint64, multiple, acked bool) {
	s.windowMu.Lock()
	defer s.windowMu.Unlock()
	s.answered = s.window.Settle(s.answered[:0], tag, multiple)
	if acked {
		s.settle(s.answered, message.Acked, 0, "")
	} else {
		s.settle(s.answered, message.Nacked, 0, nackedReason)
	}
}

// returned finds its send by the id that it carries: a return names no tag.
func (s *session) returned(r link.Return) {
	carried, _ := wire.HeaderText(r.Properties, message.IDHeader)
	id, _ := message.ParseID(carried) // An untagged send has none.
	var flags message.Flags
	// A delayed exchange returns every message, and delivers it later all the same.
	if properties, _ := wire.ParseProperties(r.Properties); properties.Headers.Has("x-delay") && r.Exchange != "" && !isFanout(r.Exchange) {
		flags = message.Unrouted
	}
	s.windowMu.Lock()
	defer s.windowMu.Unlock()
	for _, f := range s.window.All {
		if !f.returned && (f.id == id || f.untagged) && f.exchange == r.Exchange && f.key == r.RoutingKey {
			f.returned = true
			s.settle([]*inFlight{f}, message.Returned, flags, returnReason(r))
			return
		}
	}
}

func returnReason(r link.Return) string {
	if r.Exchange == "" {
		return fmt.Sprintf("%s: there is no queue %s", r.Text, r.RoutingKey)
	}
	return fmt.Sprintf("%s: no queue is bound to %s for its routing key", r.Text, r.Exchange)
}

// watch gives up on answers that are overdue, until the channel or ctx ends.
func (s *session) watch(ctx context.Context) error {
	ticker := time.NewTicker(min(s.ConfirmTimeout/4+1, time.Second))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-s.channel.Done():
			return s.channel.Err()
		case now := <-ticker.C:
			if s.expire(now) > maxOverdue {
				return errors.New("the broker has stopped answering publishes")
			}
		}
	}
}

// expire returns how many sends are unanswered.
func (s *session) expire(now time.Time) int {
	s.windowMu.Lock()
	defer s.windowMu.Unlock()
	s.mu.Lock()
	var overdue []*inFlight
	// A blocked broker reads nothing, so time spent blocked does not count.
	if !s.status.Blocked && now.Sub(s.status.Since) >= s.ConfirmTimeout {
		for _, f := range s.window.All {
			if !f.settled && now.After(f.deadline) {
				overdue = append(overdue, f)
			}
		}
	}
	s.mu.Unlock()
	s.settle(overdue, message.Lost, 0, fmt.Sprintf("the broker did not answer within %v, and may have it", s.ConfirmTimeout))
	return s.window.Len()
}

// interrupt makes the unanswered sends of a channel that has ended due again. It returns a position above them, or 0.
func (s *session) interrupt(why error) (below message.Seq) {
	s.windowMu.Lock()
	defer s.windowMu.Unlock()
	var unanswered []*inFlight
	for _, f := range s.window.Drain(nil) {
		if !f.settled {
			unanswered = append(unanswered, f)
		}
	}
	reason := why.Error()
	if errors.Is(why, context.Canceled) {
		reason = "Tracker stopped before the broker answered"
	}
	s.suspect(why, unanswered)
	var again []*inFlight
	for _, f := range unanswered {
		if isDirectReply(f.exchange, f.key) {
			s.settle([]*inFlight{f}, message.Lost, 0, reason)
		} else {
			again, below = append(again, f), max(below, f.seq+1)
		}
	}
	s.settle(again, message.Lost, message.Interrupted, reason)
	return below
}
