package main

import (
	"context"
	"net/url"
	"strconv"

	"github.com/tracker/tracker/web/api"
)

type groupsCommand struct {
	State string `default:"dead" help:"The state whose messages are grouped."`
	JSON  bool   `help:"Print a JSON object for each group."`
	client
}

func (c *groupsCommand) Run(ctx context.Context) error {
	page, err := get[api.Groups](ctx, &c.client, "/groups", url.Values{"state": {c.State}, "limit": {strconv.Itoa(api.MaxLimit)}})
	if err != nil {
		return err
	}
	if page.Total > len(page.Groups) {
		say("These are the largest %d of %d groups.", len(page.Groups), page.Total)
	}
	if c.JSON {
		return printJSON(page.Groups...)
	}
	list := newTable()
	list.row("COUNT", "VHOST", "QUEUE", "FIRST", "LAST", "CAUSE")
	for _, group := range page.Groups {
		list.row(markReplayed(group.MaybeReplayed,
			strconv.Itoa(group.Count), group.Filter.VHost, group.Filter.Queue, timeCell(group.First), timeCell(group.Last), group.Filter.Cause)...)
	}
	return list.flush()
}
