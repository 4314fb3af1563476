package ops

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/team"
)

const (
	// examples is how many messages a preview names.
	examples = 10
	// maxErasureDetail bounds the selection in an erasure's audit record.
	maxErasureDetail = 2000
	// finishWait is how long the erasure of one message is waited for once its content has gone.
	finishWait = 5 * time.Second
)

// ErasureRequest asks for an erasure.
type ErasureRequest struct {
	// Conditions are a filter's. They see masked values.
	Conditions url.Values
	Reason     string
	// KillHeld also kills and erases the messages that the ledger may have the only copy of, unless their queue has approval.
	KillHeld bool
	// AsOf leaves out the messages recorded after a preview. Expect and Key are as for a replay.
	AsOf   message.Version
	Expect *int
	Key    string
}

// ErasurePreview is what an erasure would do.
type ErasurePreview struct {
	AsOf message.Version
	// Total messages would be erased. Of those, Kills would be killed first, and Failures have failed and could no longer be replayed.
	Total, Kills, Failures int
	// queues counts them by the queue that each is shown in, and Examples has the first few.
	queues   map[ledger.Place]int
	Examples []message.ID
	// Receipt has the messages that would be left.
	Receipt query.Erasure
	// Sought are the values that would be blanked wherever else they are quoted, and Traces counts those places.
	Sought ledger.Sought
	Traces ledger.Traces
}

// QueueCount counts the messages that are shown in one queue.
type QueueCount struct {
	ledger.Place
	Count int
}

// ByQueue counts the messages to erase, most first.
func (p *ErasurePreview) ByQueue() (counts []QueueCount) {
	for place, n := range p.queues {
		counts = append(counts, QueueCount{place, n})
	}
	slices.SortFunc(counts, func(a, b QueueCount) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Queue, b.Queue))
	})
	return counts
}

// IsEmpty reports whether the erasure would change nothing.
func (p *ErasurePreview) IsEmpty() bool { return p.Total == 0 && p.Traces == ledger.Traces{} }

// erasure is a request that has been looked into.
type erasure struct {
	ErasurePreview
	selection ledger.Selection
	// quoted are the words of the reason that the messages have.
	quoted map[string]bool
}

// PreviewErasure says what StartErasure would do. A search that sees masked values is audited, as a reveal is.
func (s *Service) PreviewErasure(ctx context.Context, by actor.Actor, r ErasureRequest) (ErasurePreview, error) {
	filter, err := s.erasureFilter(ctx, &by, &r)
	if err != nil {
		return ErasurePreview{}, err
	}
	if filter.InAnyCopy != nil || filter.Where != nil {
		if err := s.parts.Ledger.Audit(ctx, auditRecord(by, ledger.VerbReveal, "", "preview of an erasure: "+shortened(filter.Record))); err != nil {
			return ErasurePreview{}, err
		}
	}
	r.Reason = ""
	e, err := s.chooseErasure(ctx, by, &r, &filter)
	return e.ErasurePreview, err
}

func (s *Service) erasureFilter(ctx context.Context, by *actor.Actor, r *ErasureRequest) (filter query.ErasureFilter, err error) {
	reader, err := s.begin(*by, Erase)
	if err != nil {
		return filter, err
	} else if len(query.Conditions(r.Conditions)) == 0 {
		return filter, refusal.BadField("q", "say whose messages to erase: give a text, a key, ids or other conditions")
	}
	if filter, err = s.parts.ErasureFilter(r.Conditions); err != nil {
		return filter, err
	}
	*by, filter.Scope, r.Key = signed(*by, reader), reader.Scope().Limit(), ownKey(reader.Scope(), r.Key)
	return filter, cmp.Or(requireKnown(ctx, reader, filter.IDs), replay.CheckKey(r.Key))
}

func (s *Service) chooseErasure(ctx context.Context, by actor.Actor, r *ErasureRequest, filter *query.ErasureFilter) (e erasure, err error) {
	l, scope := s.parts.Ledger, s.parts.Scope(by, Erase.Least())
	e.AsOf, e.queues, e.quoted = l.Version(ctx), map[ledger.Place]int{}, map[string]bool{}
	if r.AsOf != 0 {
		e.AsOf = min(e.AsOf, r.AsOf)
	}
	e.Receipt = query.Erasure{KillHeld: r.KillHeld, Searched: len(filter.Sought) > 0, Everywhere: scope.IsEverything(), InDatabase: l.IsShared()}
	type match struct {
		*query.Item
		query.Examined
	}
	words := query.Identifiers(r.Reason)
	examine := func(ctx context.Context, item *query.Item, contents *ledger.ContentReader) (match, error) {
		found, err := filter.Examine(ctx, item, contents, words)
		return match{item, found}, err
	}
	filter.Transient = true
	isGuarded := s.parts.Replays.GuardsKills()
	for m, err := range ledger.Gather(ctx, l, filter.Filter, ledger.OldestFirst, examine) {
		if err != nil {
			return e, err
		}
		if m.Recorded > e.AsOf {
			continue
		}
		for _, word := range m.Quoted {
			e.quoted[word] = true
		}
		switch why := e.Receipt.Obstacle(m.Item, e.AsOf); {
		case !s.isWithin(scope, m.Item):
			e.Receipt.Leave(m.ID, ledger.LeftShared)
		case m.OnlyPart:
			e.Receipt.Leave(m.ID, ledger.LeftLonger)
		case why != ledger.LeftSending && isGuarded(m.Item):
			e.Receipt.Leave(m.ID, ledger.LeftGuarded)
		case why != "":
			e.Receipt.Leave(m.ID, why)
		default:
			e.add(m.Item)
		}
	}
	if e.Receipt.Everywhere {
		e.Sought = filter.Sought
		e.Traces, err = l.Traces(ctx, e.Sought)
	}
	return e, err
}

func (e *erasure) add(item *query.Item) {
	lead := item.Summary.Lead()
	e.selection.Add(item, lead)
	if e.Total++; len(e.Examples) < examples {
		e.Examples = append(e.Examples, item.ID)
	}
	e.queues[ledger.Place{VHost: strings.Clone(item.VHost), Queue: strings.Clone(lead.Queue)}]++
	if item.IsInUse() {
		e.Kills++
	} else if lead.Failed() {
		e.Failures++
	}
}

// isWithin reports whether all of a message is in a scope: its legs, and its publish if that is any team's.
func (s *Service) isWithin(scope team.Scope, item *query.Item) bool {
	return item.IsWhollyIn(scope.Limit()) &&
		(scope.HasRoute(item.VHost, item.Exchange, item.RoutingKey) || len(s.parts.AllTeams().OfExchange(item.VHost, item.Exchange)) == 0)
}

// StartErasure starts an erasure, which the job runner carries out. Neither its job nor its audit record has the sought values.
func (s *Service) StartErasure(ctx context.Context, by actor.Actor, r ErasureRequest) (job query.Job, err error) {
	defer func() {
		if errors.Is(err, ledger.ErrKeyReused) {
			job, err = query.Job{}, refusal.New(refusal.Conflict, "%v", err)
		}
	}()
	filter, err := s.erasureFilter(ctx, &by, &r)
	if err != nil {
		return job, err
	} else if r.Reason, err = checkReason(r.Reason, "an erasure"); err != nil {
		return job, err
	}
	var n ledger.NewJob
	n.Key, n.Digest = r.marks()
	if earlier, err := s.parts.Ledger.JobByKey(ctx, n.Key, n.Digest); err != nil {
		return job, err
	} else if earlier != nil {
		return *earlier, nil
	}
	e, err := s.chooseErasure(ctx, by, &r, &filter)
	if err != nil {
		return job, err
	} else if err := e.refusal(r.Expect); err != nil {
		return job, err
	}
	unsaid := slices.Clone(filter.Sought)
	for _, word := range slices.Concat(slices.Sorted(maps.Keys(e.quoted)), r.Conditions["cause"]) {
		unsaid = append(unsaid, []string{word})
	}
	n.Action = auditRecord(by, ledger.VerbErase, unsaid.Blanker().Own(r.Reason), shortened(filter.Record))
	if r.KillHeld {
		n.Action.Detail += "; held ones killed"
	}
	n.Terms.AsOf, n.Stage.Erasure, n.Selection = e.AsOf, &e.Receipt, &e.selection
	return s.parts.Ledger.StartErasure(ctx, n, filter.Sought)
}

func (e *erasure) refusal(expect *int) error {
	switch {
	case e.Total == 0 && len(e.Receipt.Named) > 0:
		return refusal.New(refusal.Conflict, "nothing was erased: a message matches, but %s", e.Receipt.Named[0].Why)
	case expect != nil && *expect != e.Total:
		return replay.Unexpected(e.Total, *expect)
	case e.IsEmpty():
		return &refusal.Error{Kind: refusal.Conflict, Code: refusal.NothingMatches, Text: "nothing to erase: no message matches"}
	}
	return nil
}

// marks stand for the idempotency key and the request. Either may quote a value, so neither is stored.
func (r *ErasureRequest) marks() (key, digest string) {
	if r.Key == "" {
		return "", ""
	}
	mark := func(text string) string {
		mac := hmac.New(sha256.New, []byte(r.Key))
		mac.Write([]byte(text))
		return hex.EncodeToString(mac.Sum(nil))
	}
	return mark("erasure"), mark(fmt.Sprintf("%q %q %t", r.Conditions.Encode(), r.Reason, r.KillHeld))
}

func shortened(detail string) string {
	if len(detail) > maxErasureDetail {
		return strings.ToValidUTF8(detail[:maxErasureDetail], "") + "…"
	}
	return detail
}

// Erase erases the message that a text is the id of, waits for that, and returns what is left.
func (s *Service) Erase(ctx context.Context, by actor.Actor, idText, reason string) (*query.Item, error) {
	reader, err := s.begin(by, Erase)
	if err != nil {
		return nil, err
	}
	item, err := reader.Message(ctx, idText)
	if err != nil {
		return nil, err
	}
	job, err := s.StartErasure(ctx, by, ErasureRequest{Conditions: url.Values{"id": {item.ID.String()}}, Reason: reason})
	if err == nil {
		job, err = s.awaitErasure(ctx, job.ID)
	}
	switch {
	case err != nil:
		return nil, err
	case job.Started == 0 && len(job.Stage.Erasure.Named) > 0:
		return nil, refusal.New(refusal.Conflict, "the message was left, because %s", job.Stage.Erasure.Named[0].Why)
	case job.Started == 0:
		return nil, refusal.New(refusal.Conflict, "the message has not been erased: job %d is %s", job.ID, job.State)
	}
	return reader.Message(ctx, idText)
}

func (s *Service) awaitErasure(ctx context.Context, id message.ActionID) (query.Job, error) {
	l := s.parts.Ledger
	for {
		changed := l.Changed()
		job, err := l.Job(ctx, id)
		if err != nil || job.State != ledger.JobRunning || job.Started > 0 && l.Now().Sub(job.MovedAt) > finishWait {
			return job, err
		} else if err := l.Failure(); err != nil {
			return job, err
		}
		select {
		case <-ctx.Done():
			return job, ctx.Err()
		case <-changed:
		case <-time.After(time.Second):
		}
	}
}
