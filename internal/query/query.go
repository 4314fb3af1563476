// Package query is every read that a page, a call or a command can make, and who may see what.
// A Reader is the only way in. What it returns is masked; true content comes from ops, with an audit record.
package query

import (
	"context"
	"errors"
	"net/http"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/auth"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/environment"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/retry"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/tap/wiretap"
	"github.com/tracker/tracker/internal/team"
)

// Parts are the running parts that reads and acts work with.
type Parts struct {
	Ledger    *ledger.Ledger
	Publisher *publisher.Publisher
	Replays   *replay.Service
	Captures  *capture.Service
	Stuck     *stuck.Service
	Health    *health.Service
	Checkup   *checkup.Checkup
	Alerts    *alert.Service
	Access    *auth.Service
	// Retries and Environments may be nil.
	Retries      *retry.Service
	Environments *environment.Watcher
	// Connections lists the wire tap's clients. It, or its result, is nil if the tap is off.
	Connections func() []wiretap.Connection
	// Member describes this node.
	Member ledger.Member
	// Mask says what is hidden from readers and their searches.
	Mask mask.Rules
	// Keys are the business keys. It may be nil.
	Keys *Keys
	// Links lead from a message to other systems.
	Links []Link
	// Teams gives the teams now configured. It may be nil.
	Teams func() team.Teams
}

// AllTeams are the teams now configured.
func (p Parts) AllTeams() team.Teams {
	if p.Teams == nil {
		return nil
	}
	return p.Teams()
}

// Scope is where an actor may now do what the least role may.
func (p Parts) Scope(who actor.Actor, least actor.Role) team.Scope {
	return p.AllTeams().Scope(who, least)
}

// Service hands out Readers. It is safe for concurrent use.
type Service struct {
	parts   Parts
	started message.Instant
	metrics http.Handler
}

// New returns a service.
func New(parts Parts) *Service {
	s := &Service{parts: parts, started: parts.Ledger.Now()}
	s.metrics = (&Reader{Service: s, scope: team.Everything()}).newMetrics()
	return s
}

// Changed is closed at the ledger's next change.
func (s *Service) Changed() <-chan struct{} { return s.parts.Ledger.Changed() }

// LedgerFailure is why the ledger cannot write, or nil if it can.
func (s *Service) LedgerFailure() error { return s.parts.Ledger.Failure() }

// Reader reads what one actor may see.
type Reader struct {
	*Service
	// folded reads what is there now, without first having the writer fold what has just been recorded.
	folded bool
	// scope is where who holds the least role, among the teams that were configured when the reader was made.
	scope team.Scope
	who   actor.Actor
	least actor.Role
	teams team.Teams
	// lookups is set during a series of them.
	lookups *ledger.Lookups
}

// As returns the reader for an actor, or refuses one who may read nothing.
func (s *Service) As(who actor.Actor) (*Reader, error) { return s.For(who, actor.Viewer) }

// Live is the reader for a view that is read again at each change, and so must make no work for the ledger's writer.
func (r *Reader) Live() *Reader {
	live := *r
	live.folded = true
	return &live
}

// catchUp lets counters include what the caller has just done. While the ledger cannot write, older ones will do.
func (r *Reader) catchUp(ctx context.Context) {
	if !r.folded && r.LedgerFailure() == nil {
		_ = r.parts.Ledger.Sync(ctx) // The read that follows reports anything that matters to it.
	}
}

// Explain is what the caller may be told of an error from a read or an act. It is nil if the error was not expected.
func Explain(err error) *refusal.Error {
	kind := refusal.Conflict
	switch {
	case refusal.Of(err) != nil:
		return refusal.Of(err)
	case errors.Is(err, ledger.ErrClosed), errors.Is(err, publisher.ErrClosed):
		return refusal.New(refusal.Unavailable, "Tracker is stopping")
	case errors.Is(err, ledger.ErrWrite):
		kind = refusal.Unavailable
	case errors.Is(err, ledger.ErrNotFound):
		kind = refusal.NotFound
	case errors.As(err, new(*alert.SendError)):
		kind = refusal.Upstream
	case !errors.Is(err, alert.ErrNoWebhook):
		return nil
	}
	return refusal.New(kind, "%s", err)
}
