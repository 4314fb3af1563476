package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
)

// MaxNote is the most characters in a group's note.
const MaxNote = ledger.MaxNote

// StartCapture starts or resumes the capture of one queue.
func (s *Service) StartCapture(ctx context.Context, by actor.Actor, spec capture.Spec, reason string) (err error) {
	reader, err := s.begin(by, Capture)
	if err != nil {
		return err
	} else if err := reader.CheckQueue(cmp.Or(spec.VHost, s.parts.Publisher.VHost()), spec.Queue); err != nil {
		return err
	}
	if reason, err = checkReason(reason, ""); err != nil {
		return err
	}
	return s.parts.Captures.Start(ctx, by, spec, reason)
}

// StopCapture stops the capture of one queue until an admin starts it again.
func (s *Service) StopCapture(ctx context.Context, by actor.Actor, target capture.Target, reason string) error {
	reader, err := s.begin(by, Capture)
	if err != nil {
		return err
	}
	if reason, err = checkReason(reason, ""); err != nil {
		return err
	}
	if err := reader.CheckQueue(target.VHost, target.Queue); err != nil {
		return err
	} else if !slices.ContainsFunc(reader.Captures(), func(s capture.Status) bool { return s.Target == target }) {
		return refusal.New(refusal.NotFound, "%s is not captured", target)
	}
	return s.parts.Captures.Stop(ctx, by, target, reason)
}

// SetNote replaces the note of the group that a filter names, or removes it if text is blank.
// Someone else's note goes only if replaces is its text, which shows that it has been read.
func (s *Service) SetNote(ctx context.Context, by actor.Actor, f query.Filter, text, replaces string) error {
	reader, err := s.begin(by, Note)
	if err != nil {
		return err
	}
	group, named := f.Group()
	if text = strings.TrimSpace(text); f.Queues != nil {
		return refusal.BadField("queue", `a note is for one queue, and this is a pattern; write a * that is part of the name as \*, and a leading ! as \!`)
	} else if !named {
		return refusal.Invalidf("a note belongs to a group: give its state, vhost, queue and cause")
	} else if utf8.RuneCountInString(text) > MaxNote {
		return refusal.BadField("note", "the note is longer than the limit of %d characters", MaxNote)
	} else if err := reader.CheckQueue(group.VHost, group.Queue); err != nil {
		return err
	}
	return s.parts.Ledger.SetGroupNote(ctx, group, text, by.Name, by.Source, func(present *ledger.GroupNote) error {
		if present == nil || present.Actor == by.Name || slices.Equal(strings.Fields(present.Text), strings.Fields(replaces)) {
			return nil
		}
		return &refusal.Error{Kind: refusal.Conflict, Code: refusal.NoteExists, Field: "note", Text: fmt.Sprintf(
			`%s has left the note %q, so nothing was changed; to replace it, give its text as "replaces" (--replaces)`, present.Actor, present.Text)}
	})
}

// TestWebhook sends a test notification, and waits for the answer.
func (s *Service) TestWebhook(ctx context.Context, by actor.Actor) error {
	scope, err := s.within(&by, TestWebhook)
	if err != nil {
		return err
	}
	return s.parts.Alerts.In(scope).Test(ctx, by.Name, by.Source)
}
