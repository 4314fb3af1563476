package replay

import (
	"context"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/publisher"
)

const maxSharedPlans = 4096

// sharedPlans lets a preview read one content of each class, and not each message's.
// The values in a shared plan's changes are those of the first leg.
type sharedPlans struct {
	service  *Service
	request  *Request
	contents *ledger.ContentReader
	plans    map[planKey]*Plan
	// given is the plan that was asked for last.
	given Plan
}

// planKey is all that publisher.Prepare goes by.
type planKey struct {
	class                        uint64
	exchange, queue, destination string
	vhost, source                string
	keyIsDestination, hasLetter  bool
}

func (p *sharedPlans) covers(leg *message.Leg) bool {
	return p.request.Edit == nil && p.request.Revision <= 0 && !leg.Edited && format.HasLikes(leg.Copy.Content.Class)
}

// of returns a plan that is valid until the next call.
func (p *sharedPlans) of(ctx context.Context, item *ledger.Item, leg *message.Leg) (_ *Plan, err error) {
	destination, _ := publisher.Destination(leg, p.request.Via, p.request.Target) // A leg that has none is left out before this.
	key := planKey{leg.Copy.Content.Class, item.Exchange, leg.Queue, destination, item.VHost, leg.Source, leg.Copy.RoutingKey == destination, leg.Letter != nil}
	if first := p.plans[key]; first != nil {
		p.given = *first
		p.given.warn(item, leg)
		return &p.given, nil
	}
	if p.given, err = p.service.plan(ctx, p.contents, item, leg, p.request); err == nil && p.given.Obstacle == "" {
		if p.plans == nil || len(p.plans) >= maxSharedPlans {
			p.plans = map[planKey]*Plan{}
		}
		p.plans[key] = new(p.given)
	}
	return &p.given, err
}
