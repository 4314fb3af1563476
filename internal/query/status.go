package query

import (
	"context"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/tap/wiretap"
)

const (
	// RecentGaps is how far back gaps are listed, unless a time is given.
	RecentGaps = 24 * time.Hour
	// GapCrash is the reason of the gap that a crash leaves.
	GapCrash = ledger.GapCrash
	// discoveryTimeout keeps a management API that hangs from holding up the caller.
	discoveryTimeout = 5 * time.Second
	readNotices      = 1000
)

// Brokers lists the tap publisher's connections.
func (r *Reader) Brokers() []publisher.Status { return r.parts.Publisher.Status() }

// Clients lists the wire tap's clients, and reports whether the tap is on.
func (r *Reader) Clients() ([]wiretap.Connection, bool) {
	if r.parts.Connections == nil {
		return nil, false
	}
	return r.parts.Connections(), true
}

// LedgerHealth says whether the ledger is damaged or over its size.
func (r *Reader) LedgerHealth(ctx context.Context) (ledger.Health, error) {
	return r.parts.Ledger.Health(ctx)
}

// Incomplete says why any list or count may be short, or is empty.
func (r *Reader) Incomplete(ctx context.Context) string {
	// An answer that could be read is not withheld because this could not.
	if report, _ := r.parts.Ledger.Damage(ctx); report.Places > 0 {
		return report.String()
	}
	return ""
}

// Gaps lists the gaps in the record since a time, or for zero the recent ones, newest first.
func (r *Reader) Gaps(ctx context.Context, since message.Instant) ([]Gap, error) {
	if since == 0 {
		since = message.InstantOf(time.Now().Add(-RecentGaps))
	}
	return r.parts.Ledger.Gaps(ctx, since)
}

// Notice is why a connection closed, and how many Times lately.
type Notice struct {
	ledger.Notice
	Times int
}

// Notices lists up to limit different notices, newest first.
func (r *Reader) Notices(ctx context.Context, limit int) (folded []Notice, err error) {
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
func (r *Reader) Captures() []capture.Status { return r.parts.Health.CaptureStatus() }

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
	return found, nil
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
