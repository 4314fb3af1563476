package pages

import (
	"context"
	"net/url"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/web/route"
	"github.com/tracker/tracker/web/templates"
)

const regionEnvironments = "environments"

func (p *Pages) environments(ctx context.Context, _ url.Values) (templ.Component, error) {
	return templates.Environments(read(ctx).Environments(route.Caller(ctx))), nil
}
