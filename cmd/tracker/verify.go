package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/tracker/tracker/internal/ledger"
)

type verifyCommand struct {
	dataFlag
	Accept  bool `help:"Mark the damage that the server has set aside as known, which ends its alert."`
	Salvage bool `help:"Copy what can be read to a new ledger file, if SQLite refuses to write the old one. Stop the server first."`
}

func (c *verifyCommand) Run(ctx context.Context) error {
	if err := c.needLedger(ctx); err != nil {
		return err
	}
	by := localAction()
	if c.Salvage {
		kept, err := ledger.Salvage(ctx, c.location(), by)
		if err != nil {
			return err
		}
		say("Copied what could be read to a new file. The old one is kept as %s, and holds message bodies.", kept)
	}
	if c.Accept {
		places, err := ledger.AcceptDamage(ctx, c.location(), by)
		if err != nil {
			return err
		}
		say("Damaged places marked as known: %d.", places)
	}
	path := filepath.Join(c.Data, ledger.FileName)
	shown, lastResort := path, "stop the server and run this with --salvage"
	if c.Ledger != "" {
		path, shown, lastResort = c.Ledger, "the ledger in "+c.shown(), "restore a backup"
	}
	report, err := ledger.Check(ctx, path)
	unhandled := false
	for _, damage := range report.Listed {
		state := "set aside"
		if damage.At == 0 {
			state, unhandled = "found", true
		}
		say("%s: %s", state, damage.Detail)
	}
	switch {
	case err != nil:
		return err
	case report.Places == 0:
		say("Read all of %s, and found no damage that is not known.", shown)
		return nil
	case len(report.Listed) < report.Places:
		say("… and %d more.", report.Places-len(report.Listed))
	}
	if unhandled {
		return fmt.Errorf("%s; the server sets damage aside when it starts or meets it, and works on with the rest. "+
			"If this check still finds it after that, %s", &report, lastResort)
	}
	return fmt.Errorf("%s; check the disk, and then run this with --accept to end the alert", &report)
}
