package api

import (
	"bufio"
	"regexp"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/web/route"
)

const downloadBuffer = 64 << 10

func attach(c call, name string) {
	c.Response().Header().Set(echo.HeaderContentDisposition, `attachment; filename="`+name+`"`)
}

// fileName says where and when a download was made, as in tracker-production-audit-20270102T030405Z.csv.
func (a *API) fileName(what, extension string) string {
	words := regexp.MustCompile(`[A-Za-z0-9]+`).FindAllString("tracker "+a.name+" "+what, -1)
	return strings.Join(words, "-") + time.Now().UTC().Format("-20060102T150405Z.") + extension
}

// download streams a file. A failure before its first bytes have left is an
// ordinary error. After that the file gets a last line from sayIncomplete, for
// those behind a proxy that hides it when the server then cuts the connection.
func download(c call, name, contentType string, write func(*bufio.Writer) error, sayIncomplete func(why string)) error {
	c.Response().Header().Set(echo.HeaderContentType, contentType)
	attach(c, name)
	out := bufio.NewWriterSize(c.Response(), downloadBuffer)
	err := write(out)
	if err == nil {
		return out.Flush()
	}
	if c.Response().Committed {
		why := route.Explain(err).Text
		if c.ctx.Err() != nil {
			why = "the server stopped, or the sign-in ended"
		}
		sayIncomplete("THIS FILE IS INCOMPLETE: " + why)
		if out.Flush() == nil {
			c.Response().Flush()
		}
	}
	return err
}
