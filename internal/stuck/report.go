package stuck

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/tracker/tracker/internal/broker/counts"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/verdict"
)

// Report is what one pass found.
type Report struct {
	At message.Instant
	// Version is the AsOf for acting on what it shows.
	Version message.Version
	Thresholds
	// Queues has every queue that is known, in order, and Groups are in the same order.
	Queues []Queue
	Groups []Group
	// Coverage is unknown if messages may be waiting in queues that are not among them.
	Coverage verdict.Verdict
	// Unlisted is why the management API did not list the queues. If it did, Published has its totals for exchanges.
	Unlisted  error
	Published map[topology.Place]int64
	// Gap is the end of the latest gap in the record, or zero.
	Gap message.Instant

	// Unseen are the exchanges that leave Coverage in doubt.
	Unseen []topology.Place
}

// Queue is whether a queue's messages move, and the counts behind that.
type Queue struct {
	topology.Place
	verdict.Verdict
	Broker  counts.Queue
	Purpose Purpose
	// Stuck counts the messages of its groups.
	Stuck int
	// Observed counts the consumers that Tracker sees, Holding the messages that they have, and Unobserved the broker's other consumers.
	Observed, Holding, Unobserved int
}

// Listed reports whether the management API listed the queues.
func (r *Report) Listed() bool { return r.Unlisted == nil }

// Total counts the stuck messages of some kinds.
func (r *Report) Total(kinds ...Kind) (total int) {
	for _, group := range r.Groups {
		if slices.Contains(kinds, group.Kind) {
			total += group.Count
		}
	}
	return total
}

// Unjudged lists the queues in which messages may be stuck, for all that Tracker can tell.
func (r *Report) Unjudged() (unknown []Queue) {
	for i := range r.Queues {
		if r.Queues[i].State == verdict.Unknown {
			unknown = append(unknown, r.Queues[i])
		}
	}
	return unknown
}

// Verdict is well only if nothing is stuck in any queue.
func (r *Report) Verdict() verdict.Verdict {
	v := r.Coverage
	for i := range r.Queues {
		v = verdict.Worst(v, r.Queues[i].Verdict)
	}
	return v
}

// Group is the messages that are stuck in one way in one queue.
type Group struct {
	topology.Place
	Kind  Kind
	Count int
	// AtLeast means that a scan reached its limit.
	AtLeast bool
	// Since is when the oldest became so, or at the latest did.
	Since message.Instant
	// Legs are the first few. Each holder's oldest comes before any holder's second. There are none if only the broker's counts show the group.
	Legs []Leg
	// Holders are the consumers that have the unanswered messages, the one with the oldest first.
	Holders []Holder
	// Broker is what the broker said of the queue.
	Broker counts.Queue
}

// Holder is a consumer, and how many overdue messages it has.
type Holder struct {
	Name  string
	Count int
	Since message.Instant
}

// The holders that only the broker's counts show.
const (
	UnobservedHolder = "a consumer that goes round the tap"
	UnknownHolder    = "a client that Tracker cannot name"
)

// Summary is such as "3 messages unanswered".
func (g *Group) Summary() string {
	text := fmt.Sprint(humanize.Comma(int64(g.Count)), " ", english.PluralWord(g.Count, "message", ""), " ", g.Kind)
	if g.AtLeast {
		return "at least " + text
	}
	return text
}

// add counts a leg. Its report lists only the first few.
func (g *Group) add(leg Leg) {
	g.Count++
	g.Legs, g.Since = append(g.Legs, leg), min(cmp.Or(g.Since, leg.Since), leg.Since)
}

func (g *Group) heldBy(name string, count int, since message.Instant) {
	i := slices.IndexFunc(g.Holders, func(h Holder) bool { return h.Name == name })
	if i < 0 {
		i, g.Holders = len(g.Holders), append(g.Holders, Holder{Name: strings.Clone(name), Since: since})
	}
	g.Holders[i].Count += count
	g.Holders[i].Since, g.Since = min(g.Holders[i].Since, since), min(cmp.Or(g.Since, since), since)
}

// trim keeps the legs that are listed.
func (g *Group) trim() {
	slices.SortStableFunc(g.Holders, func(a, b Holder) int { return cmp.Compare(a.Since, b.Since) })
	slices.SortStableFunc(g.Legs, func(a, b Leg) int { return cmp.Compare(a.Since, b.Since) })
	if g.Kind == Unanswered {
		ranks, taken := map[message.ID]int{}, map[string]int{}
		for _, leg := range g.Legs {
			taken[leg.Holder]++
			ranks[leg.kept.ID()] = taken[leg.Holder]
		}
		slices.SortStableFunc(g.Legs, func(a, b Leg) int { return ranks[a.kept.ID()] - ranks[b.kept.ID()] })
	}
	g.Legs = slices.Clone(g.Legs[:min(len(g.Legs), Listed)])
	for i := range g.Legs {
		g.Legs[i].Item = g.Legs[i].kept.Item()
	}
}

// Basis is how a leg's queue is known.
type Basis string

// The bases.
const (
	// Seen means that the message has a leg there.
	Seen Basis = "seen"
	// Inferred means that known bindings lead there.
	Inferred Basis = "inferred"
	// Unknown means only that earlier messages with its exchange and routing key went there.
	Unknown Basis = "unknown"
)

// Leg is one stuck message in its queue.
type Leg struct {
	// Item lacks most of its legs in other queues.
	Item  *ledger.Item `json:"-"`
	Queue string
	Basis Basis
	// Since is when it entered the queue, was delivered, or began to loop.
	Since message.Instant
	// Holder is the consumer that had it last.
	Holder     string
	Deliveries int

	// kept stands for Item until the leg is known to be listed.
	kept ledger.Narrowed
}

// newLeg keeps little of the message, since a pass holds thousands, and one that reached hundreds of queues is large.
func newLeg(item *ledger.Item, queue string, basis Basis, since message.Instant, holder string, deliveries int) Leg {
	return Leg{nil, queue, basis, since, strings.Clone(holder), deliveries, item.Narrowed(queue)}
}
