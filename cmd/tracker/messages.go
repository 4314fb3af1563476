package main

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/tracker/tracker/web/api"
)

type messagesCommand struct {
	IDs   []string `arg:"" optional:"" name:"id" help:"Tracker ids."`
	Limit int      `default:"50" help:"The most messages to list; 0 lists all."`
	JSON  bool     `help:"Print a JSON object for each message."`
	filterFlags
	client
}

func (c *messagesCommand) Run(ctx context.Context) error {
	query, err := c.query(c.IDs...)
	if err != nil {
		return err
	}
	if c.Limit < 0 {
		return errors.New("--limit cannot be negative; 0 lists all")
	}
	for listed, first := 0, true; ; first = false {
		limit := api.MaxLimit
		if c.Limit > 0 {
			limit = min(limit, c.Limit-listed)
		}
		query.Set("limit", strconv.Itoa(limit))
		page, err := get[api.Messages](ctx, &c.client, "/messages", query)
		if err != nil {
			return err
		}
		if err := c.print(page.Messages, first); err != nil {
			return err
		}
		if listed += len(page.Messages); page.Next == "" {
			return nil
		}
		if c.Limit > 0 && listed == c.Limit {
			say("These are the newest %d. --limit 0 lists all.", listed)
			return nil
		}
		query.Set("cursor", page.Next)
	}
}

func (c *messagesCommand) print(messages []api.Message, first bool) error {
	if c.JSON {
		return printJSON(messages...)
	}
	list := newTable()
	if first {
		list.row("ID", "AT", "STATE", "QUEUE", "ROUTING KEY", "MESSAGE ID", "REASON")
	}
	for _, m := range messages {
		marked := slices.ContainsFunc(m.Legs, func(leg api.Leg) bool { return leg.MaybeReplayed && leg.Cause != "" })
		state := m.State.String()
		if i := slices.IndexFunc(m.Legs, func(leg api.Leg) bool { return leg.Retry != nil && leg.Retry.WhyNot == "" }); i >= 0 {
			state += ", retry at " + timeCell(m.Legs[i].RetryAt)
		}
		list.row(markReplayed(marked, m.ID.String(), timeCell(m.At), state, m.Queue, m.RoutingKey, m.MessageID, brief(m.Reason))...)
	}
	return list.flush()
}

// markReplayed marks the row of failures that come from a restored backup. The mark has its own cell, since a cause is copied into --cause.
func markReplayed(marked bool, cells ...string) []string {
	if marked {
		return append(cells, "(may have been replayed since the backup)")
	}
	return cells
}
