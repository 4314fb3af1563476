package main

import (
	"cmp"
	"context"
	"strconv"

	"github.com/tracker/tracker/web/api"
)

type environmentsCommand struct {
	JSON bool `help:"Print a JSON object for each environment."`
	client
}

func (c *environmentsCommand) Run(ctx context.Context) error {
	all, err := get[api.Environments](ctx, &c.client, "/environments", nil)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(all.Environments...)
	}
	list := newTable()
	list.row("NAME", "URL", "DEAD", "HEALTH", "WORST ALERT")
	for _, e := range all.Environments {
		if s := e.Summary; s == nil {
			list.row(e.Name, e.URL, "?", "unknown", cmp.Or(e.Unknown, "not shown to a member of some teams"))
		} else if s.Alert == "" {
			list.row(e.Name, e.URL, strconv.Itoa(s.Dead), s.Health.String(), "none")
		} else {
			list.row(e.Name, e.URL, strconv.Itoa(s.Dead), s.Health.String(), string(s.Level)+": "+s.Alert)
		}
	}
	return list.flush()
}
