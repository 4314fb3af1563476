package query

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
)

const (
	// MaxFlow bounds the messages in a flow.
	MaxFlow = 200
	// MaxShared is the most messages that one value may join. More have a constant in common, not a cause.
	MaxShared = 100
	// flowBudget is when a flow stops looking for more.
	flowBudget = 2 * time.Second
)

// Join is a value that messages have in common.
type Join struct {
	// By is a key's name, or one of the constants below.
	By, Value string
}

// What joins messages, besides keys. No key has a space in its name.
const (
	ByCorrelationID = "correlation id"
	ByParent        = "parent id"
)

// Filter selects the messages that have the value.
func (j Join) Filter() url.Values {
	switch j.By {
	case ByCorrelationID:
		return url.Values{"any_id": {j.Value}}
	case ByParent:
		return url.Values{"parent": {j.Value}}
	}
	return url.Values{"key": {KeyValue{j.By, j.Value}.String()}}
}

// Flow is the messages of one piece of work, across services.
type Flow struct {
	// Key or Start is what was asked for.
	Key   KeyValue
	Start *Item
	// Items are oldest first.
	Items []*Item
	// Joins are the keys, traces and correlation ids that more than one of them has.
	Joins []Join
	// Crowded are values that too many messages have. They were not followed, or, if asked for, not in full.
	Crowded []Join
	// Wider are keys that were not followed because they lead to other work, as a customer does to other orders.
	Wider []Join
	// Full means that more messages belong to it than it had room or time for.
	Full      bool
	Unindexed []Unindexed
	// Gaps are the times, since its first message, in which traffic may have gone unrecorded.
	Gaps []Gap
}

// Cut reports whether the ledger may have messages that belong to the flow and are not in it.
func (f *Flow) Cut() bool { return f.Full || len(f.Crowded) > 0 || len(f.Unindexed) > 0 }

// flowSearch gathers a flow, breadth first.
type flowSearch struct {
	*Reader
	Flow
	keys     []key
	contents *ledger.ContentReader
	members  map[message.ID]*Item
	// waiting are the messages whose joins have yet to be followed.
	waiting []*Item
	// foreseen counts the first of those, whose ids have been looked up in the index.
	foreseen int
	followed map[Join]bool
	// subject has, for each business key, the values that the flow is about: those of the first message that had any.
	subject map[string][]string
	known   map[message.ID][]KeyValue
}

// Flow joins messages by key, trace, correlation id and parent, starting from a KEY:VALUE or a tracker id.
func (r *Reader) Flow(ctx context.Context, keyText, idText string) (*Flow, error) {
	if (strings.TrimSpace(keyText) == "") == (strings.TrimSpace(idText) == "") {
		return nil, refusal.BadField("key", "a flow starts from either a key, such as order:1234, or the tracker id of a message")
	}
	r, err := r.forLookups(ctx)
	if err != nil {
		return nil, err
	}
	s := &flowSearch{
		Reader: r, keys: r.parts.masks().allKeys(), contents: r.parts.Ledger.ContentReader(),
		members: map[message.ID]*Item{}, followed: map[Join]bool{}, subject: map[string][]string{}, known: map[message.ID][]KeyValue{},
	}
	if strings.TrimSpace(keyText) != "" {
		err = s.startFromKey(ctx, keyText)
	} else if s.Start, err = s.Message(ctx, idText); err == nil {
		s.add(s.Start)
	}
	for deadline := time.Now().Add(flowBudget); err == nil && len(s.waiting) > 0 && !s.Full; s.waiting = s.waiting[1:] {
		if s.Full = time.Now().After(deadline); s.Full {
			break
		} else if err = s.foresee(ctx); err == nil {
			err = s.expand(ctx, s.waiting[0])
		}
	}
	if err != nil {
		return nil, err
	}
	s.Items = slices.SortedFunc(maps.Values(s.members), func(a, b *Item) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Seq, b.Seq)) })
	return &s.Flow, s.addGaps(ctx)
}

// startFromKey keeps the dead, and then the newest, of a key that has too many messages.
func (s *flowSearch) startFromKey(ctx context.Context, text string) error {
	filter, err := s.Filter(url.Values{"key": {text}})
	if err != nil {
		return err
	}
	s.Key = filter.key
	join := Join{s.Key.Name, s.Key.Value}
	s.subject[join.By], s.followed[Join{join.By, folded(join.Value)}] = []string{folded(join.Value)}, true
	listing, err := s.listOf(ctx, join.Filter(), MaxFlow)
	if err != nil || listing.Next == 0 {
		slices.Reverse(listing.Items)
		s.add(listing.Items...)
		return err
	}
	dead, err := s.listOf(ctx, joined(join.Filter(), url.Values{"state": {message.StateDead.String()}}), MaxFlow/2)
	s.add(append(dead.Items, listing.Items...)...)
	s.Crowded, s.waiting, s.Full = []Join{join}, nil, false
	return err
}

// listOf gives a Next only if there are more than limit, and not for running out of time.
func (s *flowSearch) listOf(ctx context.Context, conditions url.Values, limit int) (Listing, error) {
	filter, err := s.Filter(conditions)
	if err != nil {
		return Listing{}, err
	}
	unindexed, err := s.keepToIndex(ctx, &filter)
	if err != nil {
		return Listing{}, err
	}
	listing, err := s.List(ctx, filter, 0, limit)
	if listing.Next != 0 && len(listing.Items) < limit {
		s.Full, listing.Next = true, 0
	}
	if unindexed != nil && !slices.ContainsFunc(s.Flow.Unindexed, func(u Unindexed) bool { return u.Key == unindexed.Key }) {
		s.Flow.Unindexed = append(s.Flow.Unindexed, *unindexed)
	}
	return listing, err
}

func (s *flowSearch) add(items ...*Item) {
	for _, item := range items {
		if s.members[item.ID] != nil {
			continue
		} else if len(s.members) == MaxFlow {
			s.Full = true
			return
		}
		s.members[item.ID], s.waiting = item, append(s.waiting, item)
	}
}

// foresee reads the index once for all the messages that are waiting, before the first one's turn.
func (s *flowSearch) foresee(ctx context.Context) error {
	if s.foreseen--; s.foreseen > 0 {
		return nil
	}
	var parents []message.ID
	var ids []string
	for _, item := range s.waiting {
		parents, ids = append(parents, item.ID), append(append(ids, item.MessageID), spellings(item.CorrelationID)...)
	}
	s.foreseen = len(s.waiting)
	return s.parts.Ledger.Foresee(ctx, s.lookups, parents, ids)
}

// expand adds the messages that have something in common with one.
func (s *flowSearch) expand(ctx context.Context, item *Item) error {
	if !item.Parent.IsZero() && s.members[item.Parent] == nil {
		parent, err := s.Named(ctx, []message.ID{item.Parent})
		if s.add(parent...); err != nil {
			return err
		}
	}
	values, err := s.keysOf(ctx, item)
	joins := []Join{{ByParent, item.ID.String()}}
	// A message that is about several values of a key, as a batch is, does not say which the flow is about.
	for _, v := range values {
		if v.Name != TraceKey && s.subject[v.Name] == nil && len(valuesOf(values, v.Name)) == 1 || v.Name != TraceKey && item == s.Start {
			s.subject[v.Name] = append(s.subject[v.Name], folded(v.Value))
		}
	}
	for _, v := range values {
		if v.Name == TraceKey || slices.Contains(s.subject[v.Name], folded(v.Value)) {
			joins = append(joins, Join{v.Name, v.Value})
		}
	}
	// A reply has its request's message id as its correlation id.
	joins = append(joins, Join{ByCorrelationID, item.CorrelationID}, Join{ByCorrelationID, item.MessageID})
	for i := 0; i < len(joins) && err == nil; i++ {
		if same := (Join{joins[i].By, folded(joins[i].Value)}); strings.Trim(same.Value, "0- \t\r\n") != "" && !s.followed[same] {
			s.followed[same] = true
			err = s.follow(ctx, joins[i], item)
		}
	}
	return err
}

func (s *flowSearch) follow(ctx context.Context, join Join, from *Item) error {
	// Message ids need not be unique, so one joins nothing until it is some message's correlation id.
	if join.By == ByCorrelationID && join.Value != from.CorrelationID {
		if replies, err := s.listOf(ctx, url.Values{"correlation_id": {join.Value}}, 1); err != nil || len(replies.Items) == 0 {
			return err
		}
	}
	listing, err := s.listOf(ctx, join.Filter(), MaxShared)
	if err != nil {
		return err
	} else if listing.Next != 0 {
		s.Crowded = append(s.Crowded, join)
		return nil
	}
	for _, item := range listing.Items {
		if join.By == ByCorrelationID || join.By == ByParent || join.By == TraceKey || s.members[item.ID] != nil {
			continue
		}
		if other, err := s.isOtherWork(ctx, item); err != nil || other {
			s.Wider = append(s.Wider, join)
			return err
		}
	}
	if len(listing.Items) > 1 && join.By != ByParent {
		s.Joins = append(s.Joins, join)
	}
	slices.Reverse(listing.Items)
	s.add(listing.Items...)
	return nil
}

// isOtherWork reports whether a message has a key of the flow's, and only with other values.
func (s *flowSearch) isOtherWork(ctx context.Context, item *Item) (bool, error) {
	values, err := s.keysOf(ctx, item)
	for name, subject := range s.subject {
		own := valuesOf(values, name)
		if name != TraceKey && len(own) > 0 && !slices.ContainsFunc(own, func(value string) bool { return slices.Contains(subject, value) }) {
			return true, err
		}
	}
	return false, err
}

func valuesOf(all []KeyValue, name string) (values []string) {
	for _, v := range all {
		if v.Name == name {
			values = append(values, folded(v.Value))
		}
	}
	return values
}

// keysOf reads the first few keys that a message shows, in any of its contents.
func (s *flowSearch) keysOf(ctx context.Context, item *Item) ([]KeyValue, error) {
	values, known := s.known[item.ID]
	if known {
		return values, nil
	}
	refs := []message.ContentRef{item.Content}
	for i := range item.Summary.Legs {
		if ref := item.Summary.Legs[i].Copy.Content; !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	for _, ref := range refs {
		content, err := s.contents.Read(ctx, ref)
		if err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return nil, err
		}
		o := s.parts.masks().open(content)
		s.parts.masks().mask(item, o)
		for i := range s.keys {
			found := s.keys[i].values(o)
			for _, value := range found[:min(len(found), MaxShared)] {
				if v := (KeyValue{s.keys[i].name, value}); !slices.Contains(values, v) {
					values = append(values, v)
				}
			}
		}
	}
	s.known[item.ID] = values
	return values, nil
}

// addGaps adds those that fall within the flow.
func (s *flowSearch) addGaps(ctx context.Context) error {
	if len(s.Items) == 0 {
		return nil
	}
	var last message.Instant
	for _, item := range s.Items {
		last = max(last, item.LastAt())
	}
	gaps, err := s.Reader.Gaps(ctx, s.Items[0].At)
	s.Flow.Gaps = slices.DeleteFunc(gaps, func(g Gap) bool { return g.From > last })
	return err
}
