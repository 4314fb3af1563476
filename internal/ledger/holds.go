package ledger

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// A mark is held by one caller at a time. Within a process, that is a map. Across nodes it is also a row of the table holds,
// which counts while its node is running. One statement at a time takes and frees all of a node's, and waits for no disk.

// sweepHoldsEvery is how often a node looks for rows that a failure or a dead node has left.
const sweepHoldsEvery = 5 * time.Second

type holds struct {
	mu   sync.Mutex
	held map[Mark]*hold
	// freed lists the marks whose rows are to go.
	freed texts
	asked chan struct{}
}

type hold struct {
	released chan struct{}
	// granted is set while the mark's row has yet to be taken.
	granted chan error
}

// Hold waits until nobody else holds a mark, on any node, and holds it until release is called or the node dies.
// What a holder has committed before it releases, the next one reads.
func (l *Ledger) Hold(ctx context.Context, mark Mark) (release func(), err error) {
	h, granted := &l.holds, make(chan error, 1)
	own := &hold{released: make(chan struct{})}
	if l.shared != nil {
		own.granted = granted
	}
	for other := h.add(mark, own); other != nil; other = h.add(mark, own) {
		select {
		case <-other.released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	release = func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if delete(h.held, mark); l.shared != nil {
			h.freed = append(h.freed, string(mark[:]))
		}
		close(own.released)
	}
	if l.shared == nil {
		return release, nil
	}
	notify(h.asked)
	select {
	case err = <-granted:
	case <-l.stop:
		err = ErrClosed
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// add returns the hold that is in the way, if any.
func (h *holds) add(mark Mark, own *hold) *hold {
	h.mu.Lock()
	defer h.mu.Unlock()
	other := h.held[mark]
	if other == nil {
		h.held[mark] = own
	}
	return other
}

// keepHolds runs until ctx ends. A row that is to go waits for the next statement, so that a mark costs one round trip.
func (l *Ledger) keepHolds(ctx context.Context) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for sweptAt := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-l.holds.asked:
		case <-ticker.C:
		}
		sweep := time.Since(sweptAt) > sweepHoldsEvery
		if sweep {
			sweptAt = time.Now()
		}
		l.settleHolds(ctx, sweep)
	}
}

// Rows are taken in order, and freed without waiting, so two nodes cannot deadlock. Its arguments are this process's
// origin, the marks that it asks for, all that it has or asks for, and those whose rows may be due to go.
const settleHolds = `
	WITH taken AS (INSERT INTO holds SELECT mark, ?1 FROM unnest(?2) mark ORDER BY mark ON CONFLICT DO NOTHING RETURNING mark),
		freed AS (DELETE FROM holds WHERE mark = ANY (ARRAY(
			SELECT mark FROM holds h WHERE %s AND CASE WHEN origin = ?1 THEN mark != ALL (?3) ELSE NOT EXISTS (SELECT FROM nodes WHERE origin = h.origin) END
			FOR UPDATE SKIP LOCKED)))
	SELECT mark FROM (SELECT mark FROM taken UNION ALL SELECT mark FROM holds WHERE mark = ANY (?2) AND origin = ?1) own
	WHERE EXISTS (SELECT FROM nodes WHERE origin = ?1)`

func (l *Ledger) settleHolds(ctx context.Context, sweep bool) {
	h := &l.holds
	var asked, all texts
	waiting := map[string]*hold{}
	h.mu.Lock()
	for mark, own := range h.held {
		name := string(mark[:])
		if all = append(all, name); own.granted != nil {
			asked, waiting[name] = append(asked, name), own
		}
	}
	due := append(h.freed, asked...) //nolint:gocritic // The list starts anew.
	h.freed = nil
	h.mu.Unlock()

	among := "mark = ANY (?4)"
	if sweep {
		among = "true"
	} else if len(due) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, controlLimit)
	defer cancel()
	own, err := selectColumn[string](ctx, l.shared.control, fmt.Sprintf(settleHolds, among), l.shared.ids.origin[:], asked, all, due)
	if err != nil {
		own, err = asked, refused(err)
	}
	for _, name := range own {
		if w := waiting[name]; w.granted != nil {
			w.granted <- err
			w.granted = nil
		}
	}
}
