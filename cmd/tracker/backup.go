package main

import (
	"context"

	"github.com/tracker/tracker/internal/app"
)

type backupCommand struct {
	File string `arg:"" type:"path" help:"A new file to write."`
	dataFlag
}

func (c *backupCommand) Run(ctx context.Context) error {
	if err := c.needLedger(ctx); err != nil {
		return err
	}
	if err := app.Backup(ctx, c.location(), c.File, localIssuer().Name); err != nil {
		return err
	}
	say("Wrote %s and verified it. To restore it, put it in an empty data folder as ledger.db.", c.File)
	return nil
}
