// Package ops is every act that a page, a call or a command can ask for. Who may do it, whether it needs a reason,
// and what its audit record says are each decided here, once. Showing true content is an act too.
package ops

import (
	"cmp"
	"log/slog"
	"strings"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/replay"
)

// Act is something that a role may or may not do.
type Act string

// The acts. Those of jobs have the names of their verbs.
const (
	Publish        Act = "publish"
	ReportError    Act = "report an error"
	Replay             = Act(ledger.VerbReplay)
	Kill               = Act(ledger.VerbKill)
	Restore            = Act(ledger.VerbRestore)
	Steer          Act = "steer a job"
	Approve        Act = "approve or decline a job"
	SteerRule      Act = "pause or resume a retry rule"
	Note           Act = "leave a note"
	Reveal         Act = "reveal"
	Export         Act = "export"
	Import         Act = "import"
	Erase          Act = "erase"
	Capture        Act = "start or stop a capture"
	Silence        Act = "silence an alert"
	TestWebhook    Act = "test the webhook"
	ManageAccess   Act = "manage users and tokens"
	ChangePassword Act = "change their password"
)

// Least is the least role that may do the act.
func (a Act) Least() actor.Role {
	switch a {
	case Publish, ReportError:
		return actor.Publisher
	case ChangePassword:
		return actor.Viewer
	case Replay, Kill, Restore, Steer, Approve, SteerRule, Note, Silence, Reveal, Export:
		return actor.Operator
	default:
		return actor.Admin
	}
}

// Service carries out acts. It is safe for concurrent use.
type Service struct {
	parts    query.Parts
	queries  *query.Service
	readOnly bool
	log      *slog.Logger
	formats  func() format.CustomFormats
}

// Options are a Service's settings.
type Options struct {
	// ReadOnly refuses every act.
	ReadOnly bool
	Logger   *slog.Logger
	// Formats, if set, gives the configured error formats, with which an import reads letters.
	Formats func() format.CustomFormats
}

// New returns a service. Error reports that come before their messages are attached only while Run runs.
func New(parts query.Parts, queries *query.Service, options Options) *Service {
	return &Service{parts: parts, queries: queries, readOnly: options.ReadOnly, formats: options.Formats, log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler))}
}

// ReadOnly reports whether every act is refused.
func (s *Service) ReadOnly() bool { return s.readOnly }

// Allow refuses an act that an actor may not do. Every act begins with it; pages also ask it what to offer.
func (s *Service) Allow(by actor.Actor, act Act) error {
	_, err := s.within(&by, act)
	return err
}

// begin is Allow for an act that reads. Its reader sees only what the actor may do the act on.
func (s *Service) begin(by actor.Actor, act Act) (*query.Reader, error) {
	if err := s.Allow(by, act); err != nil {
		return nil, err
	}
	return s.queries.For(by, act.Least())
}

// checkReason returns a reason as it is to be recorded. If one is needed, neededFor says for what.
func checkReason(reason, neededFor string) (string, error) {
	switch reason = strings.TrimSpace(reason); {
	case reason == "" && neededFor != "":
		return "", refusal.BadField("reason", "give a reason, which %s needs", neededFor)
	case len(reason) > replay.MaxReason:
		return "", refusal.BadField("reason", "the reason has %d bytes, and may have %d", len(reason), replay.MaxReason)
	}
	return reason, nil
}

func auditRecord(by actor.Actor, verb ledger.Verb, reason, detail string) ledger.Action {
	return ledger.Action{Verb: verb, Actor: by.Name, Source: by.Source, Reason: reason, Detail: detail}
}

// NoteUnrecordedSignIn makes an idle ledger try to write. Until it has, the pages would not say why a person is only a viewer.
func (s *Service) NoteUnrecordedSignIn(name string) {
	s.parts.Ledger.Note(ledger.Notice{At: s.parts.Ledger.Now(), Actor: name, Text: "signed in while the ledger could not write"})
}
