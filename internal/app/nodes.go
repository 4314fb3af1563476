package app

import (
	"context"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/tap/wiretap"
)

const (
	// leadRetry is the wait before the leader starts a part again.
	leadRetry = time.Second
	postEvery = 500 * time.Millisecond
)

// lead is start for a part that only one node may run. It begins by reading a shared ledger, which may be away for a time.
func (a *App) lead(part string, run func(context.Context) error) {
	a.start(part, func(ctx context.Context) error {
		return a.ledger.Lead(ctx, func(ctx context.Context) error {
			for {
				err := run(ctx)
				if err == nil || !a.ledger.IsShared() {
					return err
				} else if ctx.Err() == nil && a.ledger.Failure() == nil {
					a.log.Warn("a part of Tracker has failed, and will start again", "part", part, "error", err)
				}
				select {
				case <-ctx.Done():
					return nil
				case <-time.After(leadRetry):
				}
			}
		})
	})
}

// resignAtStop lets another node take over as soon as this one begins to stop, or a part fails.
func (a *App) resignAtStop() { context.AfterFunc(a.whole, a.ledger.Resign) }

// traffic is how a node's own connections stand.
type traffic struct {
	Brokers []publisher.Status
	// Clients is nil if its wire tap is off.
	Clients []wiretap.Connection
}

func (a *App) ownTraffic() *traffic {
	own := &traffic{Brokers: a.Publisher.Status()}
	if a.proxy != nil {
		own.Clients = a.proxy.Connections()
	}
	return own
}

func (a *App) postTraffic(ctx context.Context) error {
	a.traffic.Keep(ctx, postEvery, a.ownTraffic)
	return nil
}

// clients lists those of every node's wire tap. It is nil if none has one.
func (a *App) clients() []wiretap.Connection {
	var all []wiretap.Connection
	add := func(node string, clients []wiretap.Connection) {
		if all == nil && clients != nil {
			all = []wiretap.Connection{}
		}
		for _, c := range clients {
			c.Node = node
			all = append(all, c)
		}
	}
	if a.proxy != nil && !a.ledger.IsShared() {
		return a.proxy.Connections()
	} else if a.proxy != nil {
		add(a.settings.Member.Name, a.proxy.Connections())
	}
	for _, posted := range a.traffic.Others() {
		if posted.Current {
			add(posted.Node.Name, posted.Value.Clients)
		}
	}
	slices.SortStableFunc(all, func(a, b wiretap.Connection) int { return a.Since.Compare(b.Since) })
	return all
}

// brokers lists this node's connections to the broker, and then those of the others that are in trouble.
func (a *App) brokers() []publisher.Status {
	all := a.Publisher.Status()
	for _, posted := range a.traffic.Others() {
		for _, status := range posted.Value.Brokers {
			if posted.Current && (status.Blocked || !status.Connected && status.Reason != "") {
				status.Reason = "from the node " + posted.Node.Name + ": " + status.Reason
				all = append(all, status)
			}
		}
	}
	return all
}

// leadersBrokers lists the connections over which jobs are sent.
func (a *App) leadersBrokers() []publisher.Status {
	for _, posted := range a.traffic.Others() {
		if posted.Node.Leader {
			return posted.Value.Brokers
		}
	}
	return a.Publisher.Status()
}
