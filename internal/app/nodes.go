package app

import (
	"context"
	"time"

	"github.com/tracker/tracker/internal/ledger"
)

// leadRetry is the wait before the leader starts a part again.
const leadRetry = time.Second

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

// member is what this node tells the others about itself.
func (a *App) member() ledger.Member {
	member := a.settings.Member
	if a.settings.ReadOnly {
		member.Priority = ledger.LastResort
	}
	return member
}

// resignAtStop lets another node take over as soon as this one begins to stop, or a part fails.
func (a *App) resignAtStop() { context.AfterFunc(a.whole, a.ledger.Resign) }
