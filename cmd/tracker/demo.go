package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/tracker/tracker/internal/demo"
)

type demoCommand struct {
	AMQP       []string      `name:"amqp" sep:"none" placeholder:"URL" help:"The broker. The shop's queues are named demo.…, and are deleted when it stops."`
	Management string        `placeholder:"URL" help:"The broker's management API, if it has one."`
	Listen     string        `placeholder:"ADDRESS" help:"The dashboard's address (default: 127.0.0.1:8080, or a free port)."`
	CureAfter  time.Duration `default:"1m" help:"When the shop cures itself; 0 leaves it to the Enter key."`
}

func (c *demoCommand) Run(ctx context.Context) error {
	urls, err := secrets("amqp", "", c.AMQP...)
	if err != nil {
		return err
	}
	if len(urls) == 0 {
		return errors.New(`the demo needs a broker: give its URL with --amqp, or run "make demo", which starts one`)
	}
	listener, err := listen(ctx, cmp.Or(c.Listen, "127.0.0.1:8080"))
	if err != nil && c.Listen == "" {
		listener, err = listen(ctx, "127.0.0.1:0")
	}
	if err != nil {
		return err
	}
	defer listener.Close()

	// Nothing may cut the clean-up short: not a second Ctrl-C, a closed terminal or a closed pipe. Each of its steps is bounded.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return demo.Run(ctx, demo.Options{
		AMQP: urls, Management: c.Management, CureAfter: c.CureAfter, URL: localURL(listener),
		Serve: func(ctx context.Context, dashboard http.Handler) error {
			return serveHTTP(ctx, listener, dashboard, log)
		},
		Input: os.Stdin, Output: os.Stdout, Logger: log,
	})
}
