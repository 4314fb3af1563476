package query

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/verdict"
)

// Health is the state of the broker, the ledger and every queue. It must not be changed.
func (r *Reader) Health(ctx context.Context) *health.Report {
	r.catchUp(ctx)
	return r.parts.Health.Read(ctx).In(r.scope)
}

// QueueListing chooses some queues, and their order.
type QueueListing struct {
	// Patterns is nil, VHost empty and Health nil for any.
	Patterns pattern.List
	VHost    string
	Health   *verdict.State
	Sort     string
	Reverse  bool
}

// QueueListingNames lists the parameters of a listing.
func QueueListingNames() []string { return []string{"queue", "vhost", "health", "sort", "reverse"} }

// queueOrders puts first what most needs a look. An unknown figure comes last.
func queueOrders() map[string]func(a, b *health.Record) int {
	return map[string]func(a, b *health.Record) int{
		"health":    (*health.Record).Compare,
		"queue":     func(a, b *health.Record) int { return cmp.Compare(a.Name, b.Name) },
		"vhost":     func(a, b *health.Record) int { return a.Place.Compare(b.Place) },
		"ready":     func(a, b *health.Record) int { return greatestFirst(a.Ready, b.Ready) },
		"unacked":   func(a, b *health.Record) int { return greatestFirst(a.Unacked, b.Unacked) },
		"consumers": func(a, b *health.Record) int { return greatestFirst(a.Consumers, b.Consumers) },
		"in":        func(a, b *health.Record) int { return greatestFirst(a.RateIn, b.RateIn) },
		"out":       func(a, b *health.Record) int { return greatestFirst(a.RateOut, b.RateOut) },
		"dead":      func(a, b *health.Record) int { return b.Dead - a.Dead },
		"stuck":     func(a, b *health.Record) int { return b.Stuck - a.Stuck },
		"grade":     func(a, b *health.Record) int { return a.Grade.Rank() - b.Grade.Rank() },
		"tracked": func(a, b *health.Record) int {
			return cmp.Compare(*cmp.Or(a.Tracking.Share, new(2.0)), *cmp.Or(b.Tracking.Share, new(2.0)))
		},
	}
}

func greatestFirst[T int | float64](a, b *T) int {
	unknown := T(-1)
	return cmp.Compare(*cmp.Or(b, &unknown), *cmp.Or(a, &unknown))
}

// ParseQueueListing reads those parameters.
func ParseQueueListing(params url.Values) (l QueueListing, err error) {
	word := func(name string) string { return strings.ToLower(strings.TrimSpace(params.Get(name))) }
	l = QueueListing{VHost: strings.TrimSpace(params.Get("vhost")), Sort: cmp.Or(word("sort"), "health")}
	if queueOrders()[l.Sort] == nil {
		return l, refusal.BadField("sort", "sort: %.60q is not one of %s", l.Sort, strings.Join(slices.Sorted(maps.Keys(queueOrders())), ", "))
	}
	if l.Reverse, err = strconv.ParseBool(cmp.Or(word("reverse"), "false")); err != nil {
		return l, refusal.BadField("reverse", "reverse must be true or false, not %.30q", params.Get("reverse"))
	}
	if word("health") != "" {
		l.Health = new(verdict.State)
		if err := l.Health.UnmarshalText([]byte(word("health"))); err != nil {
			return l, refusal.BadField("health", "health: %v", err)
		}
	}
	if texts := slices.DeleteFunc(slices.Clone(params["queue"]), func(text string) bool { return strings.TrimSpace(text) == "" }); len(texts) > 0 {
		if l.Patterns, err = pattern.ParseList(texts); err != nil {
			return l, refusal.BadField("queue", "queue: %v", err)
		}
	}
	return l, nil
}

// Queues is a listing's result.
type Queues struct {
	Report *health.Report
	Queues []*health.Record
	// ByHealth counts the queues that fit the listing, but for its Health.
	ByHealth map[verdict.State]int
}

// Queues lists queues, by default worst first.
func (r *Reader) Queues(ctx context.Context, l QueueListing) Queues {
	found := Queues{Report: r.Health(ctx), ByHealth: map[verdict.State]int{}}
	for _, q := range found.Report.Queues {
		if (l.VHost == "" || l.VHost == q.VHost) && (l.Patterns == nil || l.Patterns.Match(q.VHost, q.Name)) {
			if found.ByHealth[q.State]++; l.Health == nil || *l.Health == q.State {
				found.Queues = append(found.Queues, q)
			}
		}
	}
	order := queueOrders()[cmp.Or(l.Sort, "health")]
	slices.SortFunc(found.Queues, func(a, b *health.Record) int {
		if first := order(a, b); first != 0 {
			return first
		}
		return a.Compare(b)
	})
	if l.Reverse {
		slices.Reverse(found.Queues)
	}
	return found
}

// Queue is the record of one queue. With no vhost, it is in that of the broker's URL. One that Tracker does not know is unknown.
func (r *Reader) Queue(ctx context.Context, vhost, name string) (*health.Record, error) {
	target, err := r.Target(vhost, name)
	if err == nil {
		err = r.CheckQueue(target.VHost, target.Queue)
	}
	if err != nil {
		return nil, err
	}
	return r.Health(ctx).Queue(topology.Place{VHost: target.VHost, Name: target.Queue}), nil
}

// Consumers lists a queue's consumers, those that go round the tap too.
func (r *Reader) Consumers(ctx context.Context, queue *health.Record) []health.Consumer {
	return r.parts.Health.Consumers(ctx, queue)
}

// Capture is a capture with the depth of its queue, which is nil if that is unknown.
type Capture struct {
	capture.Status
	Waiting *int
}

// CaptureDepths lists the captures. The depth of one that is not running comes from the broker's counts.
func (r *Reader) CaptureDepths(ctx context.Context) (all []Capture) {
	ready := map[capture.Target]*int{}
	for _, q := range r.parts.Health.Read(ctx).Queues {
		if q.CaptureState != "" {
			ready[capture.Target{VHost: q.VHost, Queue: q.Name}] = q.Ready
		}
	}
	for _, status := range r.Captures() {
		c := Capture{status, ready[status.Target]}
		if status.State == capture.Capturing {
			c.Waiting = new(status.Depth)
		}
		all = append(all, c)
	}
	return all
}
