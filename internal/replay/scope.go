package replay

import (
	"context"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/team"
	"github.com/tracker/tracker/internal/wire"
)

// recentJobs is how many are looked through for one that may have taken a preview's legs.
const recentJobs = 50

// CheckPublish refuses a publish that is addressed outside a scope. Whoever has an exchange may reach all who subscribe to it.
func CheckPublish(scope team.Scope, vhost, exchange, routingKey string, headers wire.Table) error {
	if queue, isReplay := strings.CutPrefix(exchange, publisher.FanoutPrefix); isReplay {
		return checkQueue(scope, vhost, queue)
	} else if exchange != "" && !scope.HasExchange(vhost, exchange) {
		return refusal.New(refusal.Forbidden, "the exchange %.255q in vhost %.255q does not belong to %s", exchange, vhost, scope)
	} else if exchange != "" {
		return nil
	}
	// A header may be there twice, and the broker may obey either.
	for _, header := range headers {
		if header.Key != "CC" && header.Key != "BCC" {
			continue
		}
		keys, isList := header.Value.Array()
		if !isList {
			keys = []wire.Value{header.Value}
		}
		for _, key := range keys {
			if queue, _ := key.Text(); !scope.HasQueue(vhost, queue) {
				return refusal.New(refusal.Forbidden, "the header %s names a queue that does not belong to %s", header.Key, scope)
			}
		}
	}
	return checkQueue(scope, vhost, routingKey)
}

func checkQueue(scope team.Scope, vhost, queue string) error {
	if !scope.HasQueue(vhost, queue) {
		return refusal.New(refusal.Forbidden, "the queue %.255q in vhost %.255q does not belong to %s", queue, vhost, scope)
	}
	return nil
}

// checkDestination refuses a request that would send a leg outside its filter's scope.
func (s *Service) checkDestination(ctx context.Context, contents *ledger.ContentReader, item *ledger.Item, leg *message.Leg, r *Request) error {
	scope := *r.Filter.Scope
	if queue, _ := publisher.Destination(leg, r.Via, r.Target); queue != "" { // A leg that has none is left out before this.
		return checkQueue(scope, item.VHost, queue)
	}
	// Only the default exchange lets a message's own headers choose its queues.
	sent, content := publisher.PreparedReplay{RoutingKey: leg.Copy.RoutingKey}, r.Edit
	if item.Exchange == "" {
		if content == nil {
			ref, _ := item.Revision(leg, r.Revision)
			stored, err := contents.Read(ctx, ref)
			if content = &stored; err != nil {
				return err
			}
		}
		routed := *leg
		routed.Via = r.Via
		if prepared, err := s.publisher.Prepare(item.ID, item.VHost, item.Copy, &routed, *content); err == nil { // Otherwise it is never sent.
			sent = prepared
		}
	}
	properties, err := wire.ParseProperties(sent.Content.Properties)
	if err != nil && len(sent.Content.Properties) > 0 {
		return refusal.New(refusal.Forbidden, "the headers of message %s cannot be read, so it may be addressed outside %s", item.ID, scope)
	}
	if err := CheckPublish(scope, item.VHost, item.Exchange, sent.RoutingKey, properties.Headers); err != nil || leg.Queue == "" || item.Exchange == "" {
		return err
	}
	// The exchange's other subscribers have had this message, and would get it again.
	bound := s.topology.Destinations(item.VHost, topology.Route{Exchange: item.Exchange, Key: sent.RoutingKey})
	if !item.IsWhollyIn(&scope) || slices.ContainsFunc(bound, func(queue string) bool { return !scope.HasQueue(item.VHost, queue) }) {
		return refusal.New(refusal.Forbidden, "the exchange %.255q also leads to queues that do not belong to %s; replay to the queue that failed", item.Exchange, scope)
	}
	return nil
}

// storedRevision is a request's revision as the whole message numbers it. A scope numbers only the edits that it sees.
func (s *Service) storedRevision(ctx context.Context, r *Request, chosen message.ContentRef) (message.Revision, error) {
	if r.Revision <= 0 || r.Filter.Scope == nil || !chosen.Stored() {
		return r.Revision, nil
	}
	whole, err := s.ledger.Get(ctx, r.Filter.IDs[0])
	if err != nil {
		return 0, err
	}
	i := slices.Index(whole.Edits(), chosen)
	if i < 0 {
		return 0, refusal.New(refusal.Conflict, "nothing to replay: %s", Changed)
	}
	return message.Revision(i + 1), nil
}
