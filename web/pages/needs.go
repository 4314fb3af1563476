package pages

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/templates"
)

const (
	// recentGaps is how long a gap in the record stays on the overview.
	recentGaps = 24 * time.Hour
	// mostOfAKind keeps one kind of need from pushing the others off the screen.
	mostOfAKind = 3
)

// fault is a need that stops Tracker from working, with a label short enough for the navigation.
type fault struct {
	label string
	templates.Need
}

func (p *Pages) nav(ctx context.Context, query url.Values) (templ.Component, error) {
	view := templates.NavView{Current: templates.Section(query.Get("section"))}
	if faults := p.faults(); len(faults) > 0 {
		view.Trouble = faults[0].label
	}
	// The way to every other page must survive a ledger that cannot be read.
	counts, err := p.Ledger.States(ctx)
	if err != nil {
		p.explain(ctx, err)
		view.Trouble = "Ledger unreadable"
	}
	view.Dead = counts[message.StateDead]
	p.countFindings(&view)
	return templates.Nav(view), nil
}

// faults lists the worst first. It waits for nothing.
func (p *Pages) faults() []fault {
	var faults []fault
	add := func(label, title, detail, path string, since time.Time) {
		faults = append(faults, fault{label, templates.Need{
			Tone: templates.Bad, Title: title, Detail: detail, Path: path, When: "began", At: message.InstantOf(since),
		}})
	}
	if err := p.Ledger.Failure(); err != nil {
		add("Ledger failing", "The ledger cannot write, so Tracker accepts and captures nothing",
			"If its disk is full, make room and it recovers by itself; never delete the ledger's files. Cause: "+err.Error(), "", time.Time{})
	}
	for _, s := range p.Publisher.Status() {
		if !s.Connected && s.Reason != "" {
			add("Broker down", fmt.Sprintf("Tracker cannot reach the broker (vhost %s), so publishes and replays wait", s.VHost), s.Reason, "", s.Since)
		} else if s.Blocked {
			add("Broker blocked", "The broker is blocking publishers, so publishes and replays wait", s.Reason, "", s.Since)
		}
	}
	for _, s := range p.Captures.Status() {
		if s.State.Troubled() && !s.Pattern {
			add("Capture "+string(s.State), fmt.Sprintf("Capture of %s is %s", s.Queue, s.State), s.Why, "/capture", s.Since)
		}
	}
	return faults
}

func (p *Pages) needs(ctx context.Context, _ url.Values) (templ.Component, error) {
	var needs []templates.Need
	faults := p.faults()
	for _, f := range faults[:min(len(faults), 2*mostOfAKind)] {
		needs = append(needs, f.Need)
	}
	for _, find := range []func(context.Context) ([]templates.Need, error){p.alertNeeds, p.pausedJobs, p.deadNeeds, p.stuckNeeds, p.gaps} {
		found, err := find(ctx)
		if err != nil {
			return nil, err
		}
		needs = append(needs, found...)
	}
	counts, err := p.Ledger.States(ctx)
	return templates.Needs(needs, len(counts) == 0), err
}

func (p *Pages) pausedJobs(ctx context.Context) ([]templates.Need, error) {
	jobs, err := p.Ledger.OpenJobs(ctx)
	var needs []templates.Need
	for _, job := range slices.Backward(jobs) {
		if job.State == ledger.JobPaused && len(needs) < mostOfAKind {
			needs = append(needs, templates.Need{
				Tone: templates.Warn, Title: templates.JobTitle(&job) + " is paused", Detail: job.Why,
				Path: templates.JobPath(job.ID), When: "started", At: job.At,
			})
		}
	}
	return needs, err
}

func (p *Pages) deadNeeds(ctx context.Context) ([]templates.Need, error) {
	groups, err := p.deadGroups(ctx)
	if len(groups) > mostOfAKind+1 {
		rest := 0
		for _, group := range groups[mostOfAKind:] {
			rest += group.Count
		}
		return append(groupNeeds(groups[:mostOfAKind]), templates.Need{
			Tone: templates.Bad, Path: "/dead",
			Title: templates.Count(rest, "more dead message") + " in " + templates.Count(len(groups)-mostOfAKind, "other group"),
		}), err
	}
	return groupNeeds(groups), err
}

func groupNeeds(groups []*templates.Group) []templates.Need {
	needs := make([]templates.Need, len(groups))
	for i, group := range groups {
		needs[i] = templates.Need{
			Tone: templates.Bad, Title: group.Title(), Detail: group.Cause,
			Path: templates.Path("/messages", group.Filter()), When: "oldest", At: group.First,
		}
	}
	return needs
}

func (p *Pages) gaps(ctx context.Context) ([]templates.Need, error) {
	gaps, err := p.Ledger.Gaps(ctx, message.InstantOf(time.Now().Add(-recentGaps)))
	if len(gaps) == 0 {
		return nil, err
	}
	latest := gaps[0]
	title := "The record has a gap: traffic that Tracker only observes may be missing"
	if len(gaps) > 1 {
		title = fmt.Sprintf("The record has %d gaps in the last day: traffic that Tracker only observes may be missing", len(gaps))
	}
	detail := fmt.Sprintf("%s, from %s to %s UTC", latest.Reason, latest.From.Time().Format(time.TimeOnly), latest.To.Time().Format(time.TimeOnly))
	if latest.Dropped > 0 {
		detail += "; " + templates.Count(latest.Dropped, "event") + " not recorded"
	}
	return []templates.Need{{Tone: templates.Warn, Title: title, Detail: detail, When: "ended", At: latest.To}}, err
}
