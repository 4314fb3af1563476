package checkup

import (
	"cmp"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/team"
)

// Report grades the routes that have had traffic within Lapse.
type Report struct {
	// Routes are worst first.
	Routes []Route
	// Full reports that the quietest uses were dropped, past MaxUsages.
	Full bool
	// Managed reports that the management API is read, and Trouble why that fails.
	Managed bool
	Trouble string
}

// Route is an exchange or a queue.
type Route struct {
	topology.Place
	IsQueue bool
	Grade   Grade
	// Messages counts those published to the exchange, or delivered from the queue.
	Messages int64
	Clients  []string
	// Undeclared means that neither the wire tap nor the management API has shown its settings, so they are not graded.
	Undeclared bool
	// Findings are worst first.
	Findings []Finding
	// Fixed has those that their clients' later traffic no longer shows. They do not count towards the grade.
	Fixed []Finding

	seen count
	// partial means that some of its findings were dropped.
	partial bool
}

// Finding is one check that one client fails on a route.
type Finding struct {
	Check Check
	// Client is, for a finding on a declaration, who declared it. It is empty if that was not through the wire tap.
	Client      string
	Count       int64
	First, Last message.Instant
	Examples    []message.ID
	// Clean counts the client's messages since Last, for one that is fixed.
	Clean int64
	// Caveat says what Tracker could not see.
	Caveat string
}

func (c count) finding(check Check, client string) Finding {
	f := Finding{Check: check, Client: client, Count: c.N, First: c.First, Last: c.Last}
	for _, id := range c.Examples {
		if !id.IsZero() && !slices.Contains(f.Examples, id) {
			f.Examples = append(f.Examples, id)
		}
	}
	return f
}

func (c *count) join(other count) {
	if other.N == 0 {
		return
	}
	if other.Last > c.Last {
		c.Last, c.Examples = other.Last, other.Examples
	}
	c.N, c.First = c.N+other.N, min(cmp.Or(c.First, other.First), other.First)
}

type routeSet map[topology.Destination]*Route

func (s routeSet) get(place topology.Place, isQueue bool) *Route {
	key := topology.Destination{Place: place, IsExchange: !isQueue}
	if s[key] == nil {
		s[key] = &Route{Place: place, IsQueue: isQueue, Grade: GradeSound}
	}
	return s[key]
}

// Report is the check-up at a time, which is now outside tests.
func (c *Checkup) Report(now time.Time) Report { return c.ReportIn(team.Everything(), now) }

// byClient joins each client's publishes to the default exchange, as far as they name queues in a scope. It keeps the order.
func byClient(usages []usage, scope team.Scope) (joined []usage) {
	pooled := map[string]bool{}
	for _, u := range usages {
		if u.IsQueue || u.Name != message.DefaultExchange {
			joined = append(joined, u)
		} else if !scope.HasQueue(u.VHost, u.Addressed) {
			pooled[u.VHost] = pooled[u.VHost] || u.Addressed == ""
		} else if u.Addressed = ""; len(joined) > 0 && joined[len(joined)-1].usageKey == u.usageKey {
			joined[len(joined)-1].join(&u)
		} else {
			joined = append(joined, u)
		}
	}
	for i := range joined {
		u := &joined[i]
		u.Partial = u.Partial || u.Name == message.DefaultExchange && pooled[u.VHost]
	}
	return joined
}

// ReportIn has the routes in a scope. Of the default exchange it has the publishes to the scope's queues.
func (c *Checkup) ReportIn(scope team.Scope, now time.Time) Report {
	at, routes := message.InstantOf(now), routeSet{}
	for _, u := range byClient(c.everyNodes(at), scope) {
		place := topology.Place{VHost: u.VHost, Name: u.Name}
		if queue, _ := c.Topology.Queue(place); u.Exclusive || u.IsQueue && queue.Exclusive {
			continue
		}
		route := routes.get(place, u.IsQueue)
		route.seen.join(u.Seen)
		route.partial = route.partial || u.Partial
		route.Messages, route.Clients = route.seen.N, append(route.Clients, u.Client)
		for _, f := range u.Findings {
			found := f.finding(f.Check, u.Client)
			if clean, fixed := u.clean(&f); fixed {
				found.Clean = clean
				route.Fixed = append(route.Fixed, found)
			} else {
				route.Findings = append(route.Findings, found)
			}
		}
	}
	// A queue whose consumers are not observed still holds what observed publishers send.
	fed := func(exchange topology.Place) bool {
		return routes[topology.Destination{Place: exchange, IsExchange: true}] != nil
	}
	var unconsumed []topology.Queue
	for _, queues := range c.Topology.Bound(fed) {
		for _, place := range queues {
			if queue, known := c.Topology.Queue(place); known && !queue.Exclusive && routes[topology.Destination{Place: place}] == nil {
				unconsumed = append(unconsumed, queue)
			}
		}
	}
	for _, lasting := range []bool{true, false} {
		for _, queue := range unconsumed {
			if lasting == (queue.Durable && !queue.AutoDelete && !queue.Expires) && len(routes) < 2*MaxUsages {
				routes.get(queue.Place, true)
			}
		}
	}

	c.mu.Lock()
	report := Report{Full: c.fullAt > at.Add(-Lapse) || len(routes) >= 2*MaxUsages}
	c.mu.Unlock()
	for _, route := range routes {
		isDefault := !route.IsQueue && route.Name == message.DefaultExchange
		if c.Topology.Ignored(route.Place) || !isDefault && !scope.Has(route.VHost, route.Name, !route.IsQueue) {
			continue
		}
		c.checkDeclaration(route)
		slices.SortStableFunc(route.Findings, func(a, b Finding) int {
			return cmp.Or(a.Check.Advice().Grade.Rank()-b.Check.Advice().Grade.Rank(), cmp.Compare(a.Check, b.Check))
		})
		if len(route.Findings) > 0 {
			route.Grade = route.Findings[0].Check.Advice().Grade
		} else if route.Messages == 0 || route.Undeclared || route.partial {
			route.Grade = GradeUnknown
		}
		report.Routes = append(report.Routes, *route)
	}
	slices.SortFunc(report.Routes, func(a, b Route) int {
		return cmp.Or(a.Grade.Rank()-b.Grade.Rank(), a.Compare(b.Place), cmp.Compare(a.Kind(), b.Kind()))
	})
	var trouble error
	if report.Managed, trouble = c.Topology.Management(); trouble != nil {
		report.Trouble = trouble.Error()
	}
	return report
}

// Kind is "queue" or "exchange", as filters name them.
func (r *Route) Kind() string {
	if r.IsQueue {
		return "queue"
	}
	return "exchange"
}

func isBuiltIn(exchange string) bool {
	return slices.Contains([]string{message.DefaultExchange, "amq.direct", "amq.fanout", "amq.topic", "amq.headers", "amq.match"}, exchange)
}

func (c *Checkup) checkDeclaration(r *Route) {
	add := func(applies bool, check Check, declaredBy, caveat string) {
		if applies {
			f := r.seen.finding(check, declaredBy)
			f.Caveat = caveat
			r.Findings = append(r.Findings, f)
		}
	}
	if !r.IsQueue {
		exchange, known := c.Topology.Exchange(r.Place)
		r.Undeclared = !known && !isBuiltIn(r.Name)
		add(known && !exchange.Durable, NonDurable, exchange.DeclaredBy, "")
		return
	}
	queue, known := c.Topology.Queue(r.Place)
	if r.Undeclared = !known; !known || queue.Exclusive {
		return
	}
	var caveat string
	if !queue.Managed {
		caveat = "Judged by its declaration alone: a policy or a vhost default may say otherwise."
	}
	add(!queue.Durable, NonDurable, queue.DeclaredBy, "")
	add(queue.Replicas == 1, OneReplica, queue.DeclaredBy, caveat)
	// With no consumer in sight it may be a dead-letter queue itself.
	add(!queue.DeadLetters && !queue.Stream && r.Messages > 0, NoDeadLetters, queue.DeclaredBy, caveat)
}
