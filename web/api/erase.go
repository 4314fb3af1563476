package api

import (
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/web/request"
)

type eraseRequest struct {
	Reason string `json:"reason"`
}

// erase needs a reason because, alone among the calls, it cannot be undone.
func (a *API) erase(c echo.Context) error {
	asked, err := readBody[eraseRequest](c)
	if err != nil {
		return err
	}
	record := action(c, ledger.VerbErase, "")
	if record.Reason = strings.TrimSpace(asked.Reason); record.Reason == "" || len(record.Reason) > replay.MaxReason {
		return request.Invalid(`give a "reason" of up to %d bytes`, replay.MaxReason)
	}
	item, _, err := a.find(c)
	if err != nil {
		return err
	}
	if err := a.Ledger.Erase(c.Request().Context(), item.ID, record); err != nil {
		return err
	}
	return a.getMessage(c)
}
