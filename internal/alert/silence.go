package alert

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/refusal"
)

const (
	// MaxSilence is the longest that a silence may last.
	MaxSilence  = 30 * 24 * time.Hour
	maxSilences = 200
)

// Silence holds back the notifications that some alerts fire, until a time. The pages still show them.
type Silence struct {
	ID string
	// Alert is empty for every alert, and Queue, a pattern of queues and exchanges, for every place.
	Alert      Name
	Queue      string
	At, Until  message.Instant
	By, Reason string

	pattern *pattern.Pattern
}

// Scope says what the silence covers.
func (s *Silence) Scope() string {
	scope := string(s.Alert)
	if s.Alert == "" {
		scope = "every alert"
	}
	if s.Queue != "" {
		scope += " in " + s.Queue
	}
	return scope
}

// silenceOf returns the silence that covers an alert for longest, or nil. The lock must be held.
func (s *Service) silenceOf(key Key, now message.Instant) (longest *Silence) {
	for i := range s.silences {
		silence := &s.silences[i]
		if silence.Until <= now || silence.Alert != "" && silence.Alert != key.Name || longest != nil && longest.Until >= silence.Until {
			continue
		}
		if silence.Queue != "" && silence.pattern == nil {
			parsed, _ := pattern.Parse(silence.Queue) // It was checked when it was made.
			silence.pattern = &parsed
		}
		if p := silence.pattern; p == nil || key.Place.Name != "" && p.Match(key.Place.VHost, key.Place.Name) != p.Exclude {
			longest = new(*silence)
		}
	}
	return longest
}

// Silences lists those in force, oldest first.
func (s *Service) Silences() []Silence {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.ledger.Now()
	return slices.DeleteFunc(slices.Clone(s.silences), func(silence Silence) bool { return silence.Until <= now })
}

// Silence puts one in force once its audit record is committed. It fills in that record's verb and detail.
func (s *Service) Silence(ctx context.Context, record ledger.Action, alert Name, queue string, length time.Duration) (Silence, error) {
	silence := Silence{ID: rand.Text()[:8], Alert: Name(strings.ToLower(strings.TrimSpace(string(alert)))), Queue: queue, At: s.ledger.Now(), By: record.Actor, Reason: record.Reason}
	silence.Until = silence.At.Add(length)
	if err := s.checkSilence(&silence, length); err != nil {
		return Silence{}, err
	}
	s.silencing.Lock()
	defer s.silencing.Unlock()
	all := append(s.Silences(), silence)
	if len(all) > maxSilences {
		return Silence{}, refusal.New(refusal.Conflict, "there are %d silences, which is the limit; end some, or cover several queues with one pattern", maxSilences)
	}
	record.Verb, record.Detail = ledger.VerbSilence, silence.Scope()+" for "+Seconds.Format(length.Seconds())
	return silence, s.setSilences(ctx, all, record)
}

func (s *Service) checkSilence(silence *Silence, length time.Duration) error {
	rule := s.rule(silence.Alert)
	switch {
	case silence.Alert == "" && silence.Queue == "":
		return refusal.BadField("alert", "name an alert, a queue or both")
	case silence.Alert != "" && rule == nil:
		return refusal.BadField("alert", "%v", unknownAlert(s.options.Rules, string(silence.Alert)))
	case rule != nil && !rule.PerPlace && silence.Queue != "":
		return refusal.BadField("queue", "the alert %s is not about a queue; leave the queue out", rule.Name)
	case length <= 0 || length > MaxSilence:
		return refusal.BadField("for", "a silence lasts for more than no time, and for at most %s", Seconds.Format(MaxSilence.Seconds()))
	}
	if _, err := pattern.Parse(silence.Queue); err != nil && silence.Queue != "" {
		return refusal.BadField("queue", "%v", err)
	}
	return nil
}

// Unsilence ends a silence early. What it held back, and still fires, is then notified.
func (s *Service) Unsilence(ctx context.Context, record ledger.Action, id string) error {
	s.silencing.Lock()
	defer s.silencing.Unlock()
	all := s.Silences()
	i := slices.IndexFunc(all, func(silence Silence) bool { return strings.EqualFold(silence.ID, strings.TrimSpace(id)) })
	if i < 0 {
		return refusal.New(refusal.NotFound, "no silence in force has the id %.60q", id)
	}
	record.Verb, record.Detail = ledger.VerbUnsilence, all[i].Scope()
	return s.setSilences(ctx, slices.Delete(all, i, i+1), record)
}

// BlankSilences is for an erasure. It passes each silence's reason through blank, and drops those that have ended.
func (s *Service) BlankSilences(ctx context.Context, blank func(string) string) error {
	s.silencing.Lock()
	defer s.silencing.Unlock()
	all := s.Silences()
	for i := range all {
		all[i].Reason = blank(all[i].Reason)
	}
	return s.setSilences(ctx, all)
}

func (s *Service) setSilences(ctx context.Context, all []Silence, records ...ledger.Action) error {
	// Once the commit has been asked for, it must be waited for, or memory and ledger could differ.
	if err := s.silenceSnapshot.Save(context.WithoutCancel(ctx), all, records...); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.silences = all
	return nil
}
