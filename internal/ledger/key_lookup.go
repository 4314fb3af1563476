package ledger

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tracker/tracker/internal/message"
)

// fewUnindexedPages are read as quickly as a person would expect of an index.
const fewUnindexedPages = 64

// ContentKey is some values that a KeyRule, given by its name, finds in contents.
type ContentKey struct {
	Rule   string
	Values []string
}

func appendContentKey(dst []byte, rule, value string) []byte {
	return append(append(append(dst, rule...), 0), value...)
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

// Lookups is what a series of lookups has read of the index, which none of them then reads again.
// They find the messages recorded before it was made. It is not safe for concurrent use.
type Lookups struct {
	indexedFrom map[string]pageNumber
	// waiting are the messages whose contents have yet to be indexed.
	waiting   []message.Seq
	log       []byte
	unindexed []pageNumber
	// found has the pages of each hash that has been looked up.
	found map[uint32][]pageNumber
}

// Lookups reads the part of the index that every lookup needs. It returns nil if that is damaged.
func (l *Ledger) Lookups(ctx context.Context) (*Lookups, error) {
	// Keys move from what is not indexed to the log, and on to the buckets, so reading in this order misses none.
	known := &Lookups{indexedFrom: map[string]pageNumber{}, found: map[uint32][]pageNumber{}}
	err := eachRow(ctx, l.reads, (*storedRule).columns, func(rule *storedRule) bool {
		known.indexedFrom[rule.Name] = rule.from
		return true
	}, "SELECT rule, traced, from_page FROM key_rules WHERE intact")
	if err == nil {
		known.waiting, _, err = l.readKeyBacklog(ctx, math.MaxInt)
	}
	if err == nil {
		known.unindexed, err = l.readKeys(ctx, []int64{logBucket}, func(keys []byte) { known.log = append(known.log, keys...) })
	}
	if errors.Is(err, ErrDamaged) {
		return nil, nil //nolint:nilnil // A lookup does without.
	}
	return known, err
}

// Foresee reads at once what some later lookups will need: those of some parents, and of some message or correlation ids.
func (l *Ledger) Foresee(ctx context.Context, known *Lookups, parents []message.ID, ids []string) error {
	keys := slices.Clone(ids)
	for _, parent := range parents {
		keys = append(keys, string(parent[:]))
	}
	if _, err := l.pagesWithKeys(ctx, known, keys...); !errors.Is(err, ErrDamaged) {
		return err
	}
	return nil // Each lookup then does without.
}

// pagesWithContentKey returns, in order, the pages from a number on that may hold a message with the filter's key.
func (l *Ledger) pagesWithContentKey(ctx context.Context, f *Filter) (pages []pageNumber, from pageNumber, err error) {
	known := f.Lookups
	if known == nil {
		known, err = l.Lookups(ctx)
	}
	if err != nil || known == nil {
		return nil, pageOf(l.NextSeq()) + 1, err
	}
	from, indexed := known.indexedFrom[f.Key.Rule]
	keys := make([]string, len(f.Key.Values))
	for i, value := range f.Key.Values {
		keys[i] = string(appendContentKey(nil, f.Key.Rule, value))
	}
	if pages, err = l.pagesWithKeys(ctx, known, keys...); !indexed || errors.Is(err, ErrDamaged) {
		return nil, pageOf(l.NextSeq()) + 1, nil
	}
	for _, seq := range known.waiting {
		pages = appendPage(pages, pageOf(seq))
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
	pages, err := l.pagesWithKeys(ctx, f.Lookups, f.AnyIDs...)
	if err != nil {
		return nil, err
	}
	own, err := l.pagesWithIDs(ctx, trackerIDs(f.AnyIDs))
	return append(pages, own...), err
}

// trackerIDs are those of some texts that are one as it is printed.
func trackerIDs(texts []string) (ids []message.ID) {
	for _, text := range texts {
		if id, err := message.ParseID(text); err == nil && id.String() == text {
			ids = append(ids, id)
		}
	}
	return ids
}
