package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/api"
)

func showPreview(verb string, p *api.Preview) {
	say("%d to %s.", p.Total, verb)
	for _, to := range p.Destinations {
		switch {
		case to.Queue == "":
			say("  %d to the exchange %s in %s, and so to every queue that it routes them to", to.Count, to.Exchange, to.VHost)
		case to.Exists == nil:
			say("  %d to the queue %s in %s; the broker could not be asked about it", to.Count, to.Queue, to.VHost)
		case !*to.Exists:
			say("  %d to the queue %s in %s, which does not exist", to.Count, to.Queue, to.VHost)
		default:
			say("  %d to the queue %s in %s (consumers: %d, waiting: %d)", to.Count, to.Queue, to.VHost, *to.Consumers, *to.Depth)
		}
	}
	if !p.Oldest.IsZero() {
		say("  from %s to %s", timeCell(p.Oldest), timeCell(p.Newest))
	}
	showChanges(p.Changes)
	warn := func(count int, text string) {
		if count > 0 {
			say("  %d %s", count, text)
		}
	}
	warn(p.Edited, "were edited for an earlier replay; --send chooses between that and the original")
	warn(p.Expired, "expired, and may be stale on purpose")
	warn(p.Consumed, "will be duplicates: they were consumed there before")
	warn(p.StillQueued, "may be duplicates: they may still be in a queue")
	warn(p.MaybeReplayed, "may be duplicates: they come from a restored backup, and may have been replayed since")
	warn(p.Unsure, "may be duplicates: they may have arrived once already")
	for _, why := range slices.Sorted(maps.Keys(p.LeftOut)) {
		warn(p.LeftOut[why], "left out: "+string(why))
	}
	for _, likely := range p.LikelyQueues {
		say("  %d of those may have failed in %s in %s: %s", likely.Count, likely.Queue, likely.VHost, likely.Why)
	}
	for _, source := range p.Stops {
		say("  This stops the capture of %s in %s, which takes an admin.", source.Queue, source.VHost)
	}
	if p.Canary {
		say("  A canary sends a few first, and pauses the job if they die again.")
		for _, to := range p.Unwatched {
			say("  It cannot see what becomes of those sent to %s, so it will pause after the first few for you to check.", to.Queue)
		}
	}
	if p.NeedsApproval != "" {
		say("  It will wait for a second operator's approval, because %s.", p.NeedsApproval)
	}
	// What should stop a person comes last, beside the question.
	for _, note := range p.Notes {
		say("Note by %s on %s (%s): %s", note.Actor, cmp.Or(note.Queue, query.NoQueue), note.Cause, note.Note)
	}
	for _, to := range p.Destinations {
		if to.Queue != "" && to.Exists != nil && !*to.Exists {
			say("WARNING: the queue %s in %s DOES NOT EXIST, so %d will stay dead.", to.Queue, to.VHost, to.Count)
		}
	}
}

// showChanges gives each reason once, with all the fields that it covers.
func showChanges(changes []api.Change) {
	var reasons []string
	fields, most := map[string][]string{}, map[string]int{}
	for _, change := range changes {
		if fields[change.Why] == nil {
			reasons = append(reasons, change.Why)
		}
		fields[change.Why], most[change.Why] = append(fields[change.Why], change.Field), max(most[change.Why], change.Count)
	}
	for _, why := range reasons {
		say("  %d change in %s: %s", most[why], strings.Join(fields[why], ", "), why)
	}
}

func confirm(ctx context.Context, question string) error {
	return confirmOr(ctx, question, "--yes, or --expect with the count")
}

// confirmOr names the flags to give instead, if there is no terminal.
func confirmOr(ctx context.Context, question, instead string) error {
	if !isTerminal(os.Stdin) {
		return errors.New("nothing was done, because there is no terminal to ask at; add " + instead)
	}
	fmt.Fprint(os.Stderr, question, " [y/N] ")
	answers := make(chan string, 1)
	// A read from a terminal cannot be cancelled. After Ctrl-C, this one ends with the process.
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is a no.
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was done")
}
