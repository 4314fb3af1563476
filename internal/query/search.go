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

// Search reads the search box, and any other conditions that came with it. Times are read on the clock that now is in.
func (r *Reader) Search(ctx context.Context, text string, as Reading, others url.Values, now time.Time) (Search, error) {
	if err := OnClock(others, now); err != nil {
		return Search{}, err
	}
	r, err := r.forLookups(ctx)
	if err != nil {
		return Search{}, err
	}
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
			both, err := r.narrowed(ctx, url.Values{"q": typed["q"]}, p.words[i].found)
			if err != nil {
				return Search{}, err
			}
			isList = len(both[0].Items) == 0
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
func (r *Reader) lookUpOne(ctx context.Context, text string, others url.Values) (FoundID, error) {
	ids := []string{text}
	for _, spelling := range slices.Compact([]string{text, plainNumbers(text)}) {
		if cells := slices.Concat(splitPasted(spelling)...); len(cells) == 1 {
			ids = append(ids, cells[0], bare(cells[0]))
		}
	}
	all, err := r.lookUp(ctx, ids)
	i := slices.IndexFunc(ids, func(id string) bool { return len(all[id].Items) > 0 })
	if err != nil || i < 0 {
		return FoundID{}, err
	}
	within, err := r.narrowed(ctx, others, all[ids[i]])
	if err != nil {
		return FoundID{}, err
	}
	return within[0], nil
}
