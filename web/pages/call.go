package pages

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/a-h/templ"
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/route"
	"github.com/tracker/tracker/web/templates"
)

// call is one request for a page or an action, with what every handler needs.
//
// forms.js sends each form itself and asks for JSON, so a refusal comes back with its field while the page, and
// what was typed in it, stays. A form that only chooses a view is then told the address to go to.
type call struct {
	echo.Context
	pages *Pages
	ctx   context.Context
	by    actor.Actor
	read  *query.Reader
	// form is the body of a POST, or else the query string. Its since and until have been read on the viewer's clock.
	form url.Values
	// now is in the viewer's zone, or in UTC if the form gave none.
	now time.Time
	// err is the first error in building the page.
	err error
}

func (p *Pages) handle(handler func(*call) error) echo.HandlerFunc {
	return func(e echo.Context) error {
		r := e.Request()
		c := &call{Context: e, pages: p, ctx: p.context(e), by: route.Caller(r.Context()), read: read(r.Context()), form: r.URL.Query()}
		if r.Method == http.MethodPost {
			if err := r.ParseForm(); err != nil {
				return route.Unreadable("the form", err)
			}
			c.form = r.PostForm
		}
		zone, err := time.LoadLocation(c.form.Get("zone"))
		if err != nil {
			return refusal.Invalidf("%.60q is not a time zone; choose UTC in the menu", c.form.Get("zone"))
		}
		if c.now = time.Now().In(zone); c.form.Has("zone") {
			c.form.Del("zone")
			c.err = query.OnClock(c.form, c.now)
		}
		if c.err != nil && c.scripted() {
			return c.err
		}
		return handler(c)
	}
}

// ok keeps the first error for page, and reports whether there has been none.
func (c *call) ok(err error) bool {
	c.err = cmp.Or(c.err, err)
	return c.err == nil
}

// scripted reports whether forms.js made the request.
func (c *call) scripted() bool {
	return strings.HasPrefix(c.Request().Header.Get("Accept"), echo.MIMEApplicationJSON)
}

// checking reports whether forms.js only asks if a view's form is right, so that costly work can wait for the page itself.
func (c *call) checking() bool { return c.scripted() && c.Request().Method == http.MethodGet }

// page answers with main in the frame. If an input was wrong, the page still comes, and says so.
func (c *call) page(section templates.Section, title string, main templ.Component) error {
	mistake, status := refusal.Of(c.err), http.StatusOK
	switch {
	case c.err == nil && c.checking():
		return c.goTo(templates.Path(c.Request().URL.EscapedPath(), c.form))
	case c.err != nil && (c.scripted() || mistake == nil || mistake.Kind != refusal.Invalid):
		return c.err
	case c.err != nil:
		c.err, status = nil, http.StatusBadRequest
	}
	frame := templates.Frame{Title: title, Who: c.by, Mistake: mistake, Nav: c.region(regionNav, url.Values{"section": {string(section)}})}
	if len(c.read.Environments(c.by)) > 0 {
		frame.Environments = c.region(regionEnvironments, nil)
	}
	if frame.Search = c.searched(); c.err != nil {
		return c.err
	}
	return c.pages.draw(c, status, templates.Page(frame, main))
}

// wholeNumber reads a field that is empty, for zero, or a number as the pages print them.
func wholeNumber(values url.Values, name string) (int64, error) {
	text := strings.TrimSpace(values.Get(name))
	if text == "" {
		return 0, nil
	}
	n, err := strconv.ParseInt(strings.ReplaceAll(text, ",", ""), 10, 64)
	// "1,5" may be a decimal, so a comma must part thousands.
	if err != nil || !regexp.MustCompile(`^(\d+|\d{1,3}(,\d{3})+)$`).MatchString(text) {
		return 0, refusal.BadField(name, "%s must be a whole number, not %.60q", name, text)
	}
	return n, nil
}

// answer tells forms.js what came of a form.
type answer struct {
	Text string `json:"text,omitempty"`
	// Undo is an address to post to, and Go a page to open.
	Undo string `json:"undo,omitempty"`
	Go   string `json:"go,omitempty"`
	// Error and Field are as in any refusal. Set gives hidden fields new values for the next try.
	Error string            `json:"error,omitempty"`
	Field string            `json:"field,omitempty"`
	Set   map[string]string `json:"set,omitempty"`
}

func (c *call) say(text string) error { return c.JSON(http.StatusOK, answer{Text: text}) }

func (c *call) goTo(path string) error {
	if !c.scripted() {
		return c.Redirect(http.StatusSeeOther, c.pages.prefix.Path(path))
	}
	return c.JSON(http.StatusOK, answer{Go: c.pages.prefix.Path(path)})
}
