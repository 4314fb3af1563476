package pages

import (
	"context"
	"net/url"
	"strings"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/templates"
)

const regionNodes = "nodes"

// nodesRegion is empty for a ledger in a folder.
func (c *call) nodesRegion() templates.Region {
	if !c.read.IsShared() {
		return templates.Region{}
	}
	return c.region(regionNodes, nil)
}

func (p *Pages) nodes(ctx context.Context, _ url.Values) (templ.Component, error) {
	return templates.Nodes(read(ctx).Nodes()), nil
}

// nodeNeeds are the nodes whose configuration or clock differs.
func nodeNeeds(r *query.Reader) (needs []templates.Need) {
	for _, n := range r.Nodes() {
		if warnings := n.Warnings(); len(warnings) > 0 && len(needs) < mostOfAKind {
			needs = append(needs, templates.Need{Tone: templates.Warn, Title: "The node " + n.Name + " differs from the others", Detail: strings.Join(warnings, "; "), Path: "/#node-list"})
		}
	}
	return needs
}
