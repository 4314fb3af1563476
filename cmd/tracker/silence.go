package main

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/tracker/tracker/web/api"
)

type silenceCommand struct {
	List silenceListCommand `cmd:"" default:"withargs" help:"List the silences in force."`
	Add  silenceAddCommand  `cmd:"" help:"Hold back the notifications of an alert, or of some queues, for a time."`
	End  silenceEndCommand  `cmd:"" help:"End a silence early."`
}

type silenceListCommand struct {
	JSON bool `help:"Print a JSON object for each silence."`
	client
}

func (c *silenceListCommand) Run(ctx context.Context) error {
	all, err := get[api.Silences](ctx, &c.client, "/silences", nil)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(all.Silences...)
	}
	list := newTable()
	list.row("ID", "ALERT", "QUEUE", "UNTIL", "ACTOR", "REASON")
	for _, s := range all.Silences {
		list.row(s.ID, cmp.Or(string(s.Alert), "any"), cmp.Or(s.Queue, "any"), timeCell(s.Until), s.Actor, brief(s.Reason))
	}
	return list.flush()
}

type silenceAddCommand struct {
	Alert  string `arg:"" optional:"" help:"The alert, such as dead-count (default: every alert of the queues)."`
	Queue  string `placeholder:"PATTERN" env:"-" help:"The queues and exchanges, such as 'pay*?vhost=shop' (default: all)."`
	For    string `placeholder:"TIME" env:"-" help:"How long, such as 2h. It is required."`
	Reason string `placeholder:"TEXT" help:"Why, for the audit record. It is required."`
	client
}

func (c *silenceAddCommand) Run(ctx context.Context) error {
	made, err := post[api.Silence](ctx, &c.client, "/silences", api.SilenceRequest{Alert: c.Alert, Queue: c.Queue, For: c.For, Reason: c.Reason})
	if err == nil {
		say("Silenced until %s. To end it sooner: tracker silence end %s", timeCell(made.Until), made.ID)
	}
	return err
}

type silenceEndCommand struct {
	ID     string `arg:"" help:"The silence's id."`
	Reason string `placeholder:"TEXT" help:"Why, for the audit record."`
	client
}

func (c *silenceEndCommand) Run(ctx context.Context) error {
	_, err := post[api.Silences](ctx, &c.client, "/silences/"+url.PathEscape(strings.TrimSpace(c.ID))+"/end", api.EndSilenceRequest{Reason: c.Reason})
	return err
}
