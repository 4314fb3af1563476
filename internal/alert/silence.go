package alert

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/team"
)

const (
	// MaxSilence is the longest that a silence may last.
	MaxSilence  = 30 * 24 * time.Hour
	maxSilences = 200

	silencesName = "silences"
)

// Silence holds back the notifications that some alerts fire, until a time. The pages still show them.
type Silence struct {
	ID string
	// Alert is empty for every alert, and Queue, a pattern of queues and exchanges, for every place.
	Alert      Name
	Queue      string
	At, Until  message.Instant
	By, Reason string
	// Teams, if there are any, limit it to their places, whatever its pattern.
	Teams []string `json:",omitempty"`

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
	if len(s.Teams) > 0 {
		scope += ", for " + strings.Join(s.Teams, " and ")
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
		if s.covers(silence, key.Place) {
			longest = new(*silence)
		}
	}
	return longest
}

func (s *Service) covers(silence *Silence, place topology.Destination) bool {
	if silence.Queue != "" && silence.pattern == nil {
		parsed, _ := pattern.Parse(silence.Queue) // It was checked when it was made.
		silence.pattern = &parsed
	}
	p := silence.pattern
	return (p == nil || place.Name != "" && p.Match(place.VHost, place.Owner().Name) != p.Exclude) &&
		(len(silence.Teams) == 0 || health.InScope(s.options.Teams().Named(silence.Teams), place))
}

// Silences lists those in force, oldest first.
func (s *Service) Silences() []Silence {
	s.hearSilences(0)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inForce(slices.Clone(s.silences))
}

func (s *Service) inForce(all []Silence) []Silence {
	now := s.ledger.Now()
	return slices.DeleteFunc(all, func(silence Silence) bool { return silence.Until <= now })
}

// hearSilences reads them again if another node may have changed them, unless that was done within some time.
// While the ledger cannot be read, those that are known stay in force.
func (s *Service) hearSilences(within time.Duration) {
	if !s.ledger.IsShared() || s.ledger.Failure() != nil {
		return
	}
	s.silencing.Lock()
	defer s.silencing.Unlock()
	if time.Since(s.silencesReadAt) >= within {
		_ = s.readSilences(context.Background())
	}
}

// readSilences needs the lock on silencing.
func (s *Service) readSilences(ctx context.Context) error {
	s.silencesReadAt = time.Now()
	_, all, err := ledger.OpenSnapshot[[]Silence](ctx, s.ledger, silencesName)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.silences = all
	}
	return err
}

// Silence puts one in force once its audit record is committed. It fills in that record's verb and detail.
// It is limited to the teams that have signed the record's source, if any have.
func (s *Service) Silence(ctx context.Context, record ledger.Action, alert Name, queue string, length time.Duration) (Silence, error) {
	silence := Silence{ID: rand.Text()[:8], Alert: Name(strings.ToLower(strings.TrimSpace(string(alert)))), Queue: queue, At: s.ledger.Now(), By: record.Actor, Reason: record.Reason}
	silence.Until, silence.Teams = silence.At.Add(length), team.Signed(record.Source)
	if err := s.checkSilence(&silence, length); err != nil {
		return Silence{}, err
	}
	record.Verb, record.Detail = ledger.VerbSilence, silence.Scope()+" for "+Seconds.Format(length.Seconds())
	return silence, s.changeSilences(ctx, func(all []Silence) ([]Silence, error) {
		if len(all) >= maxSilences {
			return nil, refusal.New(refusal.Conflict, "there are %d silences, which is the limit; end some, or cover several queues with one pattern", maxSilences)
		}
		return append(all, silence), nil
	}, record)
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
	case rule != nil && !rule.PerPlace && len(silence.Teams) > 0:
		return refusal.New(refusal.Forbidden, "the alert %s is about all of Tracker, so one team cannot silence it", rule.Name)
	case length <= 0 || length > MaxSilence:
		return refusal.BadField("for", "a silence lasts for more than no time, and for at most %s", Seconds.Format(MaxSilence.Seconds()))
	}
	if _, err := pattern.Parse(silence.Queue); err != nil && silence.Queue != "" {
		return refusal.BadField("queue", "%v", err)
	}
	return nil
}

// Unsilence ends a silence that was made for the view's teams. What it held back, and still fires, is then notified.
func (s View) Unsilence(ctx context.Context, record ledger.Action, id string) error {
	named := func(silence Silence) bool { return strings.EqualFold(silence.ID, strings.TrimSpace(id)) }
	notFound := refusal.New(refusal.NotFound, "no silence in force has the id %.60q", id)
	all := s.Service.Silences()
	i := slices.IndexFunc(all, named)
	if i < 0 || !slices.ContainsFunc(s.Silences(), named) {
		return notFound
	} else if !s.scope.HasTeams(all[i].Teams) {
		return refusal.New(refusal.Forbidden, "that silence was not made for %s alone, so it cannot be ended from there", s.scope)
	}
	record.Verb, record.Detail = ledger.VerbUnsilence, all[i].Scope()
	return s.changeSilences(ctx, func(all []Silence) ([]Silence, error) {
		if !slices.ContainsFunc(all, named) {
			return nil, notFound
		}
		return slices.DeleteFunc(all, named), nil
	}, record)
}

// BlankSilences is for an erasure. It passes each silence's reason through blank, and drops those that have ended.
func (s *Service) BlankSilences(ctx context.Context, blank func(string) string) error {
	return s.changeSilences(ctx, func(all []Silence) ([]Silence, error) {
		for i := range all {
			all[i].Reason = blank(all[i].Reason)
		}
		return all, nil
	})
}

// changeSilences gives change those in force, as the ledger has them when it commits.
func (s *Service) changeSilences(ctx context.Context, change func([]Silence) ([]Silence, error), records ...ledger.Action) error {
	s.silencing.Lock()
	defer s.silencing.Unlock()
	// Once the commit has been asked for, it must be waited for, or memory and ledger could differ.
	all, err := ledger.ChangeSnapshot(context.WithoutCancel(ctx), s.ledger, silencesName, func(all []Silence) ([]Silence, error) { return change(s.inForce(all)) }, records...)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.silences = all
	}
	return err
}
