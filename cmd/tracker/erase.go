package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/api"
)

type eraseCommand struct {
	IDs      []string `arg:"" optional:"" name:"id" help:"Tracker ids. Without any, the filter selects, and it sees masked values."`
	Reason   string   `placeholder:"TEXT" help:"Why, for the audit record. It is required."`
	KillHeld bool     `env:"-" help:"Also kill and erase the messages that Tracker may have the only copy of."`
	Expect   *int     `placeholder:"N" help:"Do nothing unless exactly N are selected. Implies --yes."`
	DryRun   bool     `help:"Show what would happen, and stop."`
	Yes      bool     `short:"y" help:"Do not ask before acting on a filter."`
	filterFlags
	client
}

func (c *eraseCommand) Run(ctx context.Context) error {
	conditions, err := c.query(c.IDs...)
	if err != nil {
		return err
	} else if len(conditions) == 0 {
		return errors.New("nothing is selected; give tracker ids, or a filter such as --search ada@example.com or --key customer:42")
	}
	asked := api.ErasureRequest{Filter: map[string]api.Values{}, Reason: c.Reason, KillHeld: c.KillHeld, DryRun: true}
	for name, values := range conditions {
		asked.Filter[name] = values
	}
	preview, err := post[api.ErasurePreview](ctx, &c.client, "/erasures", &asked)
	if err != nil {
		return err
	}
	if showErasure(&preview); c.DryRun {
		showNotReached(&preview.Left)
		return nil
	}
	// A person is not asked to confirm what the server is going to refuse.
	refused := strings.TrimSpace(c.Reason) == "" || preview.Total == 0 && (preview.AuditRecords+preview.Causes+preview.Edits == 0 || len(preview.LeftOut) > 0)
	if !refused && len(c.IDs) == 0 && !c.Yes && c.Expect == nil {
		if err := confirm(ctx, fmt.Sprintf("Erase %d for good?", preview.Total)); err != nil {
			return err
		}
	}
	asked.DryRun, asked.AsOf, asked.Expect = false, preview.AsOf, cmp.Or(c.Expect, &preview.Total)
	job, err := post[api.Job](ctx, &c.client, "/erasures", &asked)
	if err != nil {
		return err
	} else if _, err := fmt.Println(job.ID); err != nil {
		return err
	}
	return follow(ctx, &c.client, job)
}

func showErasure(p *api.ErasurePreview) {
	say("%d to erase.", p.Total)
	for _, in := range p.Queues {
		say("  %d in %s in %s", in.Count, cmp.Or(in.Queue, query.NoQueue), in.VHost)
	}
	sayCount(p.Kills, "held, to be killed first")
	sayCount(p.Failures, "failed, which can then never be replayed")
	sayCounted(p.AuditRecords, "audit record", "in which the value will be blanked")
	sayCounted(p.Causes, "cause", "to be taken out of charts")
	sayCounted(p.Edits, "edit", "awaiting approval, to be cancelled")
	showLeft(&p.Left)
}

func showLeft(left *api.Left) {
	for _, why := range slices.Sorted(maps.Keys(left.LeftOut)) {
		sayCount(left.LeftOut[why], "left: "+string(why))
		for _, m := range left.Messages {
			if m.Why == why {
				say("    %s", m.ID)
			}
		}
	}
	if left.LeftOut[query.LeftHeld] > 0 {
		say("  --kill-held kills and erases those that are held.")
	}
}

func showNotReached(left *api.Left) {
	say("What an erasure does not reach:")
	for _, text := range left.NotReached {
		say("  %s", text)
	}
}

// showReceipt fails if a message that matches is still there, so that a script does not take that for done.
func showReceipt(r *api.Receipt) error {
	say("Erased the properties, bodies and errors of %d.", r.Erased)
	sayCount(r.Killed, "held, and killed first")
	sayCounted(r.Causes, "cause", "taken out of charts and groups")
	sayCounted(r.AuditRecords, "audit record", "in which the value was blanked")
	sayCounted(r.Notes, "note", "blanked or removed")
	sayCounted(r.ErrorReports, "waiting error report", "dropped")
	sayCounted(r.Edits, "edit", "awaiting approval, and cancelled")
	showLeft(&r.Left)
	showNotReached(&r.Left)
	left := 0
	for why, n := range r.LeftOut {
		if why != query.LeftLonger {
			left += n
		}
	}
	if left > 0 {
		return fmt.Errorf("%d that match were not erased", left)
	}
	return nil
}

func sayCounted(count int, noun, text string) {
	sayCount(count, english.PluralWord(count, noun, "")+" "+text)
}

func sayCount(count int, text string) {
	if count > 0 {
		say("  %d %s", count, text)
	}
}
