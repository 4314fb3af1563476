package query

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/refusal"
)

// maxPastedIDs keeps the address, and so a link to the result, within what browsers carry.
const maxPastedIDs = 1000

// Search is how the search box was read. One of its fields is set.
type Search struct {
	// ID is set for the id of some messages, and Pasted for a list of ids.
	ID     *FoundID
	Pasted *PastedIDs
	// Filter selects what anything else asks for.
	Filter url.Values
}

// FoundID is the messages that have one id, newest first.
type FoundID struct {
	ID     string
	Filter url.Values
	Items  []*Item
	// More means that Items are only the newest.
	More bool
}

// PastedIDs says which of many ids the ledger has.
type PastedIDs struct {
	Found   []FoundID
	Missing []string
	// Heading is the words above the ids, which are not counted.
	Heading string
}

// Search reads the search box, and any other conditions that came with it. Times are read on the clock that now is in.
func (r *Reader) Search(ctx context.Context, text string, others url.Values, now time.Time) (Search, error) {
	ids := SplitIDs(text)
	typed, problem := ParseBox(text, now)
	if len(others) == 0 && text != "" {
		found, err := r.lookUp(ctx, text)
		if err == nil && len(found.Items) == 0 && len(ids) == 1 && ids[0] != text {
			found, err = r.Live().lookUp(ctx, ids[0])
		}
		if err != nil || len(found.Items) > 0 {
			return Search{ID: &found}, err
		}
		if problem == nil && len(typed) == 1 && typed.Has("q") && len(ids) > 1 {
			if pasted, isList, err := r.Live().lookUpAll(ctx, ids); err != nil || isList {
				return Search{Pasted: &pasted}, err
			}
		}
	}
	if problem != nil {
		return Search{}, problem
	}
	if len(others) == 0 && !strings.ContainsAny(text, `"“”`) {
		for i, word := range typed["q"] {
			typed["q"][i] = bare(word)
		}
	}
	err := r.combine(ctx, typed, others, now)
	return Search{Filter: Conditions(typed)}, err
}

// bare is a word without the punctuation of the sentence that it was copied from, as in "order #48213?".
func bare(word string) string {
	if trimmed := strings.TrimRight(strings.TrimLeft(word, "#'‘`(*"), ".,:;?!'’`)*"); strings.ContainsFunc(trimmed, isLetterOrDigit) {
		return trimmed
	}
	return word
}

func isLetterOrDigit(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// combine adds a form's other conditions to those typed, gives names their known case, and checks the result.
func (r *Reader) combine(ctx context.Context, typed, others url.Values, now time.Time) error {
	if err := OnClock(others, now); err != nil {
		return err
	}
	for name, values := range others {
		// A queue or exchange that is typed replaces the form's, where together they would select more.
		if !typed.Has(name) || Repeatable(name) && name != "queue" && name != "exchange" {
			typed[name] = append(values, typed[name]...)
		}
	}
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
	_, err = r.Filter(typed)
	if refused := refusal.Of(err); refused != nil && !others.Has(refused.Field) {
		refused.Field = "q" // It was typed in the box.
	}
	return err
}

// lookUp tries the indexes, with an id as it was typed and then in either case.
func (r *Reader) lookUp(ctx context.Context, id string) (FoundID, error) {
	var tries []url.Values
	if parsed, err := message.ParseID(id); err == nil && !parsed.IsZero() {
		tries = append(tries, url.Values{"id": {parsed.String()}})
	}
	for i, spelling := range []string{id, strings.ToLower(id), strings.ToUpper(id)} {
		if i == 0 || spelling != id {
			tries = append(tries, url.Values{"message_id": {spelling}}, url.Values{"correlation_id": {spelling}})
		}
	}
	for _, query := range tries {
		listing, err := r.listBy(ctx, query, PageLength)
		r = r.Live() // The first try has waited for the writer.
		if err != nil || len(listing.Items) > 0 {
			return FoundID{ID: id, Filter: query, Items: listing.Items, More: listing.Next != 0}, err
		}
	}
	return FoundID{ID: id}, nil
}

// lookUpAll takes words for a list of ids if all but a heading have digits in them, or if half of them are ids.
func (r *Reader) lookUpAll(ctx context.Context, ids []string) (view PastedIDs, isList bool, err error) {
	if len(ids) > maxPastedIDs {
		return view, false, refusal.BadField("q", "there are %d ids, and a search takes %d at a time", len(ids), maxPastedIDs)
	}
	plain := 0
	for _, id := range ids {
		if !hasDigit(id) {
			plain++
		}
		found, err := r.lookUp(ctx, id)
		if err != nil {
			return view, false, err
		}
		if len(found.Items) == 0 {
			view.Missing = append(view.Missing, id)
		} else {
			view.Found = append(view.Found, found)
		}
	}
	const shortestWithHeading = 4
	isList = plain == 0 || len(ids) >= shortestWithHeading && plain <= 1+len(ids)/10 || len(view.Found) > max(len(view.Missing)-1, 1)
	// A column's heading is the only words with no digit, comes first, and is no message's id.
	if plain < len(ids) && slices.IndexFunc(ids, hasDigit) == plain && len(view.Missing) >= plain && slices.Equal(view.Missing[:plain], ids[:plain]) {
		view.Heading, view.Missing = strings.Join(ids[:plain], " "), view.Missing[plain:]
	}
	return view, isList, nil
}

func hasDigit(word string) bool { return strings.ContainsAny(word, "0123456789") }
