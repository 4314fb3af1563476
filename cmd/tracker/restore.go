package main

import (
	"context"
	"fmt"
)

type restoreCommand struct{ selectionFlags }

func (c *restoreCommand) Run(ctx context.Context) error {
	s, err := c.selection()
	if err != nil {
		return err
	}
	job, err := startJob(ctx, &c.selectionFlags, "restore", &s, &s)
	if err != nil || job == nil {
		return err
	}
	if _, err := fmt.Println(job.ID); err != nil {
		return err
	}
	return follow(ctx, &c.client, *job)
}
