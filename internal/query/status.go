package query

import (
	"context"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/tap/wiretap"
)

const (
	// RecentGaps is how far back gaps are listed, unless a time is given.
	RecentGaps = 24 * time.Hour
	// discoveryTimeout keeps a management API that hangs from holding up the caller.
	discoveryTimeout = 5 * time.Second
	readNotices      = 1000
)

// Brokers lists the tap publisher's connections. A team sees that of the broker's URL, and those to its own vhosts.
func (r *Reader) Brokers() []publisher.Status {
	all := r.parts.Publisher.Status()
	if r.scope.IsEverything() || len(all) < 2 {
		return all
	}
	own := r.Live().Health(context.Background())
	return slices.DeleteFunc(all, func(s publisher.Status) bool { return s.VHost != r.parts.Publisher.VHost() && !own.HasVHost(s.VHost) })
}

// Client is a connection to the wire tap.
type Client struct {
	wiretap.Connection
	// Shared marks one whose counts are left out, because they may include other teams' messages.
	Shared bool
}

// Clients lists the wire tap's clients, and reports whether the tap is on. A team sees those that use its queues or exchanges.
func (r *Reader) Clients() (clients []Client, tapped bool) {
	if r.parts.Connections == nil {
		return nil, false
	}
	type program struct{ vhost, name string }
	all, own, others := r.parts.Connections(), map[program]bool{}, map[program]bool{}
	if !r.scope.IsEverything() && len(all) > 0 {
		note := func(name string, place topology.Place, isExchange bool) {
			if r.scope.Has(place.VHost, place.Name, isExchange) {
				own[program{place.VHost, name}] = true
			} else {
				others[program{place.VHost, name}] = true
			}
		}
		for _, route := range r.parts.Checkup.Report(time.Now()).Routes {
			for _, name := range route.Clients {
				note(name, route.Place, !route.IsQueue)
			}
		}
		// The check-up does not know a consumer that has had no delivery.
		for _, queue := range r.parts.Checkup.Topology.Observed() {
			for _, who := range r.parts.Checkup.Topology.Subscribers(queue) {
				note(who.Client, queue, false)
			}
		}
	}
	for _, c := range all {
		p := program{c.VHost, c.Client()}
		if others[p] {
			c.Published, c.Delivered, c.Unacked = 0, 0, 0
		}
		if own[p] || r.scope.IsEverything() {
			clients = append(clients, Client{c, others[p]})
		}
	}
	return clients, all != nil
}

// LedgerHealth says whether the ledger is damaged or over its size.
func (r *Reader) LedgerHealth(ctx context.Context) (ledger.Health, error) {
	storage, err := r.parts.Ledger.Health(ctx)
	return health.StorageIn(r.scope, storage), err
}

// Incomplete says why any list or count may be short, or is empty.
func (r *Reader) Incomplete(ctx context.Context) string {
	// An answer that could be read is not withheld because this could not.
	if report, _ := r.parts.Ledger.Damage(ctx); report.Places > 0 {
		return new(health.StorageIn(r.scope, ledger.Health{Damage: report}).Damage).String()
	}
	return ""
}

// Gaps lists the gaps in the record since a time, or for zero the recent ones, newest first.
func (r *Reader) Gaps(ctx context.Context, since message.Instant) ([]Gap, error) {
	if since == 0 {
		since = message.InstantOf(time.Now().Add(-RecentGaps))
	}
	gaps, err := r.parts.Ledger.Gaps(ctx, since)
	for i := 0; i < len(gaps) && !r.scope.IsEverything(); i++ {
		gaps[i].Dropped = 0 // Nobody knows whose they were.
	}
	return gaps, err
}

// Notice is why a connection closed, and how many Times lately.
type Notice struct {
	ledger.Notice
	Times int
}

// Notices lists up to limit different notices, newest first. They are the broker's words, which may name any queue, so a team sees none.
func (r *Reader) Notices(ctx context.Context, limit int) (folded []Notice, err error) {
	if !r.scope.IsEverything() {
		return nil, nil
	}
	latest, err := r.parts.Ledger.Notices(ctx, readNotices)
	for _, notice := range latest {
		i := slices.IndexFunc(folded, func(n Notice) bool {
			return n.Text == notice.Text && n.Actor == notice.Actor && n.VHost == notice.VHost
		})
		if i >= 0 {
			folded[i].Times++
		} else if len(folded) < limit {
			folded = append(folded, Notice{notice, 1})
		}
	}
	return folded, err
}

// Captures lists the captures.
func (r *Reader) Captures() []capture.Status {
	r.hearNodes()
	return slices.DeleteFunc(r.parts.Health.CaptureStatus(), func(s capture.Status) bool {
		return !r.scope.HasQueue(s.VHost, s.Queue) || s.Pattern && !r.scope.IsEverything()
	})
}

// CanDiscover reports whether Candidates can be asked for.
func (r *Reader) CanDiscover() bool { return r.parts.Captures.CanDiscover() }

// Candidates asks the broker which queues look like dead-letter queues.
func (r *Reader) Candidates(ctx context.Context) ([]capture.Candidate, error) {
	if !r.CanDiscover() {
		return nil, refusal.New(refusal.Conflict, "finding queues needs the management API; start Tracker with --management")
	}
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	found, err := r.parts.Captures.Discover(ctx)
	if err != nil {
		return nil, refusal.New(refusal.Upstream, "%s", err)
	}
	return slices.DeleteFunc(found, func(c capture.Candidate) bool { return !r.scope.HasQueue(c.VHost, c.Queue) }), nil
}

// Target names a queue. With no vhost, it is in that of the broker's URL.
func (r *Reader) Target(vhost, queue string) (capture.Target, error) {
	if queue == "" {
		return capture.Target{}, refusal.BadField("queue", "name the queue")
	}
	if vhost == "" {
		vhost = r.parts.Publisher.VHost()
	}
	return capture.Target{VHost: vhost, Queue: queue}, nil
}
