package query

// This file is a Reader's scope: all of Tracker, or what some teams own.

import (
	"context"
	"fmt"
	"slices"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/team"
)

// maxRecounted bounds the legs that a count reads because counters cannot tell which leg is a team's worst.
const maxRecounted = 1000

// For returns the reader of what an actor may do the least role's acts on, or refuses one who holds it nowhere.
func (s *Service) For(who actor.Actor, least actor.Role) (*Reader, error) {
	teams := s.parts.AllTeams()
	scope, err := teams.Require(who, least)
	if err != nil {
		return nil, err
	}
	return &Reader{Service: s, who: who, least: least, teams: teams, scope: scope}, nil
}

// Teams are the teams now configured.
func (s *Service) Teams() team.Teams { return s.parts.AllTeams() }

// Scope is what the reader may see.
func (r *Reader) Scope() team.Scope { return r.scope }

// Sight is the same for two readers only if they see the same, and are offered the same acts.
func (r *Reader) Sight() string {
	if r.who.View == "" && len(r.who.Teams) == 0 {
		return string(r.who.Role)
	}
	return fmt.Sprintf("%q %q %q %q", r.who.Role, r.who.View, r.who.Teams, r.teams.Named(r.teams.Held(r.who, actor.Viewer)).Patterns())
}

// wider reads all that the actor may see, in any view and with any role. It is nil if that is no more than r does.
func (r *Reader) wider() *Reader {
	wide, who := *r, r.who
	who.View = ""
	if wide.scope = r.teams.Scope(who, actor.Viewer); slices.Equal(wide.scope.Names(), r.scope.Names()) {
		return nil
	}
	return &wide
}

// outside says why something that the actor may see is not in the scope.
func (r *Reader) outside(what string) error {
	if r.who.View != "" {
		return refusal.New(refusal.Forbidden, "%s does not belong to %s, whose view you are in; switch the team in the top bar", what, r.scope)
	}
	return refusal.New(refusal.Forbidden, "%s does not belong to %s; this needs the %s role in the team that owns it, and %s has %s", what, r.scope, r.least, r.who.Name, r.who.Roles())
}

// CheckReach refuses a filter that matches nothing in the scope, and something else that the actor may see.
// What they may not see gives no answer here, so that it cannot be told from what is not there.
func (r *Reader) CheckReach(ctx context.Context, f ledger.Filter) error {
	wide := r.wider()
	if wide == nil {
		return nil
	}
	if own, err := r.first(ctx, f); own != nil || err != nil {
		return err
	} else if other, err := wide.first(ctx, f); other == nil {
		return err
	}
	if len(f.IDs) == 1 {
		return r.outside("message " + f.IDs[0].String())
	}
	return r.outside("what this selects")
}

// CheckQueue refuses a queue that is not in the scope. It goes by the name alone.
func (r *Reader) CheckQueue(vhost, queue string) error {
	if r.scope.HasQueue(vhost, queue) {
		return nil
	} else if wide := r.wider(); wide != nil && wide.scope.HasQueue(vhost, queue) {
		return r.outside("that queue")
	}
	return refusal.New(refusal.Forbidden, "that queue does not belong to %s", r.scope)
}

// scopedStates counts messages by the worst of their legs in the scope. Counters mark only the worst of all legs,
// which serves unless an exchange feeds both another team and several of the scope's queues.
func (r *Reader) scopedStates(ctx context.Context, f ledger.Filter) (map[message.State]int, error) {
	r.catchUp(ctx)
	read := r.parts.Ledger.RouteCounts
	if f.Cause != "" {
		read = func(ctx context.Context) ([]ledger.Facet, error) { return r.parts.Ledger.Facets(ctx) }
	}
	facets, err := read(ctx)
	if err != nil {
		return nil, err
	}
	type origin struct{ vhost, exchange string }
	type feeds struct {
		queue           string
		own             bool
		several, others bool
		// legs and leads count the scope's legs that fit the filter, by state.
		legs, leads map[message.State]int
	}
	origins := map[origin]*feeds{}
	f = r.selects(f)
	for i := range facets {
		facet := &facets[i]
		o := origins[origin{facet.VHost, facet.Exchange}]
		if o == nil {
			o = &feeds{legs: map[message.State]int{}, leads: map[message.State]int{}}
			origins[origin{facet.VHost, facet.Exchange}] = o
		}
		if !facet.Owner().In(f.Scope) {
			o.others = true
			continue
		}
		o.several, o.queue, o.own = o.several || o.own && o.queue != facet.Queue, facet.Queue, true
		if f.HasFacet(facet) {
			if o.legs[facet.State] += facet.Count; facet.Lead {
				o.leads[facet.State] += facet.Count
			}
		}
	}
	counts, budget := map[message.State]int{}, maxRecounted
	for _, state := range slices.Backward(message.States()) {
		var doubtful []origin
		legs := 0
		for from, o := range origins {
			switch {
			case !o.others:
				counts[state] += o.leads[state]
			case !o.several || o.legs[state] == o.leads[state]:
				counts[state] += o.legs[state]
			default:
				doubtful, legs = append(doubtful, from), legs+o.legs[state]
			}
		}
		if legs > budget {
			counts[state] += legs // Each queue's copy counts, as it does when queues are named.
			doubtful, legs = nil, 0
		}
		budget -= legs
		for _, from := range doubtful {
			again := ledger.Filter{State: state, VHost: from.vhost, Exchange: from.exchange, Cause: f.Cause, Scope: f.Scope, Folded: true, Transient: true}
			for _, err := range r.parts.Ledger.Scan(ctx, again, ledger.NewestFirst) {
				if counts[state]++; err != nil {
					return nil, err
				}
			}
		}
		if counts[state] == 0 {
			delete(counts, state)
		}
	}
	return counts, nil
}
