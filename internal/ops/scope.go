package ops

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/team"
)

// keepsToTeams reports whether the act has been made to stay within a scope. Any other needs its role in all of Tracker.
func (a Act) keepsToTeams() bool {
	return slices.Contains([]Act{Publish, ReportError, Replay, Kill, Restore, Steer, Approve, SteerRule, Note, Reveal, Export, Erase, Capture, Silence, TestWebhook, ChangePassword}, a)
}

// Scope is where an actor may do the act. It refuses one who may do it nowhere.
func (a Act) Scope(teams team.Teams, by actor.Actor) (team.Scope, error) {
	if a.keepsToTeams() {
		return teams.Require(by, a.Least())
	} else if err := by.Needs(a.Least()); err != nil {
		return team.Scope{}, err
	} else if by.View != "" && a == Import {
		return team.Scope{}, refusal.New(refusal.Forbidden, "this can reach any team's messages, so it is not done in one team's view; switch to all teams in the top bar")
	}
	return team.Everything(), nil
}

// within is Allow that returns where the actor may act, and makes their audit records say so.
func (s *Service) within(by *actor.Actor, act Act) (team.Scope, error) {
	if s.readOnly {
		return team.Scope{}, refusal.New(refusal.Forbidden, "this server is read-only, so nothing was done; it takes a restart without --read-only")
	}
	scope, err := act.Scope(s.parts.AllTeams(), *by)
	by.Source = scope.Sign(by.Source)
	return scope, err
}

// signed is the actor, as the audit records of what they do through a reader name them.
func signed(by actor.Actor, reader *query.Reader) actor.Actor {
	by.Source = reader.Scope().Sign(by.Source)
	return by
}

// mayIn reports whether an actor may do an act in a queue.
func (s *Service) mayIn(by actor.Actor, act Act, vhost, queue string) bool {
	scope, err := s.within(&by, act)
	return err == nil && scope.HasQueue(vhost, queue)
}

// ownKey keeps one team's idempotency keys apart from another's.
func ownKey(scope team.Scope, key string) string {
	if key == "" || scope.IsEverything() || replay.CheckKey(key) != nil {
		return key
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", scope.Names(), key)))
}

// checkContent refuses a message's content that only a queue outside the reader's scope had. A viewer's scope may be the wider.
func checkContent(ctx context.Context, reader *query.Reader, item *query.Item, ref message.ContentRef) error {
	if reader.Scope().IsEverything() {
		return nil
	}
	own, err := reader.Message(ctx, item.ID.String())
	if err != nil {
		return err
	}
	// A content keeps its checksum and sizes when it is moved.
	same := func(c message.Copy) bool { return c.Content.Sum == ref.Sum && c.Content.Size() == ref.Size() }
	if !ref.Stored() || same(own.Copy) || slices.ContainsFunc(own.Summary.Legs, func(leg message.Leg) bool { return same(leg.Copy) }) ||
		slices.ContainsFunc(own.Events, func(e message.Event) bool { return e.Copy != nil && same(*e.Copy) }) {
		return nil
	}
	return refusal.New(refusal.Forbidden, "that copy of the message does not belong to %s; revealing it needs the %s role in the team that owns its queue", reader.Scope(), Reveal.Least())
}
