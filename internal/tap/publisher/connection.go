package publisher

import (
	"context"
	"errors"
	"time"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// steadyAfter is how long a connection must last for the next attempt to come quickly.
const steadyAfter = 5 * time.Second

// run keeps the sender connected and sending until ctx ends.
func (s *sender) run(ctx context.Context) {
	var backoff link.Backoff
	for ctx.Err() == nil {
		conn, err := s.dialer.Dial(ctx, s.vhost, "tracker publisher", s.setBlocked)
		if err == nil {
			since := time.Now()
			s.setStatus(true, conn.Address(), "")
			err = s.sendOn(ctx, conn)
			if conn.Close(); time.Since(since) > steadyAfter {
				backoff.Reset()
			}
		}
		if ctx.Err() != nil {
			return
		}
		s.setStatus(false, "", err.Error())
		// The URL's own vhost is worth waiting for. Any other may be a slip, and must not hold messages unseen.
		if errors.Is(err, link.ErrVHost) && s.vhost != s.VHost() {
			s.refuseAll(ctx, err)
		}
		_ = backoff.Wait(ctx) // The loop's condition sees ctx end.
	}
}

// sendOn sends on one channel after another until the connection ends, and returns why.
func (s *sender) sendOn(ctx context.Context, conn *link.Link) error {
	known := newKnowledge()
	for {
		err := s.newSession(conn, known).run(ctx)
		var closed *link.CloseError
		if ctx.Err() != nil || conn.Err() != nil || !errors.As(err, &closed) || closed.Cause != link.ChannelClosed {
			return err
		}
	}
}

// refuseAll gives every waiting message the same end, and then sleeps until there is another.
func (s *sender) refuseAll(ctx context.Context, why error) {
	for {
		idle := false
		s.change(func() { idle = len(s.queue) == 0; s.dormant = idle })
		if idle {
			break
		}
		flights, err := s.step(ctx)
		if err != nil {
			return
		}
		s.settle(flights, message.Lost, message.Final, why.Error())
	}
	s.await(ctx, 0, func() bool { return len(s.queue) > 0 })
}

func (s *sender) setStatus(connected bool, address, reason string) {
	var was Status
	s.change(func() {
		was, s.dormant = s.status, false
		s.status = Status{VHost: s.vhost, Connected: connected, Address: address, Reason: reason, Since: was.Since}
		if connected != was.Connected {
			s.status.Since = time.Now()
		}
		// What an earlier run left owed goes before any new message, even if Run has yet to notice it.
		if connected && len(s.queue) == 0 {
			s.oweLocked()
		}
	})
	switch {
	case connected:
		s.Logger.Info("connected to the broker", "address", address, "vhost", s.vhost)
		s.note("connected to " + address)
	case was.Connected:
		s.Logger.Warn("lost the connection to the broker", "vhost", s.vhost, "reason", reason)
		s.note("connection closed: " + reason)
	case reason != was.Reason && time.Since(was.Since) < time.Minute:
		s.Logger.Warn("cannot reach the broker", "vhost", s.vhost, "reason", reason)
		s.note("cannot connect: " + reason)
	}
}

func (s *sender) setBlocked(blocked bool, reason string) {
	s.change(func() { s.status.Blocked, s.status.Reason, s.status.Since = blocked, reason, time.Now() })
	if blocked {
		s.Logger.Warn("the broker has blocked publishing", "reason", reason)
		s.note("blocked: " + reason)
	} else {
		s.note("unblocked")
	}
}

func (s *sender) note(text string) {
	s.ledger.Note(ledger.Notice{At: s.ledger.Now(), VHost: s.vhost, Actor: "tracker publisher", Text: text})
}
