package pages

import (
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/web/route"
)

func formOf(c echo.Context) (url.Values, error) {
	if err := c.Request().ParseForm(); err != nil {
		return nil, route.Unreadable("the form", err)
	}
	return c.Request().PostForm, nil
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
		return 0, refusal.Invalidf("%s must be a whole number, not %.60q", name, text)
	}
	return n, nil
}

// answer tells actions.js what an action did.
type answer struct {
	Text string `json:"text,omitempty"`
	// Undo is an address to post to, and Go a page to open.
	Undo string `json:"undo,omitempty"`
	Go   string `json:"go,omitempty"`
}

func say(c echo.Context, text string) error { return c.JSON(http.StatusOK, answer{Text: text}) }

func (p *Pages) goTo(c echo.Context, path string) error {
	return c.JSON(http.StatusOK, answer{Go: p.prefix.Path(path)})
}
