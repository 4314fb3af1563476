package ledger

// This file limits messages, counters and jobs to a team's scope.

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/team"
)

const (
	// addressedPrefix starts the exchange under which facets and rollups count a publish to the default exchange, and its
	// routing key ends it: that key alone says whose the publish is. Brokers reserve such names.
	addressedPrefix = message.DefaultExchange + " "
	// maxAddressed is how many such routes a full rollup keeps apart.
	maxAddressed = 100

	// maxScopeNames bounds the names in one statement. Past it, a scope is applied to each message alone.
	maxScopeNames = 2000
	// maxJobOwners bounds the places that a job remembers having drawn from.
	maxJobOwners = 200

	// otherTeamsQueue stands for a queue that is out of scope, where an event names one.
	otherTeamsQueue = "(another team's queue)"
)

// countedExchange is the exchange under which a message is counted in a queue or, with none, as a publish.
func (item *Item) countedExchange(queue string) string {
	if queue != "" || item.addressed() == "" {
		return item.ExchangeName()
	}
	return addressedPrefix + item.RoutingKey
}

// addressed is the queue that a publish to the default exchange names, or empty.
func (item *Item) addressed() string {
	// Keys that start with amq. are reply addresses, which have no bound. One that is not text names no team's queue.
	if key := item.RoutingKey; item.Exchange == "" && !strings.HasPrefix(key, "amq.") && utf8.ValidString(key) && !strings.Contains(key, "\x00") {
		return key
	}
	return ""
}

// splitExchange undoes countedExchange.
func splitExchange(counted string) (exchange, addressed string) {
	if key, found := strings.CutPrefix(counted, addressedPrefix); found {
		return message.DefaultExchange, key
	}
	return counted, ""
}

// Owner is the queue or exchange whose teams a leg belongs to. The zero Owner is no team's.
type Owner struct {
	VHost      string `json:"vhost"`
	Name       string `json:"name"`
	IsExchange bool   `json:"exchange,omitempty"`
}

// ownerOf is the leg's queue or, with none, the exchange. For the default exchange it is the queue that was addressed.
func ownerOf(vhost, exchange, addressed, queue string) Owner {
	if queue != "" || exchange == message.DefaultExchange {
		return Owner{VHost: vhost, Name: cmp.Or(queue, addressed)}
	}
	return Owner{vhost, exchange, true}
}

// In reports whether a scope has it. A nil scope has everything.
func (o Owner) In(scope *team.Scope) bool {
	return scope == nil || scope.Has(o.VHost, o.Name, o.IsExchange)
}

// OwnerOf says whose the message's leg in a queue is. That of a dead letter whose queue is unknown is where it was captured.
func (item *Item) OwnerOf(queue string) Owner {
	return ownerOf(item.VHost, item.ExchangeName(), item.addressed(), queue)
}

// Owner says whose the facet's legs are.
func (f *Facet) Owner() Owner { return ownerOf(f.VHost, f.Exchange, f.Addressed, f.Queue) }

// RouteCounts is a quicker Facets for counting by route and state. They have no cause, flags or times.
func (l *Ledger) RouteCounts(ctx context.Context) ([]Facet, error) {
	facets, err := selectAll(ctx, l.reads, func(f *Facet) []any { return []any{&f.VHost, &f.Exchange, &f.Queue, &f.State, &f.Lead, &f.Count} },
		"SELECT vhost, exchange, queue, state, lead, n FROM facets WHERE state > 0")
	if err != nil {
		return nil, fmt.Errorf("count legs: %w", err)
	}
	for i := range facets {
		facets[i].Exchange, facets[i].Addressed = splitExchange(facets[i].Exchange)
	}
	return facets, nil
}

// IsWhollyIn reports whether every leg is in a scope.
func (item *Item) IsWhollyIn(scope *team.Scope) bool {
	return !item.narrowed && !slices.ContainsFunc(item.Summary.Legs, func(leg message.Leg) bool { return !item.OwnerOf(leg.Queue).In(scope) })
}

// Within returns a copy that shows only what a scope may see. With no leg left, it shows as a publish that the broker has.
func (item *Item) Within(scope *team.Scope) *Item {
	c, s := *item, &item.Summary
	c.Events, c.Summary = slices.Clone(item.Events), message.Summary{
		Legs: slices.Clone(s.Legs), Publishes: slices.Clone(s.Publishes), Compensations: slices.Clone(s.Compensations), Deaths: slices.Clone(s.Deaths),
	}
	if !c.narrow(scope) {
		c.Summary.Legs = []message.Leg{{State: message.StateConfirmed, Since: c.At, Copy: c.Copy}}
	}
	return &c
}

// narrow takes out of a derived item all that happened in other teams' queues, and reports whether any leg is left.
// The legs that stay are not derived again, so each is as the counters and the writer have it.
func (item *Item) narrow(scope *team.Scope) bool {
	if scope == nil {
		return true
	}
	last, wasOut := "", !item.OwnerOf("").In(scope)
	publishOut := wasOut
	out := func(queue string) bool {
		if queue == "" {
			return publishOut
		} else if queue != last {
			last, wasOut = queue, !scope.HasQueue(item.VHost, queue)
		}
		return wasOut
	}
	s, legs := &item.Summary, len(item.Summary.Legs)
	s.Legs = slices.DeleteFunc(s.Legs, func(leg message.Leg) bool { return out(leg.Queue) })
	s.Compensations = slices.DeleteFunc(s.Compensations, func(c message.Compensation) bool { return out(c.Queue) })
	s.Deaths = slices.DeleteFunc(s.Deaths, func(d message.Death) bool { return out(d.Queue) })
	s.Publishes = slices.DeleteFunc(s.Publishes, func(p message.Publish) bool { return p.Queue != "" && out(p.Queue) })
	s.Undone, item.extraCopies, item.narrowed = nil, item.extraCopies[:0], len(s.Legs) < legs

	foreignLetter := item.beganAsLetter(out)
	// The publish is part of every leg's story, apart from what another team's operators did to it.
	item.Events = slices.DeleteFunc(item.Events, func(e message.Event) bool {
		return out(e.Queue) && (e.Queue != "" || e.Kind == message.Replayed || e.Kind == message.Killed || e.Kind == message.Restored)
	})
	for i := range item.Events {
		switch e := &item.Events[i]; {
		case e.Queue == "" && publishOut:
			e.Action = 0
		case e.Kind == message.Replayed && e.Target != "" && out(e.Target):
			e.Target = otherTeamsQueue
		}
	}
	for i := range s.Legs {
		leg := &s.Legs[i]
		if leg.Target != "" && out(leg.Target) {
			leg.Target = otherTeamsQueue
		}
		if foreignLetter && leg.Copy.Content == item.Content {
			leg.Copy.Content = message.ContentRef{}
		}
	}
	if foreignLetter {
		if item.Content = (message.ContentRef{}); len(item.Events) > 0 {
			item.At = item.Events[0].At
		}
	}
	return len(s.Legs) > 0
}

// beganAsLetter reports whether the message was first seen as a dead letter of some queues, and of no other.
// That letter is then its content, with the error in its headers.
func (item *Item) beganAsLetter(of func(queue string) bool) bool {
	if item.Accepted || len(item.Events) == 0 || firstSend(item) != 0 {
		return false
	}
	first := slices.MinFunc(item.Events, func(a, b message.Event) int { return cmp.Compare(a.Version, b.Version) }).Version
	began := false
	for i := range item.Events {
		e := &item.Events[i]
		if e.Kind != message.DeadLettered || e.Copy != nil && e.Copy.Content.Stored() && e.Copy.Content.Sum != item.Content.Sum {
			continue
		} else if !of(e.Queue) {
			return false
		}
		began = began || e.Version == first
	}
	return began
}

// scopeNames are the vhosts, queues and counted exchanges of the facets that a filter's scope and patterns allow. Names outlast a long read, and facets' numbers may not.
type scopeNames struct{ vhosts, queues, exchanges []any }

// withScopeNames returns the filter with which indexes can pass over the pages that hold nothing of its Scope, Queues or Exchanges.
func (l *Ledger) withScopeNames(ctx context.Context, f *Filter) (*Filter, error) {
	if f.Scope == nil && f.Queues == nil && f.Exchanges == nil || f.Queue != "" && f.Queue != NoQueue || f.IDs != nil || f.AnyIDs != nil || f.MessageID != "" || f.CorrelationID != "" {
		return f, nil
	}
	query, args := "SELECT DISTINCT vhost, CASE WHEN queue = '' THEN exchange ELSE '' END, queue FROM facets", []any{}
	if f.Exchanges != nil {
		query = "SELECT DISTINCT vhost, exchange, queue FROM facets"
	}
	if f.State != 0 {
		query, args = query+" WHERE state = ?", append(args, f.State)
	}
	routes, err := readable(selectAll(ctx, l.reads, func(r *Route) []any { return []any{&r.VHost, &r.Exchange, &r.Queue} }, query, args...))
	if err != nil {
		return f, err
	}
	// No facet has the name NoQueue, which keeps each list from being empty. An earlier release counted no routing keys.
	vhosts, queues, exchanges := map[any]bool{NoQueue: true}, map[any]bool{NoQueue: true}, map[any]bool{message.DefaultExchange: true}
	foreign := false
	for _, r := range routes {
		switch exchange, addressed := splitExchange(r.Exchange); {
		case f.Exchanges != nil && !f.Exchanges.Match(r.VHost, exchange):
			foreign = true
		case r.Queue == "" && r.Exchange == message.DefaultExchange:
			vhosts[r.VHost] = true
		case !ownerOf(r.VHost, exchange, addressed, r.Queue).In(f.Scope),
			r.Queue != AnyServerNamed && !fits(f.Queues, r.VHost, cmp.Or(r.Queue, NoQueue)):
			foreign = true
		case r.Queue == "":
			vhosts[r.VHost], exchanges[r.Exchange] = true, true
		default:
			vhosts[r.VHost], queues[r.Queue] = true, true
		}
	}
	if !foreign || len(vhosts)+len(queues)+len(exchanges) > maxScopeNames {
		return f, nil
	}
	named := *f
	named.names = &scopeNames{slices.Collect(maps.Keys(vhosts)), slices.Collect(maps.Keys(queues)), slices.Collect(maps.Keys(exchanges))}
	return &named, nil
}

// condition selects facets.
func (n *scopeNames) condition() (string, []any) {
	vhostList, vhosts := paddedList(n.vhosts)
	queueList, queues := paddedList(n.queues)
	exchangeList, exchanges := paddedList(n.exchanges)
	return "vhost IN " + vhostList + " AND (queue IN " + queueList + " OR queue = '' AND exchange IN " + exchangeList + ")", slices.Concat(vhosts, queues, exchanges)
}

// poolAddressed counts all but the heaviest publishes to the default exchange without their routing keys.
func (r *rollup) poolAddressed() {
	addressed := map[Route]counters{}
	for route, counts := range r.routes {
		if strings.HasPrefix(route.Exchange, addressedPrefix) {
			addressed[route] = counts
		}
	}
	if len(r.routes)-len(addressed) < 2*maxRoutes-maxAddressed {
		for _, route := range heaviest(addressed, maxAddressed, counters.traffic) {
			delete(addressed, route)
		}
	}
	for route, counts := range addressed {
		delete(r.routes, route)
		r.pooled.add(exchangeName, addressedPrefix)
		route.Exchange = message.DefaultExchange
		r.of(route).add(counts)
	}
}

// scopedFit is how much of a route's counts, which fit the rest of the filter, is in its scope.
func (f *Filter) scopedFit(route Route, pooled nameSet) fit {
	switch {
	case f.Scope == nil:
		return fitsWholly
	case route == Route{} || route.Queue == otherQueues:
		return fitsPerhaps
	case ownerOf(route.VHost, route.Exchange, route.Addressed, route.Queue).In(f.Scope):
		return fitsWholly
	case route.Queue == "" && route.Exchange == message.DefaultExchange && route.Addressed == "" && pooled.has(exchangeName, addressedPrefix):
		return fitsPerhaps
	}
	return fitsNot
}

// addOwner notes a place that a job draws from or sends to. Past the bound, the zero Owner stands for the rest.
func addOwner(owners []Owner, owner Owner) []Owner {
	if len(owners) > maxJobOwners || slices.Contains(owners, owner) {
		return owners
	} else if len(owners) == maxJobOwners {
		return append(owners, Owner{})
	}
	return append(owners, Owner{strings.Clone(owner.VHost), strings.Clone(owner.Name), owner.IsExchange})
}

// Share is how much of a job concerns a scope.
type Share uint8

// The shares.
const (
	NoShare Share = iota
	// PartShare is for a job that also acts for other teams.
	PartShare
	WholeShare
)

// ShareOf says how much of the job is in a scope. A job from before teams were kept is in none but the whole.
func (j *Job) ShareOf(scope *team.Scope) Share {
	if scope == nil || scope.HasTeams(team.Signed(j.Source)) {
		return WholeShare
	}
	some, all := false, j.Verb != VerbErase // An erasure's receipt also names what it left.
	for _, owner := range j.Terms.Owners {
		in := owner.In(scope)
		some, all = some || in, all && in && (j.Terms.Target == "" || scope.HasQueue(owner.VHost, j.Terms.Target))
	}
	switch {
	case some && all:
		return WholeShare
	case some || len(j.Terms.Owners) > maxJobOwners:
		return PartShare
	}
	return NoShare
}
