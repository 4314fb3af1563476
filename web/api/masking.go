package api

import (
	"bytes"
	"context"
	"errors"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/web/request"
)

// revealMessage is getMessage with the true headers.
func (a *API) revealMessage(c echo.Context) error { return a.answerMessage(c, true) }

// refuseMaskedEdit keeps a script that reads a message, changes it and sends it back from replaying masks in place of its secrets.
func (a *API) refuseMaskedEdit(ctx context.Context, r *replay.Request) error {
	masks := func(content message.Content) int {
		return bytes.Count(content.Properties, []byte(mask.Hidden)) + bytes.Count(content.Body, []byte(mask.Hidden))
	}
	if r.Edit == nil || masks(*r.Edit) == 0 {
		return nil
	}
	for item, err := range a.Ledger.Scan(ctx, r.Filter, ledger.NewestFirst) {
		if err != nil {
			return err
		}
		content, err := a.Ledger.Content(ctx, firstContent(item))
		if err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return err
		} else if masks(content) < masks(*r.Edit) {
			return request.Invalid(`"edit" has %s in place of a true value; start from POST /messages/{id}/reveal`, mask.Hidden)
		}
	}
	return nil
}
