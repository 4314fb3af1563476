package health

import (
	"slices"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/team"
	"github.com/tracker/tracker/internal/verdict"
)

// In returns the part of the report that a scope may see. The state of the broker and of the ledger concerns every team.
func (r *Report) In(scope team.Scope) *Report {
	if scope.IsEverything() {
		return r
	}
	own := *r
	own.Queues, own.Exchanges, own.sharedCapture = nil, nil, r.SharedCaptureIn(scope)
	own.Stuck, own.Coverage, own.Storage = r.Stuck.In(scope), verdict.Worst(r.CoverageIn(scope), own.sharedCapture), StorageIn(scope, r.Storage)
	for record := range r.Records {
		switch {
		case !InScope(scope, record.Destination):
		case record.IsExchange:
			own.Exchanges = append(own.Exchanges, record)
		default:
			own.Queues = append(own.Queues, record)
		}
	}
	if r.unreachableVHost != "" && !own.HasVHost(r.unreachableVHost) {
		own.Reachable.Verdict = verdict.Bad("one of Tracker's connections to the broker is failing")
	}
	return &own
}

// InScope reports whether a scope has a record's place.
func InScope(scope team.Scope, place topology.Destination) bool {
	place = place.Owner()
	return scope.Has(place.VHost, place.Name, place.IsExchange)
}

// SharedCaptureIn is unknown if a team's dead letters may be waiting in a queue that it cannot see.
func (r *Report) SharedCaptureIn(scope team.Scope) verdict.Verdict {
	for _, q := range r.Queues {
		if slices.Contains(r.Uncaptured, q.VHost) && InScope(scope, q.Destination) {
			return verdict.Doubt("the capture of a shared queue does not work, so dead letters may be missing", "ask someone who sees all teams to mend it")
		}
	}
	return verdict.Good()
}

// CoverageIn is Coverage for a scope.
func (r *Report) CoverageIn(scope team.Scope) verdict.Verdict {
	if r.Stuck == nil {
		return r.Coverage
	}
	return verdict.Worst(r.Evidence, r.Stuck.CoverageIn(scope))
}

// HasVHost reports whether any record is in a vhost.
func (r *Report) HasVHost(vhost string) bool {
	for record := range r.Records {
		if record.VHost == vhost {
			return true
		}
	}
	return false
}

// StorageIn tells a team that the ledger is damaged or full, but not which messages or how many that has cost.
func StorageIn(scope team.Scope, storage ledger.Health) ledger.Health {
	if scope.IsEverything() {
		return storage
	}
	if listed := storage.Damage.Listed; len(listed) > 0 {
		storage.Damage.Listed = []ledger.Damage{{At: listed[0].At, Detail: "someone who sees all teams can see what was lost"}}
	}
	if storage.Damage.Messages = 0; storage.Removal != nil {
		storage.Removal = &ledger.Action{At: storage.Removal.At, Verb: storage.Removal.Verb, Detail: "removed failures, which may have been of any team"}
	}
	return storage
}
