package query

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/refusal"
)

// Reading is a way to read the search box. The zero Reading leaves the choice to Search.
type Reading string

// The readings.
const (
	// AsID is one id, or one value of a key.
	AsID Reading = "id"
	// AsIDs is a list of them, perhaps with a heading or other columns. AsAllIDs counts every word.
	AsIDs    Reading = "ids"
	AsAllIDs Reading = "all-ids"
	// AsFilter is FIELD:VALUE terms, and words that must all appear.
	AsFilter Reading = "filter"
	// AsText is words that must all appear, with or without a colon.
	AsText Reading = "text"
)

// ParseReading reads a Reading, which may be empty.
func ParseReading(text string) (Reading, error) {
	if as := Reading(text); slices.Contains([]Reading{"", AsID, AsIDs, AsAllIDs, AsFilter, AsText}, as) {
		return as, nil
	}
	return "", refusal.Invalidf("%.60q is not a way to read a search; use id, ids, all-ids, filter or text", text)
}

// Search is how the search box was read, and what answers it: ID, Pasted or else Filter.
type Search struct {
	As     Reading
	ID     *FoundID
	Pasted *PastedIDs
	Filter url.Values
}

// FoundID is the messages that have one id or one value of a key, newest first.
type FoundID struct {
	ID     string
	Filter url.Values
	Items  []*Item
	// More means that Items are only the newest.
	More bool
}

// Search reads the search box, and any other conditions that came with it. Times are read on the clock that now is in.
func (r *Reader) Search(ctx context.Context, text string, as Reading, others url.Values, now time.Time) (Search, error) {
	if err := OnClock(others, now); err != nil {
		return Search{}, err
	}
	r.catchUp(ctx)
	recent, err := r.parts.Ledger.RecentKeys(ctx)
	if err != nil {
		return Search{}, err
	}
	r = r.Live()
	r.recent = recent
	if text != "" && (as == "" || as == AsID) {
		found, err := r.lookUpOne(ctx, text, others)
		if err != nil || len(found.Items) > 0 {
			return Search{As: AsID, ID: &found}, err
		}
	}
	typed, problem := ParseBox(text, now, r.KeyNames())
	if as == AsText {
		typed, problem = url.Values{"q": boxWords(text)}, nil
	} else if problem == nil {
		problem = r.check(ctx, typed, others)
	}
	if as != AsFilter && as != AsText && text != "" {
		if list, err := r.searchList(ctx, text, as, typed, others, problem); err != nil || list.Pasted != nil {
			return list, err
		}
	}
	if problem != nil {
		return Search{}, problem
	}
	if as = AsFilter; len(typed) == 1 && typed.Has("q") {
		as = AsText
	}
	filter := Conditions(joined(typed, others))
	_, err = r.Filter(filter)
	return Search{As: as, Filter: filter}, inBox(err, others)
}

// searchList gives no Pasted for text that is not a list of ids. Typed is the text as a filter, unless that has a problem.
func (r *Reader) searchList(ctx context.Context, text string, as Reading, typed, others url.Values, problem error) (Search, error) {
	asked := as == AsIDs || as == AsAllIDs
	p, err := r.lookUpPasted(ctx, text)
	if err != nil {
		return Search{}, err
	}
	// Terms beside the ids narrow them, unless they are ids themselves, as job:101 can be.
	terms := maps.Clone(typed)
	delete(terms, "q")
	if len(terms) > 0 && p.lines == 1 && !asked && !slices.ContainsFunc(p.words, func(w pastedWord) bool { return len(w.found.Items) > 0 && strings.Contains(w.text, ":") }) {
		if problem != nil && len(typed["q"]) <= maxConditions {
			return Search{}, nil
		}
		others = joined(terms, others)
		if p, err = r.lookUpPasted(ctx, BoxText(typed["q"], nil)); err != nil {
			return Search{}, err
		}
	}
	isList := asked || p.isList()
	// Plain words beside one id are a heading or a sentence, unless its message has them too.
	if !isList && p.found == 1 && len(p.words) > 1 && !strings.ContainsAny(text, `"“”`) {
		i := slices.IndexFunc(p.words, func(w pastedWord) bool { return len(w.found.Items) > 0 })
		if rest := slices.Delete(slices.Clone(p.words), i, i+1); problem != nil {
			isList = true
		} else if hasDigit(p.words[i].text) && !slices.ContainsFunc(rest, func(w pastedWord) bool { return hasDigit(w.text) }) {
			both, err := r.find(ctx, "", joined(p.words[i].found.Filter, url.Values{"q": typed["q"]}))
			if isList = len(both.Items) == 0; err != nil {
				return Search{}, err
			}
		}
	}
	if !isList || len(p.words) == 0 {
		return Search{}, nil
	}
	if as != AsAllIDs {
		as = AsIDs
	}
	view, err := r.viewOf(ctx, &p, as == AsAllIDs, Conditions(others))
	return Search{As: as, Pasted: view}, err
}

// OtherReadings lists the other ways in which a text can be read. It looks nothing up.
func (r *Reader) OtherReadings(text string, as Reading, now time.Time) (others []Reading) {
	typed, problem := ParseBox(text, now, r.KeyNames())
	if problem == nil {
		_, problem = r.Filter(typed)
	}
	if as != AsFilter && problem == nil && len(typed) > 0 && (len(typed) > 1 || !typed.Has("q")) {
		others = append(others, AsFilter)
	}
	if as != AsText && len(boxWords(text)) <= maxConditions {
		others = append(others, AsText)
	}
	if words := strings.Fields(strings.Join(slices.Concat(splitPasted(text)...), " ")); as == AsText && len(words) > 1 {
		others = append(others, AsIDs)
	}
	return others
}

// bare is a word without the punctuation of the sentence that it was copied from, as in "order #48213?".
func bare(word string) string {
	if trimmed := strings.TrimRight(strings.TrimLeft(word, "#'‘`(*"), ".,:;?!'’`)*"); strings.ContainsFunc(trimmed, isLetterOrDigit) {
		return trimmed
	}
	return word
}

func isLetterOrDigit(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// joined adds a form's conditions to those typed. A typed one replaces the form's, unless both can narrow the result.
func joined(typed, others url.Values) url.Values {
	all := maps.Clone(typed)
	for name, values := range others {
		if !all.Has(name) || name == "where" || name == "q" {
			all[name] = slices.Concat(values, all[name])
		}
	}
	return all
}

// check gives the names that were typed their known case, and finds any mistake in the conditions.
func (r *Reader) check(ctx context.Context, typed, others url.Values) error {
	routes, err := r.Routes(ctx)
	if err != nil {
		return err
	}
	for _, name := range []string{"queue", "exchange"} {
		alike := slices.DeleteFunc(routes.named(name), func(other string) bool { return !strings.EqualFold(other, typed.Get(name)) })
		if len(alike) == 1 && len(typed[name]) == 1 {
			typed.Set(name, pattern.Quote(alike[0]))
		}
	}
	_, err = r.Filter(joined(typed, others))
	return inBox(err, others)
}

// inBox puts a mistake at the search box, unless it is in another field.
func inBox(err error, others url.Values) error {
	if refused := refusal.Of(err); refused != nil && !others.Has(refused.Field) {
		refused.Field = "q"
	}
	return err
}

// lookUpOne takes the whole text for one id, or for one KEY:VALUE.
func (r *Reader) lookUpOne(ctx context.Context, text string, others url.Values) (found FoundID, err error) {
	if found, err = r.lookUp(ctx, text); err == nil && len(found.Items) == 0 {
		for _, spelling := range slices.Compact([]string{text, plainNumbers(text)}) {
			if cells := slices.Concat(splitPasted(spelling)...); len(cells) == 1 && err == nil && len(found.Items) == 0 {
				found, err = r.lookUpWord(ctx, cells[0])
			}
		}
	}
	if err != nil || len(found.Items) == 0 || len(others) == 0 {
		return found, err
	}
	return r.find(ctx, found.ID, joined(found.Filter, others))
}

// lookUpWord tries a word as it is, and then without the punctuation around it.
func (r *Reader) lookUpWord(ctx context.Context, word string) (FoundID, error) {
	found, err := r.lookUp(ctx, word)
	if err == nil && len(found.Items) == 0 && bare(word) != word {
		return r.lookUp(ctx, bare(word))
	}
	return found, err
}

// lookUp tries the indexes: every kind of id at once, and then each key.
func (r *Reader) lookUp(ctx context.Context, id string) (FoundID, error) {
	found, err := r.find(ctx, id, url.Values{"any_id": {id}})
	for _, name := range r.KeyNames() {
		if err != nil || len(found.Items) > 0 {
			break
		} else if len(id) <= maxKeySize && (name != TraceKey || traceID(id) != "") {
			found, err = r.find(ctx, id, url.Values{"key": {KeyValue{name, id}.String()}})
		}
	}
	return found, err
}

// find reads only what an index leads to.
func (r *Reader) find(ctx context.Context, id string, conditions url.Values) (FoundID, error) {
	if !strings.ContainsFunc(conditions.Get("any_id")+conditions.Get("key"), func(r rune) bool { return !unicode.IsSpace(r) }) {
		return FoundID{ID: id}, nil // A blank condition would select everything.
	}
	listing, _, err := r.listIndexed(ctx, conditions, 0, PageLength)
	// A listing that ran out of time has not shown that there is none.
	for err == nil && len(listing.Items) == 0 && listing.Next != 0 {
		listing, _, err = r.listIndexed(ctx, conditions, listing.Next, PageLength)
	}
	return FoundID{ID: id, Filter: conditions, Items: listing.Items, More: listing.Next != 0}, err
}

// listIndexed leaves out the messages before the start of a key's index, and then says so.
func (r *Reader) listIndexed(ctx context.Context, conditions url.Values, cursor Cursor, limit int) (Listing, *Unindexed, error) {
	filter, err := r.Filter(conditions)
	if err != nil {
		return Listing{}, nil, err
	}
	unindexed, err := r.Unindexed(ctx, filter)
	if err != nil {
		return Listing{}, nil, err
	} else if unindexed != nil {
		filter.After = unindexed.seq - 1
	}
	listing, err := r.List(ctx, filter, cursor, limit)
	return listing, unindexed, err
}
