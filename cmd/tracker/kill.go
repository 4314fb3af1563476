package main

import (
	"context"
)

type killCommand struct{ selectionFlags }

func (c *killCommand) Run(ctx context.Context) error {
	s, err := c.selection()
	if err != nil {
		return err
	}
	job, err := startJob(ctx, &c.selectionFlags, "/kills", "kill", &s, &s)
	if err != nil || job == nil {
		return err
	}
	err = follow(ctx, &c.client, *job)
	say("To undo it: tracker jobs undo %d", job.ID)
	return err
}
