package ledger

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/message"
)

// fewUnindexedPages are read as quickly as a person would expect of an index.
const fewUnindexedPages = 64

// ContentKey is a value that a KeyRule, given by its name, finds in contents.
type ContentKey struct{ Rule, Value string }

func (k ContentKey) append(dst []byte) []byte {
	return append(append(append(dst, k.Rule...), 0), k.Value...)
}

// IndexStart is where the index of a rule begins. It is zero if looking up a key is quick for the whole ledger.
type IndexStart struct {
	Seq message.Seq
	At  message.Instant
}

// IndexStart says from which message on a rule's keys have been indexed. A lookup reads all those before it.
func (l *Ledger) IndexStart(ctx context.Context, rule string) (IndexStart, error) {
	from, err := l.indexedFrom(ctx, rule)
	if err != nil || from == 0 {
		return IndexStart{}, err
	}
	many, err := selectValue[bool](ctx, l.reads, "SELECT true FROM spans WHERE page < ? LIMIT 1 OFFSET ?", from, fewUnindexedPages)
	if err != nil || !many {
		return IndexStart{}, err
	}
	at, err := selectValue[message.Instant](ctx, l.reads,
		"SELECT coalesce((SELECT first_at FROM spans WHERE page >= ? ORDER BY page LIMIT 1), ?)", from, l.Now())
	return IndexStart{from.seq(0), at}, err
}

func (l *Ledger) indexedFrom(ctx context.Context, rule string) (pageNumber, error) {
	return selectValue[pageNumber](ctx, l.reads, "SELECT coalesce((SELECT from_page FROM key_rules WHERE rule = ? AND intact), ?)", rule, pageOf(l.NextSeq())+1)
}

// RecentKeys is the part of the index that every lookup reads. Lookups that share one find the messages recorded before it was read.
type RecentKeys struct {
	indexedFrom map[string]pageNumber
	// waiting are the messages whose contents have yet to be indexed.
	waiting   []message.Seq
	log       []byte
	unindexed []pageNumber
}

// RecentKeys returns nil if that part is damaged.
func (l *Ledger) RecentKeys(ctx context.Context) (*RecentKeys, error) {
	// Keys move from what is not indexed to the log, and on to the buckets, so reading in this order misses none.
	recent := &RecentKeys{indexedFrom: map[string]pageNumber{}}
	err := eachRow(ctx, l.reads, (*storedRule).columns, func(rule *storedRule) bool {
		recent.indexedFrom[rule.Name] = rule.from
		return true
	}, "SELECT rule, traced, from_page FROM key_rules WHERE intact")
	if err == nil {
		recent.waiting, _, err = l.readKeyBacklog(ctx, math.MaxInt)
	}
	if err == nil {
		recent.unindexed, err = l.readKeys(ctx, []int64{logBucket}, func(keys []byte) { recent.log = append(recent.log, keys...) })
	}
	if errors.Is(err, ErrDamaged) {
		return nil, nil //nolint:nilnil // A lookup does without.
	}
	return recent, err
}

// pagesWithContentKey returns, in order, the pages from a number on that may hold a message with the filter's key.
func (l *Ledger) pagesWithContentKey(ctx context.Context, f *Filter) (pages []pageNumber, from pageNumber, err error) {
	recent := f.Recent
	if recent == nil {
		recent, err = l.RecentKeys(ctx)
	}
	if err != nil || recent == nil {
		return nil, pageOf(l.NextSeq()) + 1, err
	}
	from, indexed := recent.indexedFrom[f.Key.Rule]
	if pages, err = l.pagesWithKeys(ctx, recent, string(f.Key.append(nil))); !indexed || errors.Is(err, ErrDamaged) {
		return nil, pageOf(l.NextSeq()) + 1, nil
	}
	for _, seq := range recent.waiting {
		if len(pages) == 0 || pages[len(pages)-1] != pageOf(seq) {
			pages = append(pages, pageOf(seq))
		}
	}
	slices.Sort(pages)
	return slices.DeleteFunc(slices.Compact(pages), func(page pageNumber) bool { return page < from }), from, err
}

// keyCandidates is candidates for a filter with a Key. Before the start of its index, it makes do with the others.
func (l *Ledger) keyCandidates(ctx context.Context, f *Filter, order Order, from pageNumber, yield func(part) bool) error {
	pages, indexed, err := l.pagesWithContentKey(ctx, f)
	if err != nil {
		return err
	}
	goOn := true
	older := func(from pageNumber) error {
		if indexed == 0 || from >= indexed {
			return nil
		}
		rest := *f
		rest.Key = ContentKey{}
		return l.candidates(ctx, &rest, order, from, func(p part) bool {
			if p = p.within(0, indexed.seq(0)); p.isEmpty() {
				return false
			}
			goOn = yield(p)
			return goOn
		})
	}
	if order == NewestFirst {
		slices.Reverse(pages)
	} else if err := older(from); err != nil || !goOn {
		return err
	}
	for _, page := range pages {
		if passed := order == NewestFirst && page > from || order == OldestFirst && page < from; !passed && !yield(page.part()) {
			return nil
		}
	}
	if order == OldestFirst {
		return nil
	}
	return older(min(from, indexed-1))
}

// anyContent passes fits each of a message's different contents that can be read, until one fits.
func (m *matcher) anyContent(ctx context.Context, item *Item, fits func(message.Content) bool) (bool, error) {
	var previous int64
	for ref := range item.contents {
		if ref.Offset == previous {
			continue
		}
		previous = ref.Offset
		if content, err := m.contents.Read(ctx, *ref); err == nil && fits(content) {
			return true, nil
		} else if errors.Is(err, ErrNotFound) {
			m.missed = true
		} else if err != nil {
			return false, err
		}
	}
	return false, nil
}

// inAnyCopy applies the filter's InAnyCopy.
func (m *matcher) inAnyCopy(ctx context.Context, item *Item) (bool, error) {
	if m.InAnyCopy == nil {
		return true, nil
	}
	read := false
	found, err := m.anyContent(ctx, item, func(content message.Content) bool {
		read = true
		return m.InAnyCopy(item, content)
	})
	return found || !read && err == nil && m.InAnyCopy(item, message.Content{}), err
}

// pagesWithAnyID is the pages of the messages that have one of some ids, as any kind of id.
func (l *Ledger) pagesWithAnyID(ctx context.Context, f *Filter) ([]pageNumber, error) {
	pages, err := l.pagesWithKeys(ctx, f.Recent, f.AnyIDs...)
	if err != nil {
		return nil, err
	}
	own, err := l.pagesWithIDs(ctx, trackerIDs(f.AnyIDs))
	return append(pages, own...), err
}

func trackerIDs(texts []string) (ids []message.ID) {
	for _, text := range texts {
		if id, err := message.ParseID(text); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// mayHaveAnyID spares the lookup of one id the decoding of its message's neighbours.
func (m *matcher) mayHaveAnyID(r *record) bool {
	return len(m.AnyIDs) != 1 || strings.Contains(r.rest, m.AnyIDs[0]) || r.id == m.onlyID
}

func (m *matcher) hasAnyID(item *Item) bool {
	return m.anyIDs == nil || m.anyIDs[item.MessageID] || m.anyIDs[item.CorrelationID] || m.anyIDs[item.ID.String()]
}
