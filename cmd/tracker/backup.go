package main

import (
	"context"
	"errors"

	"github.com/tracker/tracker/internal/app"
	"github.com/tracker/tracker/internal/ledger"
)

type backupCommand struct {
	File string `arg:"" type:"path" help:"A new file to write."`
	dataFlag
}

func (c *backupCommand) Run(ctx context.Context) error {
	if err := c.needLedger(ctx); err != nil {
		return err
	}
	if _, err := ledger.Describe(c.File); err != nil || ledger.IsDatabase(c.File) {
		return errors.New("a backup is written to a file; give the database with --ledger")
	}
	if err := app.Backup(ctx, c.location(), c.File, localIssuer().Name); err != nil {
		return err
	}
	say("Wrote %s and verified it. To restore it, put it in an empty data folder as ledger.db, or run: tracker copy FILE URL", c.File)
	return nil
}
