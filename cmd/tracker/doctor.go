package main

import (
	"context"
	"fmt"

	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/doctor"
)

type doctorCommand struct {
	brokerFlags
	ReplayTo  []string `placeholder:"QUEUE" help:"A queue that replays must be able to reach. With --management, those with a dead-letter exchange are checked too. May be repeated."`
	PublishTo []string `placeholder:"EXCHANGE" help:"An exchange that Tracker must be able to publish to. May be repeated."`
}

func (c *doctorCommand) Run(ctx context.Context, in *invocation) error {
	s, err := c.examined(ctx, in)
	if err != nil {
		return err
	}
	problems := 0
	doctor.Examine(ctx, doctor.Options{
		AMQP: s.AMQP, Management: s.Management, TLS: s.TLS, Data: s.Data, Ledger: s.Ledger, BackupDir: s.Backups.Dir, Capture: s.Capture,
		ReplayTo: c.ReplayTo, PublishTo: c.PublishTo,
	}, func(f doctor.Finding) {
		if f.Verdict == doctor.Problem {
			problems++
		}
		fmt.Printf("%-8s %s\n", f.Verdict, printable(f.Subject+": "+f.Text))
	})
	if problems > 0 {
		return fmt.Errorf("%d of the checks failed", problems)
	}
	return ctx.Err()
}

// examined returns the settings to examine. With a configuration file, it first checks them as serve does.
func (c *doctorCommand) examined(ctx context.Context, in *invocation) (config.Settings, error) {
	if in.file == nil {
		return c.settings()
	}
	server, err := parse(ctx, []string{"serve", "--config", c.Config})
	if err != nil {
		return config.Settings{}, err
	}
	server.Serve.brokerFlags = c.brokerFlags
	p, err := server.Serve.plan(in.file)
	if err == nil {
		fmt.Printf("%-8s configuration: found no mistake in %s\n", doctor.OK, printable(c.Config))
	}
	return p.settings, err
}
