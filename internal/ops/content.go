package ops

import (
	"context"
	"slices"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/team"
)

// Reveal opens one of a message's contents with nothing masked. It puts the errors, as they came, in the item too.
func (s *Service) Reveal(ctx context.Context, by actor.Actor, item *query.Item, ref message.ContentRef) (query.Content, error) {
	scope, err := s.auditReveal(ctx, by, item, ref)
	if err != nil {
		return query.Content{}, err
	}
	revealed, err := s.parts.Ledger.RevealIn(ctx, scope.Limit(), item.ID)
	if err != nil {
		return query.Content{}, err
	}
	content, err := s.parts.Open(ctx, item, ref)
	for _, e := range revealed.Events {
		masked := !slices.ContainsFunc(item.Events, func(shown message.Event) bool { return shown.Reason == e.Reason })
		if masked && !slices.Contains(content.Errors, e.Reason) {
			content.Errors = append(content.Errors, e.Reason)
		}
	}
	*item = *revealed
	return content, err
}

// RevealBytes returns one of a message's contents exactly as it is stored, to download or to edit.
func (s *Service) RevealBytes(ctx context.Context, by actor.Actor, item *query.Item, ref message.ContentRef) (message.Content, error) {
	content, err := s.parts.Ledger.Content(ctx, ref)
	if err == nil {
		_, err = s.auditReveal(ctx, by, item, ref)
	}
	if err != nil {
		return message.Content{}, err
	}
	return content, nil
}

func (s *Service) auditReveal(ctx context.Context, by actor.Actor, item *query.Item, ref message.ContentRef) (team.Scope, error) {
	reader, err := s.begin(by, Reveal)
	if err == nil {
		err = checkContent(ctx, reader, item, ref)
	}
	if err != nil {
		return team.Scope{}, err
	}
	return reader.Scope(), s.parts.Ledger.Audit(ctx, auditRecord(signed(by, reader), ledger.VerbReveal, "", "id="+item.ID.String()))
}

// StartEdit replays an edit of one leg. apply is given the true content, and may show it to nobody.
func (s *Service) StartEdit(ctx context.Context, by actor.Actor, r JobRequest, leg *message.Leg, apply func(message.Content) (*message.Content, error)) (job query.Job, err error) {
	if err := s.Allow(by, Replay); err != nil {
		return job, err
	}
	original, err := s.parts.Ledger.Content(ctx, leg.Copy.Content)
	if err != nil {
		return job, err
	}
	if r.Edit, err = apply(original); err != nil {
		return job, err
	}
	return s.Start(ctx, by, r)
}
