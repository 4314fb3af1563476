package pages

import (
	"net/http"
	"strings"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/templates"
)

// search reads the search box, and any other conditions that came with it, and leads to the view that answers them.
func (p *Pages) search(c *call) error {
	text := strings.TrimSpace(c.form.Get("q"))
	others := templates.With(query.Conditions(c.form), "q", "")
	switch found, err := c.read.Search(c.ctx, text, others, c.now); {
	case !c.ok(err):
		return c.page(templates.SectionMessages, "Search", templates.SearchAgain(text))
	case found.ID != nil:
		return c.goTo(templates.FoundPath(found.ID))
	case found.Pasted != nil:
		view := templates.PastedView{PastedIDs: *found.Pasted, Text: text, At: message.InstantOf(c.now)}
		return c.page(templates.SectionMessages, "Ids", templates.PastedIDs(view))
	default:
		return c.goTo(templates.Path("/messages", found.Filter))
	}
}

func (p *Pages) suggest(c *call) error {
	words, err := c.read.Suggest(c.ctx, c.form.Get("word"))
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, words)
}
