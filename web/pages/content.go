package pages

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/payload"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/wire"
	"github.com/tracker/tracker/web/request"
	"github.com/tracker/tracker/web/templates"
)

// shownParts bounds the messages of a batch on a page.
const shownParts = 100

// addContent opens the chosen copy of a message, and masks it unless it is revealed.
func (p *Pages) addContent(c echo.Context, view *templates.MessageView) error {
	content, err := p.Ledger.Content(c.Request().Context(), view.Copy.Ref)
	if view.Stored = err == nil; err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return err
	}
	for _, link := range p.Links {
		if address, complete := link.For(view.Item, content, p.Mask); complete {
			view.Links = append(view.Links, templates.LinkOut{Label: link.Label, Address: address})
		}
	}
	properties, err := wire.ParseProperties(content.Properties)
	if err != nil {
		view.Problem = err.Error()
	}
	view.Properties, view.Body = properties, payload.Open(&properties, content.Body)
	view.BatchSize, view.Body.Parts = len(view.Body.Parts), view.Body.Parts[:min(len(view.Body.Parts), shownParts)]
	if !view.Revealed {
		view.Properties = p.Mask.Properties(properties)
		view.Masked = !slices.Equal(view.Properties.Headers, properties.Headers)
		for i, part := range view.Body.Parts {
			part = start(part, payload.MaxOpened/len(view.Body.Parts))
			view.Body.Parts[i] = p.Mask.Part(&view.Body, part)
			view.Masked = view.Masked || !bytes.Equal(view.Body.Parts[i], part)
		}
	}
	return nil
}

// start cuts a body that is far longer than a page shows, and not inside a character.
func start(body []byte, limit int) []byte {
	if len(body) < limit {
		return body
	}
	for end := limit - 1; end > limit-utf8.UTFMax; end-- {
		if utf8.RuneStart(body[end]) {
			return body[:end]
		}
	}
	return body[:limit]
}

func (p *Pages) maskChange(change *format.Change) {
	change.From, change.To = p.Mask.Field(change.Field, change.From), p.Mask.Field(change.Field, change.To)
}

func (p *Pages) maskPreview(preview *replay.Preview) {
	for i := range preview.Changes {
		p.maskChange(&preview.Changes[i].Change)
	}
}

// auditReveal comes before anything that shows a message's true content.
func (p *Pages) auditReveal(c echo.Context, id message.ID, how string) error {
	who := request.OperatorOf(c)
	return p.Ledger.Audit(c.Request().Context(), ledger.Action{
		Verb: ledger.VerbReveal, Actor: who.Name, Source: who.Source, Detail: "id=" + id.String() + "; " + how,
	})
}

func (p *Pages) erase(c echo.Context) error {
	form, err := formOf(c)
	if err != nil {
		return err
	}
	who, reason := request.OperatorOf(c), strings.TrimSpace(form.Get("reason"))
	if reason == "" || len(reason) > replay.MaxReason {
		return request.Invalid("give a reason of up to %d bytes", replay.MaxReason)
	}
	item, err := p.item(c.Request().Context(), c.Param("id"))
	if err != nil {
		return err
	}
	if err := p.Ledger.Erase(c.Request().Context(), item.ID, ledger.Action{Actor: who.Name, Source: who.Source, Reason: reason}); err != nil {
		return err
	}
	return p.goTo(c, templates.MessagePath(item.ID))
}
