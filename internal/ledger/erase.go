package ledger

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/message"
)

// One step of an erasure ends after sweepPages pages, or once it has this many blocks to write.
const erasedBlocksAtOnce = 64

// isInUse reports whether the ledger may have a message's only copy, or is sending it.
func isInUse(item *Item) bool {
	return slices.ContainsFunc(item.Summary.Legs, func(leg message.Leg) bool { return isLegInUse(&leg) })
}

// IsInUse reports whether erasing the message would have to kill it first.
func (item *Item) IsInUse() bool { return isInUse(item) }

// Contents yields each stored content that the message shows. The same one may come twice.
func (item *Item) Contents(yield func(message.ContentRef) bool) {
	item.contents(func(ref *message.ContentRef) bool { return yield(*ref) })
}

func isLegInUse(leg *message.Leg) bool { return leg.Held || leg.SendState != message.SendNone }

// erasing is one step through an erasure's messages. It gathers their contents, so that a block is written once for them all.
type erasing struct {
	tx     *txn
	job    *Job
	values Blanker
	ids    map[message.ID]bool
	causes causes
	// blocks has the contents that lie in each block of the stream.
	blocks map[int64][]message.ContentRef
}

// eraseSome overwrites every stored copy of the properties, body and error texts of a running job's next messages.
func (tx *txn) eraseSome(job *Job, values Blanker) error {
	if job.State != JobRunning {
		return nil
	}
	rows, err := selectAll(context.Background(), tx, func(r *pagePicks) []any { return []any{&r.page, &r.picks} },
		"SELECT page, data FROM selections WHERE action = ? AND intact ORDER BY page LIMIT ?", job.ID, sweepPages)
	if err = errors.Join(err, tx.loadStream()); err != nil {
		return err
	}
	if len(rows) == 0 {
		job.Skipped += job.Remaining() // Any that remain were in damaged rows.
	}
	e := erasing{tx, job, values, map[message.ID]bool{}, causes{}, map[int64][]message.ContentRef{}}
	for i := 0; i < len(rows) && len(e.blocks) < erasedBlocksAtOnce; i++ {
		if err := e.onPage(rows[i]); err != nil {
			return err
		}
	}
	for _, number := range slices.Sorted(maps.Keys(e.blocks)) {
		if err := tx.blank(number, e.blocks[number]); err != nil {
			return err
		}
	}
	for _, cause := range slices.Compact(slices.Sorted(maps.Values(e.causes))) {
		// A single word, such as "expired", is the broker's or names a type.
		if strings.Contains(cause, " ") && cause != NoCause {
			err = errors.Join(err, e.note(cause))
		}
	}
	return errors.Join(err, tx.dropEarlyEvents(func(id message.ID, _ string) bool { return e.ids[id] }))
}

func (e *erasing) onPage(on pagePicks) error {
	tx, job := e.tx, e.job
	picks, err := decodePicks(string(on.picks))
	if err != nil {
		return err
	}
	p, err := tx.page(on.page)
	if err != nil {
		return err
	}
	var audited []byte
	for ; len(picks) > 0 && len(e.blocks) < erasedBlocksAtOnce; picks = picks[1:] {
		item := p.item(on.page.seq(int(picks[0].slot)))
		if item.ID.IsZero() {
			job.Skipped++ // Damage has taken it.
			continue
		} else if why := job.Stage.Erasure.Obstacle(item, job.Terms.AsOf); why != "" {
			job.Skipped++
			job.Stage.Erasure.Leave(item.ID, why)
			continue
		}
		e.kill(p, item)
		if err := e.erase(p, item); err != nil {
			return err
		}
		job.Started, job.MovedAt, e.ids[item.ID] = job.Started+1, tx.ledger.Now(), true
		audited = (&AuditedLeg{job.MovedAt, item.ID, item.MessageID, item.VHost, picks[0].queue}).append(audited)
	}
	return errors.Join(tx.trimFailureBlocks(p), tx.reached(job, on.page, audited, picks))
}

func (e *erasing) kill(p *page, item *Item) {
	if isInUse(item) {
		e.job.Stage.Erasure.Killed++
	}
	for i := range item.Summary.Legs {
		if leg := &item.Summary.Legs[i]; isLegInUse(leg) {
			e.tx.addClaim(p, item, &message.Event{Kind: message.Killed, Queue: leg.Queue, Action: e.job.ID, Actor: e.job.Actor, Reason: e.job.Reason})
		}
	}
}

// erase leaves a message's ids, route and timeline, apart from the sought values in them.
func (e *erasing) erase(p *page, item *Item) (err error) {
	if err := e.tx.cancelRequestedEdits(item); err != nil {
		return err
	}
	e.tx.unsettle(p, item.Seq)
	refs := item.extraCopies
	item.extraCopies, item.BodyCheck = nil, 0
	for ref := range item.contents {
		refs = append(refs, *ref)
		*ref = message.ContentRef{PropertiesSize: ref.PropertiesSize, BodySize: ref.BodySize}
	}
	for _, ref := range refs {
		err = errors.Join(err, e.add(ref))
	}
	// What is left of an id would join messages that have nothing in common.
	for _, id := range []*string{&item.MessageID, &item.CorrelationID} {
		if e.values.Own(*id) != *id {
			*id = ""
		}
	}
	item.Type = e.values.Own(item.Type)
	err = errors.Join(err, e.blankKey(item, &item.Copy))
	for i := range item.Events {
		event := &item.Events[i]
		if event.Body = 0; event.HasError() {
			e.causes.of(event.Reason)
			event.Reason, event.Unmasked = Erased, ""
		} else if event.Action != e.job.ID {
			event.Reason = e.values.Own(event.Reason)
		}
		if event.Copy != nil {
			err = errors.Join(err, e.blankKey(item, event.Copy))
		}
		if event.Letter != nil {
			event.Letter.RoutingKey = e.values.Own(event.Letter.RoutingKey)
		}
	}
	return err
}

// blankKey spares a key on the default exchange that is the name of a queue which the message was seen in.
// Figures and jobs quote any other such key, so it is noted for them as a cause is.
func (e *erasing) blankKey(item *Item, route *message.Copy) error {
	key := route.RoutingKey
	if route.Exchange == "" && item.Summary.Leg(key) != nil {
		return nil
	}
	if route.RoutingKey = e.values.Own(key); route.Exchange != "" || route.RoutingKey == key {
		return nil
	}
	return e.note(addressedPrefix + key)
}

func (e *erasing) note(cause string) error {
	return e.tx.exec("INSERT INTO erased_causes (action, cause) VALUES (?, ?) ON CONFLICT DO NOTHING", e.job.ID, cause)
}

// add notes the blocks that a content lies in.
func (e *erasing) add(ref message.ContentRef) error {
	if ref.Size() == 0 || isApart(ref) {
		return nil
	}
	s := &e.tx.stream
	end := min(ref.Offset+int64(ref.Size()), s.end())
	for start := max(ref.Offset-ref.Offset%blockSize, s.floor); max(start, ref.Offset) < end; start += blockSize {
		e.blocks[start/blockSize] = append(e.blocks[start/blockSize], ref)
	}
	if ref.Offset >= s.floor {
		return nil
	}
	return e.tx.exec("DELETE FROM kept WHERE start = ?", ref.Offset)
}

// blank puts zeros in place of some contents in one block of the stream.
func (tx *txn) blank(number int64, refs []message.ContentRef) (err error) {
	start, block := number*blockSize, tx.stream.tail
	if start != tx.stream.tailStart {
		block, err = tx.ledger.contentReader(tx).block(context.Background(), number, 1) // A node's last block may be short.
	}
	if isUnreadable(err) {
		tx.ledger.suspectContent(refs[0])
		return tx.exec("DELETE FROM blocks WHERE block = ?", number)
	} else if err != nil {
		return err
	}
	for _, ref := range refs {
		to := min(ref.Offset+int64(ref.Size())-start, int64(len(block)))
		clear(block[min(max(ref.Offset-start, 0), to):to])
	}
	if start == tx.stream.tailStart {
		return tx.rewriteTail()
	}
	return tx.exec("UPDATE blocks SET data = ? WHERE block = ?", tx.ledger.zstd.seal(nil, codecZstd, number, block), number)
}

// dropEarlyEvents removes some of the events that wait, or have waited, for their message.
func (tx *txn) dropEarlyEvents(drops func(id message.ID, encoded string) bool) error {
	early, err := tx.earlyEvents()
	if err != nil {
		return err
	}
	for _, row := range early.rows {
		rest := []byte{}
		for id, event := range row.each {
			if !drops(id, event) {
				rest = append(appendNumber(append(rest, id[:]...), len(event)), event...)
			}
		}
		if len(rest) == 0 {
			early.loaded, err = false, cmp.Or(err, tx.exec("DELETE FROM early_events WHERE n = ?", row.n))
		} else if len(rest) < len(row.data) {
			early.loaded, err = false, cmp.Or(err, tx.exec("UPDATE early_events SET data = ? WHERE n = ?", rest, row.n))
		}
	}
	return err
}
