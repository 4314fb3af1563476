package alert

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
)

const (
	firstRetry = 500 * time.Millisecond
	lastRetry  = 2 * time.Minute
	// retryFor is the age at which a notification that keeps failing is given up.
	retryFor = 24 * time.Hour
)

// ErrNoWebhook is Test's error if there is nothing to test.
var ErrNoWebhook = errors.New("no webhook is set; start Tracker with --webhook or --webhook-file")

// Delivery is how far a notification has come.
type Delivery string

// The deliveries.
const (
	NoWebhook Delivery = "no webhook"
	Waiting   Delivery = "waiting"
	Sent      Delivery = "sent"
	GivenUp   Delivery = "given up"
)

// Format is that of the view's first receiver, or empty if there is none.
func (s View) Format() Format {
	for _, webhook := range s.receivers() {
		return webhook.Format
	}
	return ""
}

// Test audits a test notification, and tries once to send it to the view's receivers.
func (s View) Test(ctx context.Context, actor, source string) (err error) {
	receivers := s.receivers()
	if len(receivers) == 0 {
		return ErrNoWebhook
	}
	if err := s.ledger.Audit(ctx, ledger.Action{Verb: ledger.VerbTestWebhook, Actor: actor, Source: source}); err != nil {
		return err
	}
	now := s.ledger.Now()
	for _, webhook := range receivers {
		err = errors.Join(err, webhook.send(ctx, &Notification{
			ID: rand.Text(), Status: Test, Level: OK, Summary: "Tracker can reach this webhook. This is only a test.", Path: "/alerts", At: now, Since: now,
		}))
	}
	return err
}

// receiver is the webhook that a notification is for, even if its places have since gone to another. It is nil if there no longer is one.
func (s *Service) receiver(n *Notification) *Webhook {
	all := slices.Clone(s.options.Receivers(topology.Destination{}))
	for _, name := range s.options.Teams().Names() {
		all = append(all, s.options.TeamReceivers(name)...)
	}
	if i := slices.IndexFunc(all, func(w *Webhook) bool { return w.Name == n.Receiver }); i >= 0 {
		return all[i]
	}
	return nil
}

// changes is never empty: a test, or a notification from before alerts had places, stands for itself.
func (n *Notification) changes() []Change {
	if len(n.Changes) > 0 {
		return n.Changes
	}
	return []Change{{Level: n.Level, Summary: n.Summary, Value: n.Value, Threshold: n.Threshold, Since: n.Since, Incident: "tracker/" + n.ID, Ends: true}}
}

// notify gives each receiver a goroutine while it has work, so that one that fails holds up no other.
func (s *Service) notify(ctx context.Context) {
	var senders sync.WaitGroup
	defer senders.Wait()
	busy, done, repeated := map[string]bool{}, make(chan string), time.Time{}
	start := func(receiver string, work func()) {
		if !busy[receiver] {
			busy[receiver] = true
			senders.Go(func() {
				work()
				select {
				case done <- receiver:
				case <-ctx.Done():
				}
			})
		}
	}
	for {
		for _, n := range s.History() {
			if n.Delivery == Waiting {
				start(n.Receiver, func() { s.deliver(ctx, n.Receiver) })
			}
		}
		if time.Since(repeated) >= s.Calm() {
			repeated = time.Now()
			for webhook, notifications := range s.stillFiring() {
				start(webhook.Name, func() { s.repeat(ctx, webhook, notifications) })
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-s.queued:
		case receiver := <-done:
			delete(busy, receiver)
		}
	}
}

// deliver sends a receiver's waiting notifications in order, so that a resolving never overtakes its firing.
func (s *Service) deliver(ctx context.Context, receiver string) {
	for retry := firstRetry; ctx.Err() == nil; {
		n, waiting := s.next(receiver)
		if !waiting {
			return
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

func (s *Service) next(receiver string) (Notification, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.history, func(n Notification) bool { return n.Delivery == Waiting && n.Receiver == receiver })
	if i < 0 {
		return Notification{}, false
	}
	return s.history[i], true
}

// try reports whether the notification is done with. A stop lets it finish, or the next start would send it again.
func (s *Service) try(ctx context.Context, n *Notification) bool {
	if webhook := s.receiver(n); webhook == nil {
		n.finish(NoWebhook)
	} else if n.Tries++; s.attempt(ctx, webhook, n) {
		n.Failure = ""
		n.finish(Sent)
	} else if time.Since(n.At.Time()) > retryFor {
		n.finish(GivenUp)
	}
	s.mu.Lock()
	if i := slices.IndexFunc(s.history, func(kept Notification) bool { return kept.ID == n.ID }); i >= 0 {
		s.history[i] = *n
	}
	s.mu.Unlock()
	s.save(ctx)
	return n.Delivery != Waiting
}

func (s *Service) attempt(ctx context.Context, webhook *Webhook, n *Notification) bool {
	err := webhook.send(context.WithoutCancel(ctx), n)
	if err != nil {
		n.Failure = err.Error()
		s.options.Logger.Warn("cannot send a notification", "alert", n.Alert, "error", err)
	}
	return err == nil
}

// stillFiring is what each Alertmanager has been told of. It forgets its alerts when it restarts, and expects to hear them again.
func (s *Service) stillFiring() map[*Webhook]map[Name]*Notification {
	s.mu.Lock()
	defer s.mu.Unlock()
	all, now := map[*Webhook]map[Name]*Notification{}, s.ledger.Now()
	for _, e := range s.episodes {
		for _, webhook := range s.options.Receivers(e.Place) {
			if e.Told == "" || e.Resolved || webhook.Format != FormatAlertmanager {
				continue
			}
			if all[webhook] == nil {
				all[webhook] = map[Name]*Notification{}
			}
			if all[webhook][e.Name] == nil {
				all[webhook][e.Name] = &Notification{Status: Firing, Alert: e.Name, Path: s.rule(e.Name).Path, At: now}
			}
			change := s.change(e)
			change.Level = e.Told
			all[webhook][e.Name].Changes = append(all[webhook][e.Name].Changes, change)
		}
	}
	return all
}

func (s *Service) repeat(ctx context.Context, webhook *Webhook, notifications map[Name]*Notification) {
	for _, n := range notifications {
		if err := webhook.send(ctx, n); err != nil && ctx.Err() == nil {
			s.options.Logger.Warn("cannot tell Alertmanager what is still firing", "error", err)
			return
		}
	}
}
