package pages

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/templates"
)

// search reads the search box, and any other conditions that came with it, and leads to the view that answers them.
// That view's address keeps what was typed and how it was read, so that its page can offer the other readings.
func (p *Pages) search(c *call) error {
	text := strings.TrimSpace(c.form.Get("q"))
	others := templates.With(query.Conditions(c.form), "q", "")
	as, err := query.ParseReading(c.form.Get("as"))
	// A list's box that has not been changed still means what the list shows.
	if c.ok(err) && as == "" && text == c.form.Get("was") {
		as = query.AsFilter
	}
	found, err := c.read.Search(c.ctx, text, as, others, c.now)
	if !c.ok(err) {
		return c.page(templates.SectionMessages, "Search", templates.SearchAgain(text))
	} else if found.Pasted != nil {
		c.form.Set("as", string(found.As))
		view := templates.PastedView{PastedIDs: *found.Pasted, Text: text, At: message.InstantOf(c.now)}
		return c.page(templates.SectionMessages, "Ids", templates.PastedIDs(view))
	}
	path, params := "/messages", found.Filter
	if found.ID != nil {
		path, params = templates.FoundAt(found.ID)
	} else if len(params) == 1 && params.Has("key") {
		path = "/flow"
	}
	if text != c.form.Get("was") && len(c.read.OtherReadings(text, found.As, c.now)) > 0 {
		params = templates.With(params, "typed", text, "as", string(found.As), "among", others.Encode())
	}
	return c.goTo(templates.Path(path, params))
}

// searched says how the search box was read, on a page that it led to.
func (c *call) searched() *templates.SearchView {
	view := templates.SearchView{Text: c.form.Get("typed"), As: query.Reading(c.form.Get("as"))}
	among, _ := url.ParseQuery(c.form.Get("among")) // What can be read of it is only offered, in links.
	if view.Among = query.Conditions(among); view.As == query.AsIDs || view.As == query.AsAllIDs {
		view.Text, view.Among = c.form.Get("q"), templates.With(query.Conditions(c.form), "q", "")
	}
	if _, err := query.ParseReading(string(view.As)); err != nil || view.As == "" || view.Text == "" {
		return nil
	}
	view.Key, _, _ = strings.Cut(c.form.Get("key"), ":")
	view.Others = c.read.OtherReadings(view.Text, view.As, c.now)
	return &view
}

func (p *Pages) suggest(c *call) error {
	words, err := c.read.Suggest(c.ctx, c.form.Get("word"))
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, words)
}
