package stuck

import (
	"context"
	"slices"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/team"
	"github.com/tracker/tracker/internal/verdict"
)

// In returns the part of the report that a scope may see.
func (r *Report) In(scope team.Scope) *Report {
	if r == nil || scope.IsEverything() {
		return r
	}
	own := *r
	own.Queues, own.Groups, own.Published, own.Unseen, own.Coverage = nil, nil, nil, nil, r.CoverageIn(scope)
	for i := range r.Queues {
		if q := &r.Queues[i]; scope.HasQueue(q.VHost, q.Name) {
			own.Queues = append(own.Queues, *q)
		}
	}
	for _, g := range r.Groups {
		if scope.HasQueue(g.VHost, g.Name) {
			g.Legs = slices.Clone(g.Legs)
			for i := range g.Legs {
				g.Legs[i].Item = g.Legs[i].Item.Within(&scope)
			}
			own.Groups = append(own.Groups, g)
		}
	}
	return &own
}

// CoverageIn is Coverage for a scope. Another team's exchange may lead to one of its queues, so that doubt stays, without the name.
func (r *Report) CoverageIn(scope team.Scope) verdict.Verdict {
	if len(r.Unseen) == 0 {
		return r.Coverage
	} else if i := slices.IndexFunc(r.Unseen, func(p topology.Place) bool { return scope.HasExchange(p.VHost, p.Name) }); i >= 0 {
		return unseenDoubt(r.Unseen[i].Name)
	}
	return unseenDoubt("an exchange")
}

// MayCopy reports whether a scope has the queue of a copy, and the message is known or inferred to have gone there.
func (s *Service) MayCopy(ctx context.Context, scope team.Scope, c Copy) (bool, error) {
	for item, err := range s.ledger.Scan(ctx, ledger.Filter{IDs: []message.ID{c.ID}}, ledger.NewestFirst) {
		if err != nil {
			return false, err
		}
		_, reaches := s.topology.Reaches(item.Exchange, item.RoutingKey, topology.Place{VHost: item.VHost, Name: c.Queue})
		return scope.HasQueue(item.VHost, c.Queue) && (reaches || item.Summary.Leg(c.Queue) != nil), nil
	}
	return false, nil
}
