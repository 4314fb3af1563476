package publisher

import (
	"context"
	"errors"
	"time"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// stableAfter is how long a connection must last for the next attempt to come quickly.
const stableAfter = 5 * time.Second

// run keeps the sender connected and sending until ctx ends.
func (s *sender) run(ctx context.Context) {
	var backoff link.Backoff
	for ctx.Err() == nil {
		conn, err := s.dialer.Dial(ctx, s.vhost, "tracker publisher", s.setBlocked)
		if err == nil {
			since := time.Now()
			s.setStatus(true, conn.Address(), "")
			err = s.sendOn(ctx, conn)
			if conn.Close(); time.Since(since) > stableAfter {
				backoff.Reset()
			}
		}
		if ctx.Err() != nil {
			return
		}
		s.setStatus(false, "", err.Error())
		// Keep waiting for the URL's own vhost. Any other may be a typing mistake, so its messages fail where people can see them.
		if errors.Is(err, link.ErrVHost) && s.vhost != s.VHost() {
			s.refuseAll(ctx, err)
		}
		_ = backoff.Wait(ctx) // The loop's condition sees ctx end.
	}
}

// sendOn sends on one channel after another until the connection ends, and returns why.
func (s *sender) sendOn(ctx context.Context, conn *link.Link) error {
	known := newProbeResults()
	for {
		err := s.newSession(conn, known).run(ctx)
		var closed *link.CloseError
		if ctx.Err() != nil || conn.Err() != nil || !errors.As(err, &closed) || closed.Cause != link.ChannelClosed {
			return err
		}
	}
}

// refuseAll fails every waiting message with the same error, and then waits for another to arrive.
func (s *sender) refuseAll(ctx context.Context, why error) {
	for {
		idle := false
		s.change(func() { idle = len(s.queue) == 0; s.dormant = idle })
		if idle {
			break
		}
		sends, err := s.step(ctx)
		if err != nil {
			return
		}
		s.settle(sends, message.Lost, message.Final, why.Error())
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
		// Messages left unsent by an earlier run go before any new one, even if Run has yet to notice them.
		if connected && len(s.queue) == 0 {
			s.queueLedgerScanLocked()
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
		s.note("cannot reach the broker: " + reason)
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
