package ledger

import (
	"context"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// An event waits this long for its message, among this many bytes of others. Most never meet it: retention or a gap took it.
const (
	earlyPatience = 10 * time.Minute
	maxEarlyBytes = 2 << 20
)

// earlyEvents is the writer's copy of the table early_events. An event stays in the table once it is applied, which is harmless.
type earlyEvents struct {
	loaded  bool
	waiting map[message.ID][]string
	rows    []earlyRow
	size    int
	unsaved []byte
}

type earlyRow struct {
	n    int64
	at   message.Instant
	data string
}

// each yields the row's encoded events.
func (r *earlyRow) each(yield func(message.ID, string) bool) {
	for d := (decoder{rest: r.data}); d.more(); {
		if id, event := d.id(), d.bytes(d.number()); d.err != nil || !yield(id, event) {
			return
		}
	}
}

func (tx *txn) earlyEvents() (*earlyEvents, error) {
	early := &tx.projection.early
	if early.loaded {
		return early, nil
	}
	rows, err := selectAll(context.Background(), tx, func(r *earlyRow) []any { return []any{&r.n, &r.at, &r.data} },
		"SELECT n, at, data FROM early_events WHERE intact ORDER BY n")
	*early = earlyEvents{loaded: err == nil, waiting: map[message.ID][]string{}, rows: rows}
	for _, row := range rows {
		early.size += len(row.data)
		for id, event := range row.each {
			early.waiting[id] = append(early.waiting[id], event)
		}
	}
	return early, err
}

func (tx *txn) keepEarly(e *journalEntry) error {
	early, err := tx.earlyEvents()
	if err != nil || e.event.Kind == 0 || len(early.unsaved) >= maxEarlyBytes {
		return err
	}
	event := (&encoder{fingerprint: tx.ledger.mask.fingerprint.Load()}).event(nil, &e.event, e.id.Issued())
	early.unsaved = append(appendNumber(append(early.unsaved, e.id[:]...), len(event)), event...)
	early.waiting[e.id] = append(early.waiting[e.id], string(event))
	return nil
}

// applyEarly gives a new message the events that came before it.
func (tx *txn) applyEarly(p *page, item *Item) error {
	early, err := tx.earlyEvents()
	if err != nil || len(early.waiting) == 0 {
		return err
	}
	for _, encoded := range early.waiting[item.ID] {
		var e message.Event
		d := tx.ledger.writerDecoder(encoded)
		if d.event(&e, item.ID.Issued()); d.err == nil {
			tx.mergeEvent(p, item, &e)
		}
	}
	delete(early.waiting, item.ID)
	return nil
}

func (tx *txn) saveEarlyEvents() error {
	early, err := tx.earlyEvents()
	now := tx.ledger.Now()
	if err == nil && len(early.unsaved) > 0 {
		row := earlyRow{at: now, data: string(early.unsaved)}
		row.n, err = selectValue[int64](context.Background(), tx, "INSERT INTO early_events (at, data) VALUES (?, ?) RETURNING n", now, early.unsaved)
		early.rows, early.size, early.unsaved = append(early.rows, row), early.size+len(row.data), nil
	}
	for err == nil && len(early.rows) > 0 && (early.size > 2*maxEarlyBytes || now.Sub(early.rows[0].at).Abs() > earlyPatience) {
		oldest := early.rows[0]
		for id := range oldest.each {
			delete(early.waiting, id)
		}
		early.rows, early.size = early.rows[1:], early.size-len(oldest.data)
		err = tx.exec("DELETE FROM early_events WHERE n <= ?", oldest.n)
	}
	return err
}
