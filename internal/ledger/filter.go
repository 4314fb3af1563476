package ledger

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/team"
)

// NoQueue is the Queue of a Filter that selects the publishes that reached none. Brokers reserve such names.
const NoQueue = "amq.none"

// Filter selects the messages that meet every field that is set.
type Filter struct {
	// IDs, if not nil, lists the only messages that can match.
	IDs []message.ID
	// State is the one that a message shows or, together with Queue, Queues, Cause or Source, that of the matching leg.
	State message.State
	// Troubled, together with Queue or Queues, leaves out the legs that are neither failed, killed nor being sent.
	Troubled bool
	// Queue, Cause and Source, the queue that it was captured from, are those of one leg.
	Queue, Cause, Source string
	VHost                string
	// Exchange names the one that the message was first published to; the default is message.DefaultExchange.
	Exchange string
	// Queues and Exchanges, if not nil, are patterns that those names must fit as well.
	Queues, Exchanges        pattern.List
	MessageID, CorrelationID string
	Parent                   message.ID
	// AnyIDs, if not nil, has texts of which one must be the message's tracker id, message id or correlation id.
	AnyIDs []string
	// Since and Until (inclusive), Kind, Actor and Action must all fit one event: with Queue, Queues, Cause or Source, one of that leg.
	Since, Until message.Instant
	Kind         message.Kind
	Actor        string
	Action       message.ActionID
	// Hints spare Where most of the messages whose stored bytes lack any of these texts, in either ASCII case.
	// None may be empty. A compressed body is taken to have them all.
	Hints []string
	// Key spares InAnyCopy most of the messages that have none of its values.
	Key ContentKey
	// InAnyCopy is like Where, and must hold for one of the message's contents: as first seen, as it died, or as it was edited.
	InAnyCopy func(*Item, message.Content) bool
	// Where has the last word. It gets the content of the first matching leg, which is empty if none is stored,
	// and is called as a Derive is.
	Where func(*Item, message.Content) bool

	// Scope, if not nil, leaves out the messages that have no leg in it. The others come with their legs in it alone,
	// and are matched as they come, so no condition can tell anything of the rest.
	Scope *team.Scope
	// Lookups, if set, spares a lookup by id or key what earlier ones have read.
	Lookups *Lookups
	// Pages, if not nil, leaves out the messages on other pages.
	Pages []Page
	// After leaves out the messages up to a position, and Before those from one on.
	After, Before message.Seq
	// Folded reads what is there now. Otherwise a read first has the writer fold what was recorded before it.
	Folded bool
	// Transient lets a Scan or Gather use an item's memory again once the next has been asked for. Its texts stay valid.
	Transient bool

	// unmasked keeps each event's error as it came, beside the masked one.
	unmasked bool
	// names, if not nil, are those of the facets that Scope, Queues and Exchanges allow.
	names *scopeNames
}

const troubledStates = failureStates | 1<<message.StateLost | 1<<message.StateUnrouted

func (f *Filter) admitsTrouble(state message.State, send message.SendState) bool {
	return !f.Troubled || int64(1)<<state&troubledStates != 0 || send != message.SendNone
}

// readsFailures reports whether most that the filter selects has a copy among the failures.
func (f *Filter) readsFailures() bool { return f.Troubled || isFailure(f.State) }

// IsWholeQueues reports whether the filter selects every leg of some queues, or those from some exchanges, which facets count.
func (f *Filter) IsWholeQueues() bool {
	whole := Filter{VHost: f.VHost, Queue: f.Queue, Queues: f.Queues, Exchange: f.Exchange, Exchanges: f.Exchanges, Scope: f.Scope, Folded: f.Folded}
	return !f.byLead() && reflect.DeepEqual(*f, whole)
}

// Unmasked is the filter for a search that may see each error as it came.
func (f Filter) Unmasked() Filter {
	f.unmasked = true
	return f
}

func admits[T comparable](want, have T) bool {
	var anything T
	return want == anything || want == have
}

func fits(patterns pattern.List, vhost, name string) bool {
	return patterns == nil || patterns.Match(vhost, name)
}

// HasLeg reports whether a leg fits the filter's State, Queue, Queues, Cause and Source and, with any of
// the last four, its conditions on events.
func (f *Filter) HasLeg(item *Item, leg *message.Leg) bool {
	return admits(f.State, leg.State) && f.admitsTrouble(leg.State, leg.SendState) && admits(f.Queue, cmp.Or(leg.Queue, NoQueue)) && admits(f.Source, leg.Source) &&
		(f.Cause == "" || item.hasCause(leg, f.Cause)) && fits(f.Queues, item.VHost, cmp.Or(leg.Queue, NoQueue)) &&
		(f.byLead() || f.HasEventOf(item, leg))
}

// HasEventOf reports whether one of a leg's own events fits the filter. The publish belongs to every leg, but
// a time alone does not select a leg by it: a message may have been published long before a queue dealt with it.
func (f *Filter) HasEventOf(item *Item, leg *message.Leg) bool {
	onlyTimes := f.Kind == 0 && f.Actor == "" && f.Action == 0
	if onlyTimes && (f.Since == 0 && f.Until == 0 || f.covers(leg.Since)) {
		return true
	}
	for i := range item.Events {
		e := &item.Events[i]
		// A replay is also an event of the queue that it was sent to.
		own := e.Queue == leg.Queue || e.Kind == message.Replayed && (e.Via == message.ViaExchange || e.Via == message.ViaQueue && e.Target == leg.Queue)
		if (own || e.Queue == "" && !onlyTimes) && f.HasEvent(e) {
			return true
		}
	}
	return false
}

// HasFacet reports whether a facet's legs fit the filter's state, route and cause.
func (f *Filter) HasFacet(facet *Facet) bool {
	return admits(f.State, facet.State) && f.admitsTrouble(facet.State, facet.SendState) && admits(f.VHost, facet.VHost) && admits(f.Exchange, facet.Exchange) &&
		admits(f.Queue, cmp.Or(facet.Queue, NoQueue)) && admits(f.Cause, facet.Cause) &&
		fits(f.Queues, facet.VHost, cmp.Or(facet.Queue, NoQueue)) && fits(f.Exchanges, facet.VHost, facet.Exchange) && facet.Owner().In(f.Scope)
}

// HasEvent reports whether an event fits the filter's Since, Until, Kind, Actor and Action.
func (f *Filter) HasEvent(e *message.Event) bool {
	return f.covers(e.At) && admits(f.Kind, e.Kind) && (f.Actor == "" || isActor(f.Actor, e.Actor)) && admits(f.Action, e.Action)
}

// isActor also takes whole parts of "billing (ann at 10.0.0.7:51234), consumer c1", such as its name, login or host.
func isActor(want, actor string) bool {
	ends := func(at int) bool { return at < 0 || at == len(actor) || strings.IndexByte(" (),:", actor[at]) >= 0 }
	for at := 0; at+len(want) <= len(actor); at++ {
		if ends(at-1) && ends(at+len(want)) && strings.EqualFold(want, actor[at:at+len(want)]) {
			return true
		}
	}
	return false
}

func (f *Filter) covers(at message.Instant) bool {
	return at >= f.Since && (f.Until == 0 || at <= f.Until)
}

func (f *Filter) byEnvelope() bool {
	return f.VHost != "" || f.Exchange != "" || f.Exchanges != nil || f.MessageID != "" || f.CorrelationID != "" || !f.Parent.IsZero() || f.AnyIDs != nil
}

func (f *Filter) byLead() bool {
	return f.Queue == "" && f.Queues == nil && f.Cause == "" && f.Source == ""
}

// FirstLeg is the first leg that fits the filter, or nil.
func (f *Filter) FirstLeg(item *Item) *message.Leg {
	if f.byLead() {
		if lead := item.Summary.Lead(); f.HasLeg(item, lead) {
			return lead
		}
		return nil
	}
	for i := range item.Summary.Legs {
		if leg := &item.Summary.Legs[i]; f.HasLeg(item, leg) {
			return leg
		}
	}
	return nil
}
