package main

import (
	"context"
	"errors"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/mask"
)

type copyCommand struct {
	From string   `arg:"" help:"A data folder, a postgres:// URL, or a backup's file. No Tracker may be using it."`
	To   string   `arg:"" help:"A data folder or a postgres:// URL, with no ledger or an empty one. A URL's password may be in PGPASSWORD."`
	Mask []string `placeholder:"FIELD" help:"As for serve, since the last errors before a crash are grouped now. May be repeated."`
	configFlag
}

func (c *copyCommand) Run(ctx context.Context) error {
	from, to := strings.TrimSpace(c.From), strings.TrimSpace(c.To)
	if from == "" || to == "" {
		return errors.New("name both the ledger and the place for its copy; one of them is empty")
	}
	rules, err := mask.New(c.Mask)
	if err != nil {
		return err
	}
	copied, err := ledger.Copy(ctx, from, to, rules, localAction())
	if err != nil {
		return err
	}
	fromName, _ := ledger.Describe(from) // Copy has checked both.
	toName, _ := ledger.Describe(to)
	say("Copied %s rows (%s) to %s, compared every table, and checked every message.", humanize.Comma(copied.Rows), humanize.IBytes(uint64(copied.Bytes)), toName)
	if copied.LeftOut > 0 {
		say("Damaged rows that were left out, as the server had set them aside: %d.", copied.LeftOut)
	}
	if copied.Restored {
		say("As it is a restored backup, its jobs are paused, and what was waiting to be sent is dead.")
	} else {
		say("What is left in %s now counts as a backup: if it is started again, it sends nothing by itself. It still holds message bodies, so remove it once the copy is in use.", fromName)
	}
	return nil
}
