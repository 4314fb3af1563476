package pages

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/timetext"
	"github.com/tracker/tracker/web/request"
	"github.com/tracker/tracker/web/templates"
)

// maxPastedIDs keeps the address, and so a link to the result, within what browsers carry.
const maxPastedIDs = 1000

// search reads the search box, and any other conditions that came with it, and leads to the view that answers them.
func (p *Pages) search(c echo.Context) error {
	ctx, text := c.Request().Context(), strings.TrimSpace(c.QueryParam("q"))
	zone, err := time.LoadLocation(c.QueryParam("zone"))
	if err != nil {
		return request.Invalid("%.60q is not a time zone; choose UTC in the menu", c.QueryParam("zone"))
	}
	now, others := time.Now().In(zone), templates.With(request.FilterQuery(c.QueryParams()), "q", "")
	ids := request.SplitIDs(text)
	typed, problem := request.ParseBox(text, now)
	if len(others) == 0 && text != "" {
		if path, err := p.pathToID(ctx, text, ids); err != nil {
			return err
		} else if path != "" {
			return c.Redirect(http.StatusSeeOther, p.Prefix.Path(path))
		}
		if problem == nil && len(typed) == 1 && typed.Has("q") && len(ids) > 1 {
			if view, isList, err := p.lookUpAll(ctx, ids); err != nil {
				return err
			} else if view.Text, view.At = text, message.InstantOf(now); isList {
				return p.live(c).page(templates.SectionMessages, "Ids", templates.PastedIDs(view))
			}
		}
	}
	if problem == nil && len(others) == 0 && !strings.ContainsAny(text, `"“”`) {
		for i, word := range typed["q"] {
			typed["q"][i] = bare(word)
		}
	}
	if problem == nil {
		problem = p.combine(ctx, typed, others, now)
	}
	if problem != nil && request.Explain(problem).Status == http.StatusBadRequest {
		return p.live(c).page(templates.SectionMessages, "Search", templates.SearchProblem(text, problem.Error()))
	} else if problem != nil {
		return problem
	}
	return c.Redirect(http.StatusSeeOther, p.Prefix.Path(templates.Path("/messages", request.FilterQuery(typed))))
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
func (p *Pages) combine(ctx context.Context, typed, others url.Values, now time.Time) error {
	for name, values := range others {
		if name == "since" || name == "until" {
			at, err := timetext.ReadClock(values[0], now, name == "until")
			if values = []string{at}; err != nil {
				return request.Invalid("%s: %s", name, err)
			}
		}
		if request.Repeatable(name) || !typed.Has(name) {
			typed[name] = append(values, typed[name]...)
		}
	}
	routes, err := p.routes(ctx)
	if err != nil {
		return err
	}
	for name, known := range map[string][]string{"queue": routes.Queues, "exchange": routes.Exchanges} {
		alike := slices.DeleteFunc(known, func(other string) bool { return !strings.EqualFold(other, typed.Get(name)) })
		if len(alike) == 1 && len(typed[name]) == 1 {
			typed.Set(name, alike[0])
		}
	}
	_, err = p.Filter(typed)
	return err
}

// pathToID is the page of the message, or list of messages, that text is the id of. It is empty if there is none.
func (p *Pages) pathToID(ctx context.Context, text string, ids []string) (string, error) {
	found, err := p.lookUp(ctx, text, false)
	if err == nil && len(found.Items) == 0 && len(ids) == 1 && ids[0] != text {
		found, err = p.lookUp(ctx, ids[0], true)
	}
	if len(found.Items) == 0 {
		return "", err
	}
	return found.Path(), err
}

// lookUp tries the indexes, with an id as it was typed and then in either case.
func (p *Pages) lookUp(ctx context.Context, id string, folded bool) (templates.FoundID, error) {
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
		filter, err := p.Filter(query)
		if err != nil {
			return templates.FoundID{}, err
		}
		filter.Folded, folded = folded, true
		listing, err := p.Ledger.List(ctx, filter, 0, pageLength)
		if err != nil || len(listing.Items) > 0 {
			return templates.FoundID{ID: id, Filter: query, Items: listing.Items, More: listing.Next != 0}, err
		}
	}
	return templates.FoundID{ID: id}, nil
}

// lookUpAll takes words for a list of ids if all but a heading have digits in them, or if half of them are ids.
func (p *Pages) lookUpAll(ctx context.Context, ids []string) (view templates.PastedView, isList bool, err error) {
	if len(ids) > maxPastedIDs {
		return view, false, request.Invalid("there are %d ids, and a search takes %d at a time", len(ids), maxPastedIDs)
	}
	plain := 0
	for _, id := range ids {
		if !hasDigit(id) {
			plain++
		}
		found, err := p.lookUp(ctx, id, true)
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
