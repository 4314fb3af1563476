package pages

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/templates"
)

const shownClients = 10

func (p *Pages) clients(ctx context.Context, _ url.Values) (templ.Component, error) {
	all, tapped := read(ctx).Clients()
	if !tapped {
		return templ.NopComponent, nil
	}
	slices.SortFunc(all, func(a, b query.Client) int {
		return cmp.Or(cmp.Compare(b.Blocked, a.Blocked), cmp.Compare(b.Untracked, a.Untracked),
			cmp.Compare(b.Published+b.Delivered, a.Published+a.Delivered), cmp.Compare(a.Address, b.Address))
	})
	return templates.Clients(all[:min(len(all), shownClients)], len(all)), nil
}
