package ledger

import (
	"context"
	"maps"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// maxRoutes bounds a rollup. Further routes are counted together, and so only in the totals.
const maxRoutes = 500

// Route says where something happened. In a query, an empty field matches any.
type Route struct {
	// Exchange is the name of the one that the message was first published to.
	VHost, Exchange, Queue string
	// Cause is set for Deaths alone.
	Cause string
}

// resolution is a length of time that is counted together, and how long its rollups are kept, in seconds.
type resolution struct{ step, keep int64 }

const (
	levels  = 5
	forever = 1 << 39
	// A rollup's key is its resolution's place in the list, then its first second.
	resolutionShift = 40
)

// resolutions is part of the ledger's format. The last has one rollup for all time.
func resolutions() [levels]resolution {
	const minute, hour, day = 60, 3600, 86400
	return [...]resolution{{1, 2 * hour}, {10, 2 * day}, {5 * minute, 35 * day}, {hour, forever}, {forever, forever}}
}

func secondOf(at message.Instant) int64 { return int64(at / 1e6) }

func (r resolution) key(level int, second int64) int64 {
	return int64(level)<<resolutionShift | max(second-second%r.step, 0)
}

type rollup map[Route]counters

type secondAndRoute struct {
	second int64
	route  Route
}

// rollups gathers changes by the second, and caches the stored rollups that they go into.
type rollups struct {
	changes  map[secondAndRoute]counters
	stored   map[int64]rollup
	prunedAt time.Time
	// recent spares most events the hashing of their route: a publish's and a queue's alternate.
	recent [2]recentChange
}

type recentChange struct {
	key    secondAndRoute
	change counters
}

func (r *rollups) at(at message.Instant, item *Item, queue, cause string) counters {
	key := secondAndRoute{secondOf(at), Route{item.VHost, item.ExchangeName(), pooledQueue(queue), cause}}
	for i := range r.recent {
		if hit := &r.recent[i]; hit.key == key && hit.change != nil {
			return hit.change
		}
	}
	change := r.changes[key]
	if change == nil {
		if r.changes == nil {
			r.changes = map[secondAndRoute]counters{}
		}
		change = counters{}
		r.changes[key] = change
	}
	r.recent[1], r.recent[0] = r.recent[0], recentChange{key, change}
	return change
}

func (r *rollups) countEvent(item *Item, e *message.Event) {
	if e.Flags.Has(message.Twin | message.Reported | message.RolledBack | message.Suspended) {
		return // It borrows its kind, and is no answer from a broker or a consumer.
	}
	change := r.at(e.At, item, e.Queue, "")
	change[counter(e.Kind)]++
	if e.Kind == message.Consumed {
		if sentAt := firstSend(item); sentAt != 0 {
			change.observe(consumeLatency, sentAt, e.At, 1)
		}
	}
}

// firstSend is zero for a message whose publish was not seen.
func firstSend(item *Item) message.Instant {
	for i := range item.Events {
		if e := &item.Events[i]; e.Kind == message.Sent && e.Queue == "" {
			return e.At
		}
	}
	return 0
}

// countSummary counts the facts that later events can change.
func (r *rollups) countSummary(item *Item, causes causes, sign int64) {
	s := &item.Summary
	for _, publish := range s.Publishes {
		if !publish.Rated || publish.Answer == 0 {
			continue
		}
		change := r.at(publish.AnsweredAt, item, publish.Queue, "")
		change[countRated] += sign
		if publish.Answer == message.Acked {
			change[countConfirmed] += sign
			change.observe(confirmLatency, publish.SentAt, publish.AnsweredAt, sign)
		}
	}
	for _, death := range s.Deaths {
		r.at(death.At, item, death.Queue, causes.of(death.Reason))[countDeaths] += sign
	}
	for _, remedy := range s.Remedies {
		if !remedy.Outcome.Settled() || isHandBack(item, remedy) {
			continue
		}
		change := r.at(remedy.SettledAt, item, remedy.Queue, "")
		change[countRemedies] += sign
		if remedy.Outcome.Succeeded() {
			change[countRemedied] += sign
			change.observe(compensationLatency, troubleStart(item, remedy.Queue), remedy.SettledAt, sign)
		}
	}
}

// isHandBack picks out the replays that mend nothing, and so are no compensation.
func isHandBack(item *Item, remedy message.Remedy) bool {
	for i := 0; remedy.Action != 0 && i < len(item.Events); i++ {
		if e := &item.Events[i]; e.Kind == message.Replayed && e.Action == remedy.Action {
			return e.Via == message.ViaSource
		}
	}
	return false
}

func troubleStart(item *Item, queue string) message.Instant {
	if sentAt := firstSend(item); sentAt != 0 {
		return sentAt
	}
	for _, death := range item.Summary.Deaths {
		if death.Queue == queue {
			return death.At
		}
	}
	return item.At
}

func (tx *txn) writeRollups() error {
	r := &tx.projection.rollups
	now := time.Now()
	changed := map[int64]rollup{}
	for where, change := range r.changes {
		if maps.DeleteFunc(change, func(_ counter, n int64) bool { return n == 0 }); len(change) == 0 {
			continue
		}
		for level, res := range resolutions() {
			if where.second < now.Unix()-res.keep {
				continue
			}
			key := res.key(level, where.second)
			stored, err := tx.rollup(key)
			if err != nil {
				return err
			}
			stored.add(where.route, change)
			changed[key] = stored
		}
	}
	r.changes, r.recent = nil, [2]recentChange{}
	for key, stored := range changed {
		if err := tx.exec("INSERT OR REPLACE INTO rollups VALUES (?, ?)", key, stored.encode()); err != nil {
			return err
		}
	}
	if now.Sub(r.prunedAt) < time.Minute {
		return nil
	}
	r.prunedAt = now
	for level, res := range resolutions() {
		err := tx.exec("DELETE FROM rollups WHERE bucket >= ? AND bucket < ?", res.key(level, 0), res.key(level, now.Unix()-res.keep))
		if err != nil {
			return err
		}
	}
	return nil
}

func (tx *txn) rollup(key int64) (rollup, error) {
	r := &tx.projection.rollups
	if stored := r.stored[key]; stored != nil {
		return stored, nil
	}
	encoded, err := selectValue[string](context.Background(), tx, "SELECT data FROM rollups WHERE bucket = ?", key)
	if err != nil {
		return nil, err
	}
	stored := rollup{}
	err = decodeRollup(encoded, Route{}, func(route Route, c counter, n int64) {
		if stored[route] == nil {
			stored[route] = counters{}
		}
		stored[route][c] = n
	})
	if r.stored == nil {
		r.stored = map[int64]rollup{}
	}
	r.stored[key] = stored
	return stored, err
}

func (r rollup) add(route Route, change counters) {
	if r[route] == nil && len(r) >= maxRoutes {
		route = Route{}
	}
	if r[route] == nil {
		r[route] = counters{}
	}
	for c, n := range change {
		r[route][c] += n
	}
}

func (r rollup) encode() []byte {
	var encoded, pairs []byte
	for route, counts := range r {
		pairs = pairs[:0]
		for c, n := range counts {
			pairs = appendNumber(appendNumber(pairs, c), n)
		}
		encoded = appendText(appendText(appendText(appendText(encoded, route.VHost), route.Exchange), route.Queue), route.Cause)
		encoded = append(appendNumber(encoded, len(pairs)), pairs...)
	}
	return encoded
}

// decodeRollup visits the counters of the routes that match.
func decodeRollup(encoded string, want Route, visit func(Route, counter, int64)) error {
	d := decoder{rest: encoded}
	for d.more() {
		route, pairs := Route{d.text(), d.text(), d.text(), d.text()}, decoder{rest: d.text()}
		if !admits(want.VHost, route.VHost) || !admits(want.Exchange, route.Exchange) ||
			!admits(pooledQueue(want.Queue), route.Queue) || !admits(want.Cause, route.Cause) {
			continue
		}
		for pairs.more() {
			visit(route, counter(pairs.number()), pairs.number())
		}
		if pairs.err != nil {
			return pairs.err
		}
	}
	return d.err
}
