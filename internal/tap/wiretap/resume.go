package wiretap

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

const (
	// republishWindow is how old a failed publish from before a start may be, and still be resolved by a republish.
	republishWindow = time.Hour
	// resumeLimit is how long clients wait while those publishes are read.
	resumeLimit = 2 * time.Second
	// The list of nodes is looked at often. The publishes are looked at now and then too, since a node that was cut off may hand in old ones.
	departureCheck, departureRecheck = 100 * time.Millisecond, 30 * time.Second
)

// resume marks as lost the publishes that the last run left unconfirmed, and loads the recent
// failures, since their publishers are about to send them again.
func (p *Proxy) resume(ctx context.Context, known map[failure]bool) {
	if !p.ledger.IsShared() {
		if err := markUnconfirmedLost(ctx, p.ledger, func(message.Node) bool { return true }); err != nil && ctx.Err() == nil {
			p.log.Warn("the wire tap cannot settle the publishes of its last run", "error", err)
		}
	}
	limited, cancel := context.WithTimeout(ctx, resumeLimit)
	defer cancel()
	since := p.ledger.Now().Add(-republishWindow)
	err := errors.Join(p.loadRejections(limited, ledger.Filter{State: message.StateRejected}, known),
		// Its grace period may have ended while Tracker was away.
		p.loadRejections(limited, ledger.Filter{State: message.StateDead, Kind: message.Rejected, Since: since}, known))
	_, failuresErr := p.loadFailures(limited, ledger.Filter{Since: since}, known)
	if err := errors.Join(err, failuresErr, p.loadBodies(limited)); err != nil && limited.Err() == nil {
		p.log.Warn("the wire tap cannot read the failures of its last run", "error", err)
	}
}

// observedPublish reports whether only a client has ever sent the message.
func observedPublish(item *ledger.Item) bool {
	leg := item.Summary.Leg("")
	return !item.Accepted && leg != nil && leg.Attempt == 1 && leg.Action == 0
}

func markUnconfirmedLost(ctx context.Context, l *ledger.Ledger, departed func(message.Node) bool) error {
	for item, err := range l.Scan(ctx, ledger.Filter{Queue: ledger.NoQueue, State: message.StatePending}, ledger.OldestFirst) {
		if err != nil {
			return err
		}
		if observedPublish(item) && slices.ContainsFunc(item.Events, func(e message.Event) bool { return e.Kind == message.Sent && departed(e.Node) }) {
			l.Record(ledger.Entry{ID: item.ID, Event: message.Event{
				Kind: message.Lost, At: l.Now(), Attempt: 1, Reason: "no confirm was recorded before " + stoppedReason,
			}})
		}
	}
	return nil
}

// SettleDeparted marks as lost the publishes that other nodes' wire taps leave unconfirmed, until ctx ends.
// It is for the leader of a shared ledger, whether or not that has a wire tap.
func SettleDeparted(ctx context.Context, l *ledger.Ledger) error {
	ticker := time.NewTicker(departureCheck)
	defer ticker.Stop()
	var settled []ledger.NodeStatus
	for settledAt := (time.Time{}); ; {
		if nodes := l.Nodes(); time.Since(settledAt) > departureRecheck || !sameNodes(nodes, settled) {
			// A ledger that cannot be read or written reports that itself.
			if departed, err := l.Departed(ctx); err == nil && markUnconfirmedLost(ctx, l, departed) == nil {
				settled, settledAt = nodes, time.Now()
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

func sameNodes(a, b []ledger.NodeStatus) bool {
	return slices.EqualFunc(a, b, func(a, b ledger.NodeStatus) bool { return a.Node == b.Node })
}

// loadFailures finds the recent failed publishes, so that a republish resolves each. It returns their fingerprints.
func (p *Proxy) loadFailures(ctx context.Context, recent ledger.Filter, known map[failure]bool) (map[uint64]bool, error) {
	contents, loaded := p.ledger.ContentReader(), map[uint64]bool{}
	recent.Queue, recent.State = ledger.NoQueue, message.StateDead
	for item, err := range p.ledger.Scan(ctx, recent, ledger.OldestFirst) {
		if err != nil {
			return loaded, err
		}
		if !observedPublish(item) || !item.Content.Stored() || !p.isNews(item, item.Summary.Leg(""), recent.Since, known) {
			continue
		}
		if content, err := contents.Read(ctx, item.Content); err == nil {
			fingerprint := p.fingerprints.publish(item.VHost, item.Exchange, item.RoutingKey, item.MessageID, message.SumOf(content.Body))
			p.failures.put(fingerprint, item.ID)
			loaded[fingerprint] = true
		}
	}
	return loaded, nil
}

// loadRejections finds the rejected messages that carry no id, so that each is recognised when its retry queue sends it back.
// It looks at no more than the tap remembers as it runs, so a start after a million failures is quick.
func (p *Proxy) loadRejections(ctx context.Context, filter ledger.Filter, known map[failure]bool) error {
	type rejected struct {
		fingerprint uint64
		id          message.ID
	}
	var newestFirst []rejected
	defer func() {
		for _, r := range slices.Backward(newestFirst) {
			p.redeliverable.put(r.fingerprint, r.id)
		}
	}()
	contents, read := p.ledger.ContentReader(), 0
	filter.Transient = true
	for item, err := range p.ledger.Scan(ctx, filter, ledger.NewestFirst) {
		if read++; err != nil || read > idCacheSize {
			return err
		}
		leg := item.Summary.Lead()
		if len(item.Summary.Publishes) > 0 || leg.Source != "" || leg.Held || !p.isNews(item, leg, filter.Since, known) {
			continue
		}
		if content, err := contents.Read(ctx, item.Content); err == nil {
			key := p.fingerprints.content(item.MessageID, message.SumOf(content.Body))
			newestFirst = append(newestFirst, rejected{p.fingerprints.queued(item.VHost, leg.Queue, key), item.ID})
		}
	}
	return nil
}
