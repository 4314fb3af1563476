package main

import (
	"context"

	"github.com/tracker/tracker/web/api"
)

type replayCommand struct {
	selectionFlags
	Canary     *bool   `negatable:"" help:"Send a few first, and pause if they die again (default: on for a large job)."`
	Watch      string  `placeholder:"TIME" help:"How long a canary waits for deaths where it cannot see consumers."`
	Rate       float64 `placeholder:"N" help:"The most messages to send in a second."`
	ToQueue    *string `xor:"route" placeholder:"NAME" help:"Send to this queue, not to the one that failed."`
	ToExchange bool    `xor:"route" help:"Send to the original exchange, and so to every queue bound to it."`
	HandBack   bool    `xor:"route" help:"Return captured messages, unchanged, to the queue that they were captured from. It stops that capture first."`
	Duplicates bool    `help:"Also replay what has not failed."`
	Send       string  `placeholder:"VERSION" help:"Which content of edited messages to send: latest (the default), original, or the number of an edit."`
	Detach     bool    `help:"Do not wait for the job."`
}

func (c *replayCommand) Run(ctx context.Context) (err error) {
	asked := api.ReplayRequest{Canary: c.Canary, Watch: c.Watch, Rate: c.Rate, Duplicates: c.Duplicates, Version: c.Send}
	verb := "replay"
	switch {
	case c.ToQueue != nil:
		asked.Via, asked.Target = "queue", *c.ToQueue
	case c.ToExchange:
		asked.Via = "exchange"
	case c.HandBack:
		asked.Via, verb = "source", "hand back"
	}
	if asked.Selection, err = c.selection(); err != nil {
		return err
	}
	job, err := startJob(ctx, &c.selectionFlags, "/replays", verb, &asked, &asked.Selection)
	if err != nil || job == nil || c.Detach {
		return err
	}
	return follow(ctx, &c.client, *job)
}
