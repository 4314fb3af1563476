package ledger

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// An id has an origin and a number. One of the ledger's own origin is numbered by its position. A node of a shared ledger
// numbers its ids by itself, under an origin of its own, so that it never waits for the database: the fold then gives each
// 128 of its numbers a page, with one alias for them all. Any other id has an alias of its own.

// pageLife is how long a node puts new messages on one page while there are others, and so how far lists can be out of order.
const pageLife = 250 * time.Millisecond

// idSource issues a node's ids.
type idSource struct {
	origin    message.Origin
	inCompany atomic.Bool

	mu     sync.Mutex
	next   message.Seq
	pageAt message.Instant
}

func (s *idSource) issue(at message.Instant) message.ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at.Sub(s.pageAt) > pageLife && s.inCompany.Load() {
		s.next = pageOf(s.next + pageSize - 1).seq(0)
	}
	if slotOf(s.next) == 0 {
		s.pageAt = at
	}
	s.next++
	return message.NewID(at, s.origin, s.next-1)
}

// NewID issues the id of a message first seen at an instant that Now gave.
func (l *Ledger) NewID(at message.Instant) message.ID {
	if l.shared != nil {
		return l.shared.ids.issue(at)
	}
	return message.NewID(at, l.origin, l.issueSeq())
}

func (l *Ledger) issueSeq() message.Seq { return message.Seq(l.nextSeq.Add(1) - 1) }

func (l *Ledger) issuePage() pageNumber {
	for {
		next := l.nextSeq.Load()
		if number := pageOf(message.Seq(next) + pageSize - 1); l.nextSeq.CompareAndSwap(next, int64((number + 1).seq(0))) {
			return number
		}
	}
}

// NextSeq is above the position of every message so far.
func (l *Ledger) NextSeq() message.Seq { return message.Seq(l.nextSeq.Load()) }

// A message's number is its turn among this node's sends. In a folder that is its position. In a shared ledger, the ids
// that the node has issued come in their own order, from ownNumbers on, and all others before them.
const ownNumbers = 1 << 40

// Number is that of an id that this node has just issued.
func (l *Ledger) Number(id message.ID) message.Seq {
	if l.shared == nil {
		return id.Seq()
	}
	return ownNumbers + id.Seq()
}

// NextNumber is above the number of every message so far.
func (l *Ledger) NextNumber() message.Seq {
	if l.shared == nil {
		return l.NextSeq()
	}
	l.shared.ids.mu.Lock()
	defer l.shared.ids.mu.Unlock()
	return ownNumbers + l.shared.ids.next
}

func (l *Ledger) numberOf(item *Item) message.Seq {
	if l.shared != nil && item.ID.Origin() == l.shared.ids.origin {
		return l.Number(item.ID)
	}
	return item.Seq
}

// Owns reports, without reading the disk, whether the ledger issued the id and so has the message's content.
// Another node may have issued it, and may yet die before it has committed that, so whoever takes custody must commit the content too.
func (l *Ledger) Owns(id message.ID) bool {
	return (id.Origin() == l.origin || l.origins.has(id.Origin())) && int64(id.Issued()) > l.horizon.Load() && !l.nearGap(id.Issued()) &&
		!isAhead(id.Issued(), message.Instant(l.clock.last.Load())) && !l.issuedOutOfTouch(id)
}

// nodeOrigins has the origin of each node that has ever shared the ledger.
type nodeOrigins struct {
	loading sync.Mutex
	last    message.Node
	known   atomic.Pointer[map[message.Origin]bool]
}

func (o *nodeOrigins) has(origin message.Origin) bool {
	known := o.known.Load()
	return known != nil && (*known)[origin]
}

// loadOrigins adds those of the nodes that have joined since it last looked.
func (l *Ledger) loadOrigins(ctx context.Context, q querier) error {
	o := &l.origins
	o.loading.Lock()
	last := o.last
	o.loading.Unlock()
	rows, err := readable(selectAll(ctx, q, (*storedRow).columns, "SELECT node, origin FROM origins WHERE node > ? AND intact", last))
	if len(rows) == 0 || err != nil {
		return err
	}
	o.loading.Lock()
	defer o.loading.Unlock()
	known := maps.Clone(*cmp.Or(o.known.Load(), &map[message.Origin]bool{}))
	for _, row := range rows {
		var origin message.Origin
		copy(origin[:], row.data)
		known[origin], o.last = true, max(o.last, message.Node(row.key))
	}
	o.known.Store(&known)
	return nil
}

// pageAlias is the origin and number of the first of 128 ids. It is shorter than an id, so it is never taken for one.
type pageAlias [10]byte

func pageAliasOf(id message.ID) pageAlias {
	alias := pageAlias(id[len(id)-len(pageAlias{}):])
	alias[len(alias)-1] &^= pageSize - 1
	return alias
}

// aliasOf is the key in aliases by which a message is found, or nil if its id says where it is.
func (l *Ledger) aliasOf(item *Item) []byte {
	switch id := item.ID; {
	case id.Origin() == l.origin && id.Seq() == item.Seq:
		return nil
	case l.origins.has(id.Origin()) && slotOf(id.Seq()) == slotOf(item.Seq):
		return new(pageAliasOf(id))[:]
	default:
		return id[:]
	}
}

// aliasedSeq is what an item's alias holds: its position, or its page's first.
func aliasedSeq(alias []byte, item *Item) message.Seq {
	if len(alias) == len(pageAlias{}) {
		return pageOf(item.Seq).seq(0)
	}
	return item.Seq
}

func readAlias(ctx context.Context, q querier, alias []byte) (message.Seq, error) {
	return selectValue[message.Seq](ctx, q, "SELECT seq FROM aliases WHERE id = ? AND intact", alias)
}

// locate finds the position of an id, and its page. The page is nil if the id has none and create is false.
func (tx *txn) locate(id message.ID, create bool) (*page, message.Seq, error) {
	l := tx.ledger
	ofNode, err := tx.isOfNode(id)
	if err != nil {
		return nil, 0, err
	}
	if seq := id.Seq(); ofNode {
		// Only a forged id can find its place taken.
		if p, err := tx.pageOfNode(id, create); err != nil || p == nil {
			return nil, 0, err
		} else if seq = p.number.seq(slotOf(seq)); p.id(seq) == id || p.id(seq).IsZero() {
			return p, seq, nil
		}
	} else if id.Origin() == l.origin && seq < l.NextSeq() {
		p, err := tx.page(pageOf(seq))
		if err != nil {
			return nil, 0, err
		}
		// An earlier run may have issued positions that it never committed, and they have been issued again.
		there := p.id(seq)
		if there == id || there.IsZero() && id.Issued() >= l.startedAt && !l.clock.hasShown(id.Issued()) {
			return p, seq, nil
		}
		// After the clock has jumped back, an id's time does not say which run issued it.
		if there.IsZero() && l.clock.hasShown(id.Issued()) && l.shared == nil {
			if alias, err := tx.alias(id); alias == 0 {
				return p, seq, err
			}
		}
	}
	seq, err := tx.alias(id)
	if err != nil {
		return nil, 0, err
	}
	if seq == 0 {
		if !create || id.IsZero() {
			return nil, 0, nil
		}
		if seq = l.issueSeq(); ofNode && slotOf(seq) == slotOf(id.Seq()) {
			seq = l.issueSeq() // There it would seem to have its page's alias.
		}
		if err := tx.exec("INSERT OR REPLACE INTO aliases VALUES (?, ?)", id[:], seq); err != nil {
			return nil, 0, err
		}
	}
	p, err := tx.page(pageOf(seq))
	if err == nil {
		tx.projection.aliases[id] = seq
	}
	return p, seq, err
}

func (tx *txn) alias(id message.ID) (message.Seq, error) {
	if seq, known := tx.projection.aliases[id]; known {
		return seq, nil
	}
	return readAlias(context.Background(), tx, id[:])
}

// isOfNode gives the same answer for an id at all times, since a node's origin is stored before its first id is issued.
func (tx *txn) isOfNode(id message.ID) (bool, error) {
	l := tx.ledger
	if id.Origin() == l.origin {
		return false, nil
	}
	if tx.lane != nil && !tx.lane.knowsOrigins && !l.origins.has(id.Origin()) {
		if err := l.loadOrigins(context.Background(), tx); err != nil {
			return false, err
		}
		tx.lane.knowsOrigins = true
	}
	return l.origins.has(id.Origin()), nil
}

// pageOfNode returns the page for an id that a node issued, or nil if it has none and create is false.
func (tx *txn) pageOfNode(id message.ID, create bool) (*page, error) {
	alias := pageAliasOf(id)
	first, err := tx.pageAlias(id)
	if err != nil || first == 0 && !create {
		return nil, err
	}
	fresh := first == 0
	if fresh {
		first = tx.ledger.issuePage().seq(0)
		if err := tx.exec("INSERT OR REPLACE INTO aliases VALUES (?, ?)", alias[:], first); err != nil {
			return nil, err
		}
		if latest := tx.projection.latestAliases[id.Origin()]; bytes.Compare(alias[:], latest[:]) > 0 {
			tx.projection.latestAliases[id.Origin()] = alias
		}
	}
	p, err := tx.openPage(pageOf(first), !fresh)
	if err == nil {
		tx.projection.pageAliases[alias] = first
	}
	return p, err
}

// pageAlias returns the first position of the page for an id that a node issued, or zero. It asks for few, since new pages come in order.
func (tx *txn) pageAlias(id message.ID) (message.Seq, error) {
	pr, alias, ctx := &tx.projection, pageAliasOf(id), context.Background()
	if first, known := pr.pageAliases[alias]; known {
		return first, nil
	}
	latest, known := pr.latestAliases[id.Origin()]
	if !known {
		origin := id.Origin()
		stored, err := selectValue[[]byte](ctx, tx, "SELECT id FROM aliases WHERE id BETWEEN ? AND ? AND length(id) = ? ORDER BY id DESC LIMIT 1",
			origin[:], append(origin[:], 255, 255, 255, 255, 255), len(alias))
		if err != nil {
			return 0, err
		}
		if copy(latest[:], stored); pr.latestAliases == nil {
			pr.latestAliases = map[message.Origin]pageAlias{}
		}
		pr.latestAliases[origin] = latest
	}
	if bytes.Compare(alias[:], latest[:]) > 0 {
		return 0, nil
	}
	return readAlias(ctx, tx, alias[:])
}

// likelySeq is the same for all of a message's entries. A new message that needs an alias goes last.
func (tx *txn) likelySeq(id message.ID) (message.Seq, error) {
	if id.Origin() == tx.ledger.origin {
		return id.Seq(), nil
	}
	ofNode, err := tx.isOfNode(id)
	if err != nil {
		return 0, err
	} else if !ofNode {
		seq, err := tx.alias(id)
		return cmp.Or(seq, tx.ledger.NextSeq()), err
	}
	first, err := tx.pageAlias(id)
	if first == 0 {
		return tx.ledger.NextSeq() + id.Seq(), err
	}
	if tx.projection.pageAliases != nil {
		tx.projection.pageAliases[pageAliasOf(id)] = first
	}
	return first + message.Seq(slotOf(id.Seq())), err
}
