package wiretap

import (
	"time"

	"github.com/tracker/tracker/internal/wire"
)

const (
	// DefaultStopLimit is how long a server's clients get to finish when it stops.
	DefaultStopLimit = 20 * time.Second
	// MinStopLimit leaves time for little but confirms.
	MinStopLimit = 2 * time.Second

	// closingTime is the end of the limit, which is kept for confirms and closing however long deliveries take.
	closingTime = 4 * time.Second
	// pause is how long a client must be still before it is closed. It may publish just after its
	// ack, and some libraries report a failure if the close comes together with a confirm.
	pause = 100 * time.Millisecond
	// replyTime is how long a silent client has to notice the close. Some read only when they are called.
	replyTime = 2 * time.Second
	stopPoll  = 20 * time.Millisecond

	replySuccess = 200
	// connectionForced is what a broker sends when it shuts down, so client libraries reconnect after it.
	connectionForced = 320
	stoppedReason    = "Tracker stopped"
)

// phase is how far a connection's stop has come.
type phase uint8

const (
	running phase = iota
	// finishing lets the client answer what it has from shared queues, and gives it no more.
	finishing
	// finishingAll does the same for its temporary queues, which may have brought replies that it needed for that.
	finishingAll
	// sealed keeps back the publishes that the client will send again for want of a confirm or a commit.
	sealed
	// dismissed follows the close. The client hears nothing more, but what it has sent still goes on.
	dismissed
)

// stopper takes one connection through the phases.
type stopper struct {
	*connection

	// requestsEnded closes when nothing more is read from the client.
	requestsEnded <-chan struct{}
	limit         time.Time
	closing       time.Duration

	// The connection has not changed since it had made this many requests.
	seen  uint64
	since time.Time
}

// dismiss closes the client at a quiet moment, and then ends the reading of its requests.
// finished tells the other connections that this one's handlers no longer need them.
func (s *stopper) dismiss(finished func()) {
	deliveriesBy := s.limit.Add(-s.closing)
	s.enter(finishing)
	s.await(deliveriesBy, s.answered)
	finished()
	s.await(earlier(deliveriesBy, time.Now().Add(s.patience())), func() bool { return s.proxy.unfinished.Load() == 0 })
	s.enter(finishingAll)
	s.await(deliveriesBy, s.answered)

	// A publisher that pauses by itself has nothing to send again.
	s.await(time.Now().Add(s.closing/8), func() bool { return s.still(pause, true, !s.answered() || s.awaitsBroker()) })
	s.enter(sealed)
	s.await(s.limit.Add(-s.closing/2), func() bool { return s.still(pause, false, s.awaitsBroker()) })

	if s.sayGoodbye() {
		s.since = time.Now()
		s.await(s.limit.Add(-s.closing/4), func() bool {
			s.mu.Lock()
			answered := s.closeAnswered || s.clientClosing
			s.mu.Unlock()
			if answered {
				s.hangUp(s.client) // Some clients wait for this before they do.
			}
			return s.still(replyTime, true, false)
		})
	}
	_ = s.client.Socket.SetReadDeadline(time.Now()) // Only a closed socket fails, and so will the read.
}

// patience is how long the connection stays for the handlers of other connections, which may publish through it.
// Its own consumers get nothing meanwhile, so with those it soon goes.
func (s *stopper) patience() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.peer == nil:
		return 0
	case !s.starved:
		return time.Until(s.limit)
	case s.published.Load() > 0:
		return replyTime
	}
	return 0
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func (s *stopper) enter(next phase) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.phase = next
}

// await returns when done holds, the time comes or the client has gone.
func (s *stopper) await(until time.Time, done func() bool) {
	for {
		// If the lock is taken, the client's requests are being forwarded, and that cancels consumers too.
		if s.sending.TryLock() {
			s.tellBroker((*channel).cancelConsumers)
			s.sending.Unlock()
		}
		if done() || time.Now().After(until) {
			return
		}
		select {
		case <-s.requestsEnded:
			return
		case <-time.After(stopPoll):
		}
	}
}

// answered reports whether the client has dealt with its deliveries, and none is on its way.
func (s *stopper) answered() bool { return !s.anyChannel((*channel).hasWork) }

// awaitsBroker reports whether a confirm, or anything else that the broker has said, has yet to reach the client.
func (s *stopper) awaitsBroker() bool {
	s.replying.Lock()
	defer s.replying.Unlock()
	return s.toClient.holding() || s.anyChannel((*channel).awaitsConfirm)
}

func (c *connection) anyChannel(is func(*channel) bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ch := range c.channels {
		if is(ch) {
			return true
		}
	}
	return false
}

// still reports whether the connection has not been busy for a length of time and, if it must be silent, has made no request.
func (s *stopper) still(length time.Duration, silent, busy bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if busy || s.since.IsZero() || silent && s.seen != s.requested {
		s.seen, s.since = s.requested, time.Now()
	}
	return time.Since(s.since) >= length
}

// sayGoodbye reports whether there was an open connection to close.
func (s *stopper) sayGoodbye() bool {
	s.replying.Lock()
	defer s.replying.Unlock()
	s.mu.Lock()
	// A close that either side has begun takes its course.
	closing := s.ended != "" || s.clientClosing
	open := s.peer != nil && !closing
	s.phase = dismissed
	s.mu.Unlock()
	if open {
		s.toClient.add(0, wire.Close{Code: connectionForced, Text: "CONNECTION_FORCED - the wire tap is stopping"}.Append(nil))
		s.toClient.flush()
	}
	s.toClient.muted = !closing
	return open
}

// leaveBroker closes a dismissed client's channels and then its connection. Only the
// answer to a channel's close shows that the broker has taken its last acks and publishes.
func (s *stopper) leaveBroker() {
	s.requestsEnded = s.toClient.done // From here on, only the broker's going cuts a wait short.
	s.await(s.limit, func() bool { return s.still(pause, true, false) })
	goodbye := wire.Close{Code: replySuccess, Text: stoppedReason}
	s.tellBroker(func(ch *channel, out []byte) []byte {
		if ch.gone() == "" && !ch.stop.cutShort {
			out, ch.stop.closing = goodbye.AppendForChannel(out, ch.number), true
		}
		ch.leave(stoppedReason)
		return out
	})
	s.await(s.limit, func() bool { return !s.anyChannel(func(ch *channel) bool { return ch.stop.closing && ch.ended == "" }) })
	over := func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.peer == nil || s.ended != ""
	}
	if !over() && !s.clientClosing {
		_, _ = s.broker.Conn.Write(goodbye.Append(nil)) // If the broker has gone, the wait ends too.
	}
	s.await(s.limit, over)
}

// tellBroker sends frames of the tap's own on each channel. The caller must be the only writer.
func (c *connection) tellBroker(frames func(*channel, []byte) []byte) {
	var out []byte
	c.mu.Lock()
	for _, ch := range c.channels {
		out = frames(ch, out)
	}
	c.record()
	c.mu.Unlock()
	if len(out) > 0 {
		_, _ = c.broker.Conn.Write(out) // The reader of its replies sees the broker go.
	}
}
