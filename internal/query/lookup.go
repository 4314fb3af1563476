package query

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// maxSurplus is how many messages are read for ids that have enough, before the search goes on without those ids.
const maxSurplus = 500

// FoundID is the messages that have one id or one value of a key, newest first.
type FoundID struct {
	ID     string
	Filter url.Values
	Items  []*Item
	// More means that Items are only the newest.
	More bool
	// key is nil for a tracker id, message id or correlation id.
	key *key
}

// forLookups is the reader for a series of lookups, among the messages recorded so far.
func (r *Reader) forLookups(ctx context.Context) (_ *Reader, err error) {
	r.catchUp(ctx)
	r = r.Live()
	r.lookups, err = r.parts.Ledger.Lookups(ctx)
	return r, err
}

// keepToIndex leaves out of a filter the messages before the start of its key's index, and then says so.
func (r *Reader) keepToIndex(ctx context.Context, f *Filter) (*Unindexed, error) {
	unindexed, err := r.Unindexed(ctx, *f)
	if unindexed != nil {
		f.After = unindexed.seq - 1
	}
	return unindexed, err
}

// lookUp tries the indexes for many ids together: every kind of id at once, and then each key. It returns those that it finds.
func (r *Reader) lookUp(ctx context.Context, ids []string) (map[string]FoundID, error) {
	kinds := []*key{nil}
	for _, k := range r.parts.masks().allKeys() {
		kinds = append(kinds, &k)
	}
	all, missing := map[string]FoundID{}, slices.Compact(slices.Sorted(slices.Values(ids)))
	for _, k := range kinds {
		found, err := r.find(ctx, k, missing, nil)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, found)
		missing = slices.DeleteFunc(missing, func(id string) bool { return found[id].Items != nil })
	}
	return all, nil
}

// narrowed returns, in the same order, what is left of some found ids under further conditions.
func (r *Reader) narrowed(ctx context.Context, conditions url.Values, all ...FoundID) ([]FoundID, error) {
	if len(conditions) == 0 {
		return all, nil
	}
	ids := map[*key][]string{}
	for _, found := range all {
		ids[found.key] = append(ids[found.key], found.ID)
	}
	within := make([]FoundID, len(all))
	for k := range ids {
		left, err := r.find(ctx, k, ids[k], conditions)
		if err != nil {
			return nil, err
		}
		for i, found := range all {
			if found.key == k {
				within[i] = left[found.ID]
				within[i].ID = found.ID
			}
		}
	}
	return within, nil
}

// lookup is a search for many ids of one kind, in one pass over what an index leads to.
type lookup struct {
	masks Masks
	// key is nil for tracker ids, message ids and correlation ids.
	key *key
	// filter has the further conditions.
	filter Filter
	// wanted has the ids that have room for more, by each text that stands for one.
	wanted map[string][]*FoundID
	open   int
}

// hit is a message, and its texts that may stand for an id.
type hit struct {
	item  *Item
	texts []string
}

// find returns those of some ids that messages have, as a key's values or, with no key, as any kind of id.
func (r *Reader) find(ctx context.Context, k *key, ids []string, conditions url.Values) (_ map[string]FoundID, err error) {
	l, name := lookup{masks: r.parts.masks(), key: k, wanted: map[string][]*FoundID{}}, "any_id"
	if k != nil {
		name = "key"
	}
	sought := make([]FoundID, len(ids))
	for i, id := range ids {
		if sought[i] = (FoundID{ID: id, key: k}); strings.TrimSpace(id) != "" {
			l.want(&sought[i])
		}
	}
	others := maps.Clone(conditions)
	delete(others, name)
	if l.filter, err = r.Filter(others); err != nil {
		return nil, err
	}
	for more := l.open > 0; more && err == nil; {
		more, err = l.read(ctx, r)
	}
	all := map[string]FoundID{}
	for _, found := range sought {
		if value := found.ID; found.Items != nil {
			if k != nil {
				value = KeyValue{k.name, value}.String()
			}
			found.Filter = joined(url.Values{name: {value}}, conditions)
			all[found.ID] = found
		}
	}
	return all, err
}

func (l *lookup) want(found *FoundID) {
	texts := spellings(found.ID)
	if l.key != nil {
		if texts = []string{folded(l.key.valueOf(found.ID))}; texts[0] == "" {
			return
		}
	}
	for _, text := range texts {
		l.wanted[text] = append(l.wanted[text], found)
	}
	l.open++
}

// read goes on through the messages, newest first, and reports whether it stopped short.
func (l *lookup) read(ctx context.Context, r *Reader) (more bool, _ error) {
	filter := l.selection()
	if _, err := r.keepToIndex(ctx, &filter); err != nil {
		return false, err
	}
	surplus := 0
	for h, err := range ledger.Gather(ctx, r.parts.Ledger, r.selects(filter.Filter), ledger.NewestFirst, l.hitOf) {
		if err != nil {
			return false, err
		}
		if surplus += l.take(h); l.open == 0 {
			break
		} else if more = surplus > maxSurplus; more {
			l.filter.Before = h.item.Seq
			break
		}
	}
	for text, ids := range l.wanted {
		if l.wanted[text] = slices.DeleteFunc(ids, func(found *FoundID) bool { return found.More }); len(l.wanted[text]) == 0 {
			delete(l.wanted, text)
		}
	}
	return more, nil
}

// selection is the filter for the messages that have any of the wanted ids.
func (l *lookup) selection() Filter {
	f, texts := l.filter, slices.Collect(maps.Keys(l.wanted))
	if l.key == nil {
		f.AnyIDs = texts
		return f
	}
	f.Key, f.key.Name = ledger.ContentKey{Rule: l.key.rule.Name, Values: texts}, l.key.name
	// Masking costs more than reading, so it is left to hitOf.
	f.InAnyCopy = func(_ *Item, content message.Content) bool {
		return slices.ContainsFunc(l.key.values(l.masks.open(content)), func(value string) bool { return l.wanted[folded(value)] != nil })
	}
	if len(texts) == 1 {
		f.Hints = append(keyHints(*l.key, texts[0]), f.Hints...)
	}
	return f
}

// keysIn returns the wanted values of a content that meets the further conditions.
func (l *lookup) keysIn(item *Item, content message.Content) []string {
	values := l.masks.shownKeys(l.key, item, content, func(value string) bool { return l.wanted[value] != nil })
	if len(values) == 0 || l.filter.InAnyCopy != nil && !l.filter.InAnyCopy(item, content) {
		return nil
	}
	return values
}

func (l *lookup) hitOf(ctx context.Context, item *Item, contents *ledger.ContentReader) (hit, error) {
	if l.key == nil {
		return hit{item, []string{item.ID.String(), item.MessageID, item.CorrelationID}}, nil
	}
	h := hit{item: item}
	for ref := range item.Contents {
		content, err := contents.Read(ctx, ref)
		if err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return h, err
		}
		h.texts = append(h.texts, l.keysIn(item, content)...)
	}
	return h, nil
}

// take adds a message to its ids, and counts those that had enough.
func (l *lookup) take(h hit) (surplus int) {
	for _, text := range h.texts {
		for _, found := range l.wanted[text] {
			switch n := len(found.Items); {
			case found.More:
				surplus++
			case n > 0 && found.Items[n-1] == h.item:
			case n < PageLength:
				found.Items = append(found.Items, h.item)
			default:
				found.More, l.open = true, l.open-1
			}
		}
	}
	return surplus
}
