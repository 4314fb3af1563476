package alert

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	firstRetry = 500 * time.Millisecond
	lastRetry  = 2 * time.Minute
	// retryFor is the age at which a notification that keeps failing is given up.
	retryFor = 24 * time.Hour
)

// ErrNoWebhook is Test's error if there is nothing to test.
var ErrNoWebhook = errors.New("no webhook is set; start Tracker with --webhook or --webhook-file")

// Status is what a notification reports.
type Status string

// The statuses.
const (
	Firing   Status = "firing"
	Resolved Status = "resolved"
	Test     Status = "test"
)

// Delivery is how far a notification has come.
type Delivery string

// The deliveries.
const (
	NoWebhook Delivery = "no webhook"
	Waiting   Delivery = "waiting"
	Sent      Delivery = "sent"
	GivenUp   Delivery = "given up"
)

// Notification is a change in an alert. Of users' text it holds only the names of queues.
type Notification struct {
	ID     string
	Status Status
	Alert  Name
	// Level is the worst that the alert has reached since it fired.
	Level         Level
	Summary, Path string
	Queues        []string
	Value         *float64
	Threshold     float64
	Unit          Unit
	At, Since     message.Instant

	Delivery Delivery
	Tries    int
	// Failure is why the last try failed.
	Failure string
}

// Format is the webhook's format, or empty if there is no webhook.
func (s *Service) Format() Format {
	if s.options.Webhook == nil {
		return ""
	}
	return s.options.Webhook.Format
}

// Test audits a test notification, and tries once to send it.
func (s *Service) Test(ctx context.Context, actor, source string) error {
	if s.options.Webhook == nil {
		return ErrNoWebhook
	}
	if err := s.ledger.Audit(ctx, ledger.Action{Verb: ledger.VerbTestWebhook, Actor: actor, Source: source}); err != nil {
		return err
	}
	now := s.ledger.Now()
	return s.options.Webhook.send(ctx, &Notification{
		ID: rand.Text(), Status: Test, Level: OK, Summary: "Tracker can reach this webhook. Nothing is wrong.", Path: "/alerts", At: now, Since: now,
	})
}

// notify sends the waiting notifications in order, so that a resolving never overtakes its firing.
func (s *Service) notify(ctx context.Context) {
	retry := firstRetry
	for ctx.Err() == nil {
		n, waiting := s.next()
		if !waiting {
			select {
			case <-ctx.Done():
			case <-s.queued:
			}
			continue
		}
		s.save(ctx)
		if s.try(ctx, &n) {
			retry = firstRetry
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(retry):
		}
		retry = min(2*retry, lastRetry)
	}
}

func (s *Service) next() (Notification, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.state.History, func(n Notification) bool { return n.Delivery == Waiting })
	if i < 0 {
		return Notification{}, false
	}
	return s.state.History[i], true
}

// try reports whether the notification is done with. A stop lets it finish, or the next start would send it again.
func (s *Service) try(ctx context.Context, n *Notification) bool {
	if s.options.Webhook == nil {
		n.Delivery = NoWebhook
	} else if n.Tries++; s.attempt(ctx, n) {
		n.Delivery, n.Failure = Sent, ""
	} else if time.Since(n.At.Time()) > retryFor {
		n.Delivery = GivenUp
	}
	s.mu.Lock()
	if i := slices.IndexFunc(s.state.History, func(kept Notification) bool { return kept.ID == n.ID }); i >= 0 {
		s.state.History[i] = *n
	}
	s.mu.Unlock()
	s.save(ctx)
	return n.Delivery != Waiting
}

func (s *Service) attempt(ctx context.Context, n *Notification) bool {
	err := s.options.Webhook.send(context.WithoutCancel(ctx), n)
	if err != nil {
		n.Failure = err.Error()
		s.options.Logger.Warn("cannot send a notification", "alert", n.Alert, "error", err)
	}
	return err == nil
}
