package main

import (
	"context"
	"fmt"

	"github.com/tracker/tracker/internal/doctor"
)

type doctorCommand struct {
	brokerFlags
	ReplayTo  []string `placeholder:"QUEUE" help:"A queue that replays must be able to reach. With --management, those with a dead-letter exchange are checked too. May be repeated."`
	PublishTo []string `placeholder:"EXCHANGE" help:"An exchange that Tracker must be able to publish to. May be repeated."`
}

func (c *doctorCommand) Run(ctx context.Context) error {
	config, err := c.config()
	if err != nil {
		return err
	}
	problems := 0
	doctor.Examine(ctx, doctor.Options{
		AMQP: config.AMQP, Management: config.Management, TLS: config.TLS, Data: config.Data, Capture: config.Capture,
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
