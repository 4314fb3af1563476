package pages

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/tap/wiretap"
	"github.com/tracker/tracker/web/templates"
)

const shownClients = 10

func (p *Pages) clients(context.Context, url.Values) (templ.Component, error) {
	if p.Connections == nil {
		return templ.NopComponent, nil
	}
	all := p.Connections()
	slices.SortFunc(all, func(a, b wiretap.Connection) int {
		return cmp.Or(cmp.Compare(b.Blocked, a.Blocked), cmp.Compare(b.Untracked, a.Untracked),
			cmp.Compare(b.Published+b.Delivered, a.Published+a.Delivered), cmp.Compare(a.Address, b.Address))
	})
	return templates.Clients(all[:min(len(all), shownClients)], len(all)), nil
}
