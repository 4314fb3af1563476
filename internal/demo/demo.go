// Package demo is a small shop that sends real traffic through a Tracker, fails in
// every way that Tracker shows, and can be cured so that replays succeed.
// It removes all that it made, on the broker and on disk, when it ends.
package demo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/broker/link"
)

const (
	// retry is short enough to watch.
	retry = "2s:100,4s:500"
	// changeTimeout bounds each change to the broker's queues and exchanges.
	changeTimeout = 10 * time.Second
)

// Options are the demo's settings.
type Options struct {
	AMQP []string
	// Management may be empty.
	Management string
	// Serve serves the dashboard at URL until ctx ends.
	Serve func(ctx context.Context, dashboard http.Handler) error
	URL   string
	// CureAfter is when the shop cures itself, unless someone has already. Zero means never.
	CureAfter time.Duration
	// Each line of Input cures the shop, or breaks it again. It is read until it ends, even after Run has returned.
	Input  io.Reader
	Output io.Writer
	Logger *slog.Logger
}

type shop struct {
	// data is the ledger's temporary folder.
	data string
	topology
	out       io.Writer
	log       *slog.Logger
	tracker   *tracker.Tracker
	mailerURL string
	receipts  chan order
	cured     atomic.Bool
}

// Run runs the shop and its dashboard until ctx ends.
func Run(ctx context.Context, options Options) (err error) {
	s := &shop{topology: topology{expiry: queueExpiry}, out: options.Output, log: options.Logger, receipts: make(chan order, openingRush)}
	if s.dialer, err = link.NewDialer(options.AMQP, link.Options{}); err != nil {
		return err
	}
	if err := s.choosePrefix(ctx); err != nil {
		return unlessStopped(ctx, err)
	}
	data, err := os.MkdirTemp("", "tracker-demo-")
	if err != nil {
		return err
	}
	s.data = data
	defer func() { err = errors.Join(err, s.cleanUp(ctx, data)) }()
	if err := s.change(ctx, s.declare); err != nil {
		return unlessStopped(ctx, fmt.Errorf("make the shop's queues: %w", err))
	}
	s.tracker, err = tracker.Open(ctx, tracker.Config{
		AMQP: options.AMQP, Management: options.Management, Data: data, Name: "demo shop",
		Retry: retry, Capture: []string{s.name(deadEmails), s.name(failedPayouts)}, Tap: tracker.Tap{Address: "127.0.0.1:0"}, Logger: s.log,
		Keys: map[string][]string{"order": {"body.order"}},
	})
	if err != nil {
		return unlessStopped(ctx, err)
	}
	if s.mailerURL, err = throughTap(options.AMQP[0], s.tracker.TapAddr()); err != nil {
		return err
	}
	return unlessStopped(ctx, s.open(ctx, options))
}

// unlessStopped drops the error of a step that Ctrl-C cut short.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (s *shop) open(ctx context.Context, options Options) error {
	dashboard, err := s.tracker.Handler(tracker.HandlerOptions{})
	if err != nil {
		return err
	}
	consumers, err := s.consumers()
	if err != nil {
		return err
	}
	if err := s.welcome(ctx, options.URL, options.CureAfter); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return options.Serve(ctx, dashboard) })
	for _, consumer := range consumers {
		group.Go(func() error { return consumer.Run(ctx) })
	}
	group.Go(func() error { return s.sell(ctx) })
	group.Go(func() error { return s.mail(ctx) })
	group.Go(func() error { return s.sendParcels(ctx) })
	group.Go(func() error { s.obey(ctx, lines(options.Input), options.CureAfter); return nil })
	group.Go(func() error { s.keep(ctx, s.log); return nil })
	return group.Wait()
}

func (s *shop) cleanUp(ctx context.Context, data string) (err error) {
	if s.tracker != nil {
		err = s.tracker.Close()
	}
	err = errors.Join(err, os.RemoveAll(data))
	if left := s.change(context.WithoutCancel(ctx), s.remove); left != nil {
		return errors.Join(err, fmt.Errorf("the queues named %s… could not be deleted, and will expire in %v: %w", s.prefix, s.expiry, left))
	}
	if err == nil && ctx.Err() != nil {
		s.say("\nStopped. The shop's queues and its ledger are gone.")
	}
	return err
}

// lines signals each line of input. A terminal's read cannot be interrupted, so the reader ends with its input.
func lines(input io.Reader) <-chan struct{} {
	entered := make(chan struct{}, 1)
	go func() {
		for scanner := bufio.NewScanner(input); scanner.Scan(); {
			select {
			case entered <- struct{}{}:
			default:
			}
		}
	}()
	return entered
}
