package pages

import (
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/templates"
)

// search reads the search box, and any other conditions that came with it, and leads to the view that answers them.
func (p *Pages) search(c echo.Context) error {
	ctx, text := c.Request().Context(), strings.TrimSpace(c.QueryParam("q"))
	zone, err := time.LoadLocation(c.QueryParam("zone"))
	if err != nil {
		return refusal.Invalidf("%.60q is not a time zone; choose UTC in the menu", c.QueryParam("zone"))
	}
	now, others := time.Now().In(zone), templates.With(query.Conditions(c.QueryParams()), "q", "")
	found, err := read(ctx).Search(ctx, text, others, now)
	switch refused := refusal.Of(err); {
	case refused != nil && refused.Kind == refusal.Invalid:
		return p.live(c).page(templates.SectionMessages, "Search", templates.SearchProblem(text, refused.Text))
	case err != nil:
		return err
	case found.ID != nil:
		return c.Redirect(http.StatusSeeOther, p.prefix.Path(templates.FoundPath(found.ID)))
	case found.Pasted != nil:
		view := templates.PastedView{PastedIDs: *found.Pasted, Text: text, At: message.InstantOf(now)}
		return p.live(c).page(templates.SectionMessages, "Ids", templates.PastedIDs(view))
	default:
		return c.Redirect(http.StatusSeeOther, p.prefix.Path(templates.Path("/messages", found.Filter)))
	}
}

func (p *Pages) suggest(c echo.Context) error {
	ctx := c.Request().Context()
	words, err := read(ctx).Suggest(ctx, c.QueryParam("word"))
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, words)
}
