package ops

import (
	"context"
	"strings"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/timetext"
)

// SilenceRequest is a silence as a person types it. Queue is a pattern, and For a length of time.
type SilenceRequest struct{ Alert, Queue, For, Reason string }

// Silence holds back the notifications of some alerts for a time.
func (s *Service) Silence(ctx context.Context, by actor.Actor, r SilenceRequest) (alert.Silence, error) {
	if _, err := s.within(&by, Silence); err != nil {
		return alert.Silence{}, err
	}
	length, err := timetext.ParseDuration(r.For)
	if err != nil {
		return alert.Silence{}, refusal.BadField("for", "say for how long, such as 90m or 2 days; %.60q is not a length of time", r.For)
	}
	reason, err := checkReason(r.Reason, "a silence")
	if err != nil {
		return alert.Silence{}, err
	}
	return s.parts.Alerts.Silence(ctx, auditRecord(by, "", reason, ""), alert.Name(r.Alert), strings.TrimSpace(r.Queue), length)
}

// Unsilence ends a silence early.
func (s *Service) Unsilence(ctx context.Context, by actor.Actor, id, reason string) (err error) {
	scope, err := s.within(&by, Silence)
	if err != nil {
		return err
	}
	if reason, err = checkReason(reason, ""); err != nil {
		return err
	}
	return s.parts.Alerts.In(scope).Unsilence(ctx, auditRecord(by, "", reason, ""), id)
}
