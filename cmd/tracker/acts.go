package main

import (
	"context"

	"github.com/tracker/tracker/web/api"
)

type noteCommand struct {
	Text     string `arg:"" help:"The note. An empty one removes it."`
	VHost    string `required:"" name:"vhost" help:"The group's vhost, as 'tracker groups' shows it."`
	Queue    string `required:"" help:"Its queue."`
	Cause    string `required:"" help:"Its cause."`
	Replaces string `placeholder:"TEXT" env:"-" help:"The present note, which is needed if someone else wrote it."`
	client
}

func (c *noteCommand) Run(ctx context.Context) error {
	group := map[string]api.Values{"state": {"dead"}, "vhost": {c.VHost}, "queue": {c.Queue}, "cause": {c.Cause}}
	_, err := post[api.NoteRequest](ctx, &c.client, "/groups/note", api.NoteRequest{Filter: group, Note: &c.Text, Replaces: c.Replaces})
	return err
}

type captureCommand struct {
	Start captureStartCommand `cmd:"" help:"Start to empty a dead-letter queue into the ledger."`
	Stop  captureStopCommand  `cmd:"" help:"Stop a capture, until it is started again."`
}

type captureStopCommand struct {
	Queue  string `arg:"" help:"The queue's exact name."`
	VHost  string `name:"vhost" placeholder:"NAME" help:"Its vhost (default: that of the server's broker URL)."`
	Reason string `placeholder:"TEXT" help:"Why, for the audit record."`
	client
}

func (c *captureStopCommand) Run(ctx context.Context) error {
	_, err := post[struct{}](ctx, &c.client, "/captures/stop", api.StopRequest{QueueName: api.QueueName{VHost: c.VHost, Queue: c.Queue}, Reason: c.Reason})
	return err
}

type captureStartCommand struct {
	captureStopCommand
	First *int `placeholder:"N" help:"Stop after this many messages."`
	Copy  bool `help:"Leave the queue alone, and capture copies of what arrives from now on."`
	Force bool `help:"Capture it even if it is a retry queue, or has other consumers."`
}

func (c *captureStartCommand) Run(ctx context.Context) error {
	_, err := post[struct{}](ctx, &c.client, "/captures/start", api.StartRequest{
		QueueName: api.QueueName{VHost: c.VHost, Queue: c.Queue}, First: c.First, Copy: c.Copy, Force: c.Force, Reason: c.Reason,
	})
	return err
}
