package main

import (
	"context"
)

type restoreCommand struct{ selectionFlags }

func (c *restoreCommand) Run(ctx context.Context) error {
	s, err := c.selection()
	if err != nil {
		return err
	}
	job, err := startJob(ctx, &c.selectionFlags, "/restores", "restore", &s, &s)
	if err != nil || job == nil {
		return err
	}
	return follow(ctx, &c.client, *job)
}
