// Command bench measures each of Tracker's paths beside its peer, on a private
// RabbitMQ, and prints a Markdown table. docs/performance.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tracker/tracker/internal/rabbitnode"
)

// family is some rows of the table that are measured together. Any of its names selects it.
type family struct {
	names   string
	measure func(*run)
}

func families() []family {
	return []family{
		{"tap", tapRows}, {"single", singleRow}, {"publisher", publisherRows}, {"api", apiRow},
		{"capture,replay", deadLetterRows}, {"disk", diskRow},
		{"ledger", ledgerRows}, {"search", searchRow}, {"keys", keyRows}, {"export", exportRows}, {"pages", pageRows}, {"teams", teamRows}, {"queues", queueRows}, {"live", liveRows}, {"restart", restartRow},
		{"confirms", confirmRows}, {"slow-disk", slowDiskRows},
		{"postgres", postgresRows}, {"postgres-pages", postgresPageRows},
		{"wide", wideRows}, {"wide-capture", wideDeadLetterRows}, {"retention", retentionRow}, {"kill", killRows},
		// Last, because the broker goes on deleting its gigabytes afterwards.
		{"memory", memoryRow},
	}
}

// suite is what the families share.
type suite struct {
	binary, profiles, ledgers string
	scale                     float64
	rounds                    int

	node   *rabbitnode.Node
	client *http.Client
	work   string
	// named counts the names given out, to keep each one apart.
	named int
}

func main() {
	s := suite{client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}}
	only := flag.String("only", "", "the rows to measure, with commas between them (default: all)")
	flag.StringVar(&s.binary, "tracker", "../bin/tracker", "the binary to measure")
	flag.StringVar(&s.profiles, "profile", "", "a folder for CPU profiles of Tracker's side")
	flag.StringVar(&s.ledgers, "ledgers", "", "a folder that keeps the large ledgers for later runs")
	flag.Float64Var(&s.scale, "scale", 1, "a factor for every count and duration")
	flag.IntVar(&s.rounds, "rounds", 3, "how often each side runs")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := attempt(func() { s.measure(ctx, choose(*only)) })
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func choose(only string) []family {
	if only == "" {
		return families()
	}
	wanted := strings.FieldsFunc(only, func(c rune) bool { return c == ',' || c == ' ' })
	var chosen []family
	var known []string
	for _, f := range families() {
		names := strings.Split(f.names, ",")
		known = append(known, names...)
		if slices.ContainsFunc(names, func(name string) bool { return slices.Contains(wanted, name) }) {
			chosen = append(chosen, f)
		}
	}
	for _, name := range wanted {
		insist(slices.Contains(known, name), "there is no row %q; choose from %s", name, strings.Join(known, ", "))
	}
	return chosen
}

func (s *suite) measure(ctx context.Context, chosen []family) {
	insist(s.scale > 0 && s.rounds > 0, "the scale and the rounds must be above zero")
	s.work = must(os.MkdirTemp("", "tracker-bench-"))
	defer os.RemoveAll(s.work)
	if s.profiles != "" {
		check(os.MkdirAll(s.profiles, 0o750))
	}
	s.node = must(rabbitnode.Start(ctx, rabbitnode.Options{Management: true, Plugins: []string{"rabbitmq_shovel"}}))
	defer func() { check(s.node.Stop()) }()

	check(s.try(ctx, "heading", printHeading))
	var failures error
	var times []string
	for _, f := range chosen {
		start := time.Now()
		if err := s.try(ctx, f.names, f.measure); err != nil {
			printRow(f.names, "", "", "", "", "**failed**")
			failures = errors.Join(failures, fmt.Errorf("%s: %w", f.names, err))
		}
		times = append(times, fmt.Sprintf("%s %.0f s", f.names, time.Since(start).Seconds()))
		if ctx.Err() != nil {
			break
		}
	}
	fmt.Fprintln(os.Stderr, "\nTime taken:", strings.Join(times, "; "))
	check(failures)
}
