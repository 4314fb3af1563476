package ledger

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/message"
)

// One step of indexing reads this much, and then has the writer for a moment.
const (
	backlogRowsAtOnce = 64
	oldPagesAtOnce    = 64
)

// KeyRule is one way of finding values in contents.
type KeyRule struct {
	// Name changes whenever the rule would find other values.
	Name string
	// Traced means that it finds them only in a header named b3, or with "trace" in its name.
	Traced bool
}

// KeyRules say what to index.
type KeyRules struct {
	Rules []KeyRule
	// Extract passes found each value in a content, with the place of its rule in Rules.
	Extract func(content message.Content, found func(rule int, value string))
}

type storedRule struct {
	KeyRule
	from pageNumber
}

func (r *storedRule) columns() []any { return []any{&r.Name, &r.Traced, &r.from} }

// IndexKeys indexes contents under the current rules until ctx ends: new messages first, and then, newest first,
// those from before a rule was added. Only one may run at a time.
func (l *Ledger) IndexKeys(ctx context.Context, current func() KeyRules) {
	l.repeat(ctx, func(ctx context.Context) (err error) {
		for more := true; more && err == nil && ctx.Err() == nil; {
			more, err = l.indexSomeKeys(ctx, current())
		}
		if err != nil && ctx.Err() == nil && !errors.Is(err, ErrWrite) {
			l.log.Error("keys could not be indexed, so looking one up is slow", "error", err)
		}
		return err
	})
}

// indexSomeKeys takes one step, and reports whether there is more to do.
func (l *Ledger) indexSomeKeys(ctx context.Context, rules KeyRules) (more bool, err error) {
	stored, err := selectAll(ctx, l.reads, (*storedRule).columns, "SELECT rule, traced, from_page FROM key_rules WHERE intact")
	if err != nil {
		return false, err
	}
	if len(stored) != len(rules.Rules) || slices.ContainsFunc(stored, func(r storedRule) bool { return !slices.Contains(rules.Rules, r.KeyRule) }) {
		return true, l.write(ctx, func(tx *txn) error { return tx.setKeyRules(rules.Rules, stored) })
	}
	seqs, last, err := l.readKeyBacklog(ctx, backlogRowsAtOnce)
	if errors.Is(err, ErrDamaged) {
		return true, l.write(ctx, (*txn).forgetKeyRules)
	} else if err == nil && last != 0 {
		err = l.indexContents(ctx, rules, rules.Rules, seqs, func(tx *txn) error { return tx.exec("DELETE FROM key_backlog WHERE n <= ?", last) })
	}
	if err != nil {
		return false, err
	}
	if more, err = l.indexOldPages(ctx, rules, stored); more || err != nil {
		return more, err
	}
	return selectValue[bool](ctx, l.reads, "SELECT count(*) >= ? FROM key_backlog", backlogRowsAtOnce)
}

// setKeyRules starts a new rule after the newest page.
func (tx *txn) setKeyRules(rules []KeyRule, stored []storedRule) error {
	tx.projection.keyRules = nil
	still, err := selectColumn[string](context.Background(), tx, "DELETE FROM key_rules RETURNING rule")
	for _, rule := range rules {
		from := pageOf(tx.ledger.NextSeq()) + 1
		if i := slices.IndexFunc(stored, func(r storedRule) bool { return r.KeyRule == rule }); i >= 0 && slices.Contains(still, rule.Name) {
			from = stored[i].from
		}
		err = errors.Join(err, tx.exec("INSERT INTO key_rules VALUES (?, ?, ?)", rule.Name, rule.Traced, from))
	}
	return err
}

// forgetKeyRules has every content indexed again, after damage.
func (tx *txn) forgetKeyRules() error {
	tx.projection.keyRules = nil
	return errors.Join(tx.exec("DELETE FROM key_rules"), tx.exec("DELETE FROM key_backlog"))
}

// indexOldPages goes on with the rules that have furthest to go.
func (l *Ledger) indexOldPages(ctx context.Context, rules KeyRules, stored []storedRule) (more bool, err error) {
	var top pageNumber
	var behind []KeyRule
	for _, rule := range stored {
		if rule.from > top {
			top, behind = rule.from, nil
		}
		if rule.from == top {
			behind = append(behind, rule.KeyRule)
		}
	}
	if top == 0 {
		return false, nil
	}
	began := time.Now()
	pages, err := selectColumn[pageNumber](ctx, l.reads, "SELECT page FROM spans WHERE page < ? ORDER BY page DESC LIMIT ?", top, oldPagesAtOnce)
	if err != nil {
		return false, err
	}
	var seqs []message.Seq
	var from pageNumber
	for _, number := range slices.Backward(pages) {
		for slot := range pageSize {
			seqs = append(seqs, number.seq(slot))
		}
	}
	if len(pages) == oldPagesAtOnce {
		from = slices.Min(pages)
	}
	err = l.indexContents(ctx, rules, behind, seqs, func(tx *txn) error {
		return tx.exec("UPDATE key_rules SET from_page = ? WHERE from_page = ? AND intact", from, top)
	})
	pause(ctx, time.Since(began)) // It takes at most half of one core.
	return true, err
}

// indexContents adds the keys of the messages at some positions, which are in order, and runs done in the same transaction.
func (l *Ledger) indexContents(ctx context.Context, rules KeyRules, wanted []KeyRule, seqs []message.Seq, done func(*txn) error) error {
	var keys []uint64
	var key []byte
	m := l.newMatcher(&Filter{})
	for len(seqs) > 0 {
		number := pageOf(seqs[0])
		count, _ := slices.BinarySearch(seqs, (number + 1).seq(0))
		found := func(rule int, value string) {
			if slices.Contains(wanted, rules.Rules[rule]) {
				key = appendContentKey(key[:0], rules.Rules[rule].Name, value)
				keys = append(keys, uint64(hashKey(key))<<32|uint64(uint32(number)))
			}
		}
		// A failure's content may be moved between the read of its page and its own. The page then says where to.
		for try := 0; try == 0 || try == 1 && m.missed; try++ {
			m.missed = false
			if err := m.eachContent(ctx, seqs[:count], func(content message.Content) { rules.Extract(content, found) }); err != nil {
				return err
			}
		}
		seqs = seqs[count:]
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	return l.write(ctx, func(tx *txn) error {
		log := &tx.projection.keys
		for _, key := range keys {
			log.fresh = binary.BigEndian.AppendUint64(log.fresh, key)
		}
		return cmp.Or(tx.writeKeys(), done(tx))
	})
}

// eachContent reads the contents of some messages of one page.
func (m *matcher) eachContent(ctx context.Context, seqs []message.Seq, visit func(message.Content)) error {
	if _, err := m.load(ctx, []part{pageOf(seqs[0]).part()}); err != nil {
		return err
	}
	for i := range m.records {
		if _, asked := slices.BinarySearch(seqs, m.records[i].seq); !asked || new(m.records[i].expanded(&m.buffer)).decodeEvents(decoder{}, &m.scratch) != nil {
			continue
		}
		if _, err := m.anyContent(ctx, &m.scratch, func(content message.Content) bool { visit(content); return false }); err != nil {
			return err
		}
	}
	return nil
}
