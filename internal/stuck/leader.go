package stuck

// Among several nodes only the leader looks, since only it has watched the broker's counts. This file gets its reports to the others.

import (
	"context"
	"errors"
	"slices"

	"github.com/tracker/tracker/internal/broker/counts"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/verdict"
)

// NoLeader is the verdict on whatever only the leader can know, while none has said.
func NoLeader() verdict.Verdict {
	return verdict.Doubt("no node is leading just now, or it has not been heard from", "wait a few seconds")
}

// Packed is a Report on its way to another node, without the messages, which that node reads for itself.
type Packed struct {
	Report
	// Unlisted and Published hide the report's own.
	Unlisted  string
	Published struct{}
	IDs       [][]message.ID
}

// Pack returns nil for nil.
func (r *Report) Pack() *Packed {
	if r == nil {
		return nil
	}
	p := &Packed{Report: *r, IDs: make([][]message.ID, len(r.Groups))}
	if r.Unlisted != nil {
		p.Unlisted = r.Unlisted.Error()
	}
	for i := range r.Groups {
		for _, leg := range r.Groups[i].Legs {
			p.IDs[i] = append(p.IDs[i], leg.Item.ID)
		}
	}
	return p
}

// Unpack leaves out the legs of messages that the ledger no longer has. It returns nil for nil.
func (s *Service) Unpack(ctx context.Context, p *Packed) (*Report, error) {
	if p == nil {
		return nil, nil
	}
	r := p.Report
	if r.Groups = slices.Clone(r.Groups); p.Unlisted == counts.ErrNoManagement.Error() {
		r.Unlisted = counts.ErrNoManagement
	} else if p.Unlisted != "" {
		r.Unlisted = errors.New(p.Unlisted)
	}
	for i, ids := range p.IDs {
		if len(ids) == 0 {
			continue
		}
		legs := slices.Clone(r.Groups[i].Legs)
		for item, err := range s.ledger.Scan(ctx, ledger.Filter{IDs: ids, Folded: true}, ledger.OldestFirst) {
			if err != nil {
				return nil, err
			}
			if j := slices.Index(ids, item.ID); j >= 0 {
				legs[j].Item = new(item.Narrowed(legs[j].Queue)).Item()
			}
		}
		r.Groups[i].Legs = slices.DeleteFunc(legs, func(leg Leg) bool { return leg.Item == nil })
	}
	return &r, nil
}

// Answer looks for the other nodes until ctx ends. It is for the leader, once it has done TakeOver.
func (s *Service) Answer(ctx context.Context) { s.question.Answer(ctx) }

func (s *Service) answer(ctx context.Context, thresholds Thresholds) (*Packed, error) {
	r, err := s.look(ctx, thresholds, nil)
	return r.Pack(), err
}

func (s *Service) askLeader(ctx context.Context, thresholds Thresholds) (*Report, error) {
	packed, err := s.question.Ask(ctx, thresholds)
	if refused := refusal.Of(err); refused != nil && refused.Kind == refusal.Unavailable {
		return &Report{At: s.ledger.Now(), Version: s.ledger.Version(ctx), Thresholds: thresholds, Coverage: NoLeader(), Unlisted: errNotCounted}, nil
	} else if err != nil {
		return nil, err
	}
	return s.Unpack(ctx, packed)
}

// hasEnded reports whether a delivery's connection has ended with the Tracker that it went through.
func (p *pass) hasEnded(h hold) bool {
	if !p.ledger.IsShared() {
		return h.at < p.began
	}
	return !slices.ContainsFunc(p.nodes, func(n ledger.NodeStatus) bool { return n.Node == h.node })
}

// runningSince is when the oldest Tracker that is running began.
func (p *pass) runningSince() message.Instant {
	if len(p.nodes) == 0 {
		return p.began
	}
	return p.nodes[0].Started
}
