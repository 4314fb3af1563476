package pages

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/web/templates"
)

// mostOfAKind keeps one kind of need from pushing the others off the screen.
const mostOfAKind = 3

// fault is a need that stops Tracker from working, with a label short enough for the navigation.
type fault struct {
	label string
	templates.Need
}

func (p *Pages) nav(ctx context.Context, params url.Values) (templ.Component, error) {
	view := templates.NavView{Current: templates.Section(params.Get("section"))}
	if faults := faultsOf(ctx); len(faults) > 0 {
		view.Trouble = faults[0].label
	}
	// The way to every other page must survive a ledger that cannot be read.
	counts, err := read(ctx).States(ctx, query.Filter{})
	if err != nil {
		p.explain(ctx, err)
		view.Trouble = "Ledger unreadable"
	}
	view.Dead = counts[message.StateDead]
	p.countFindings(ctx, &view)
	return templates.Nav(view), nil
}

// faultsOf lists the worst first. It waits for no writer or broker.
func faultsOf(ctx context.Context) []fault {
	r := read(ctx)
	var faults []fault
	add := func(label, title, detail, path string, since time.Time) {
		faults = append(faults, fault{label, templates.Need{
			Tone: templates.Bad, Title: title, Detail: detail, Path: path, When: "began", At: message.InstantOf(since),
		}})
	}
	if err := r.LedgerFailure(); err != nil {
		add("Ledger failing", "The ledger cannot write, so Tracker accepts and captures nothing",
			"If its disk is full, make room and it recovers by itself; never delete the ledger's files. Cause: "+err.Error(), "", time.Time{})
	}
	health, _ := r.LedgerHealth(ctx) // A ledger that cannot be read is shown as that.
	if damage := health.Damage; damage.Places > 0 {
		add("Ledger damaged", "Lists and counts may be short: "+damage.String(),
			"Everything else works, and nothing damaged is sent. Run tracker verify for the whole list. First: "+damage.Listed[0].Detail, "", damage.Listed[0].At.Time())
	}
	if health.Overrun != nil {
		add("Ledger over its size", "The ledger is over its size limit, and keeps growing",
			"Replay or kill held messages, or raise --max-size: "+health.Overrun.String(), "/dead", health.Overrun.Since.Time())
	}
	if health.Removal != nil {
		add("Failures removed", "The size limit is removing failures", "Raise --max-size to keep them. It last "+health.Removal.Detail, "/audit", health.Removal.At.Time())
	}
	for _, s := range r.Brokers() {
		if !s.Connected && s.Reason != "" {
			add("Broker down", fmt.Sprintf("Tracker cannot reach the broker (vhost %s), so publishes and replays wait", s.VHost), s.Reason, "", s.Since)
		} else if s.Blocked {
			add("Broker blocked", "The broker is blocking publishers, so publishes and replays wait", s.Reason, "", s.Since)
		}
	}
	for _, s := range r.Captures() {
		if s.State.Troubled() && !s.Pattern {
			add("Capture "+string(s.State), fmt.Sprintf("Capture of %s is %s", s.Queue, s.State), s.Why, "/capture", s.Since)
		}
	}
	return faults
}

func (p *Pages) needs(ctx context.Context, _ url.Values) (templ.Component, error) {
	var needs []templates.Need
	faults := faultsOf(ctx)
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
	counts, err := read(ctx).States(ctx, query.Filter{})
	return templates.Needs(needs, len(counts) == 0), err
}

func (p *Pages) pausedJobs(ctx context.Context) ([]templates.Need, error) {
	jobs, err := read(ctx).PausedJobs(ctx)
	var needs []templates.Need
	for _, job := range jobs[:min(len(jobs), mostOfAKind)] {
		needs = append(needs, templates.Need{
			Tone: templates.Warn, Title: templates.JobTitle(&job) + " is paused", Detail: job.Why,
			Path: templates.JobPath(job.ID), When: "started", At: job.At,
		})
	}
	return needs, err
}

func (p *Pages) deadNeeds(ctx context.Context) ([]templates.Need, error) {
	groups, err := read(ctx).Groups(ctx, query.Filter{})
	if len(groups) > mostOfAKind+1 {
		rest := 0
		for _, group := range groups[mostOfAKind:] {
			rest += group.Count
		}
		return append(groupNeeds(groups)[:mostOfAKind], templates.Need{
			Tone: templates.Bad, Path: "/dead",
			Title: templates.Count(rest, "more dead message") + " in " + templates.Count(len(groups)-mostOfAKind, "other group"),
		}), err
	}
	return groupNeeds(groups), err
}

func groupNeeds(groups []*query.Group) []templates.Need {
	needs := make([]templates.Need, len(groups))
	many := manyVHosts(groups)
	for i, group := range groups {
		needs[i] = templates.Need{
			Tone: templates.Bad, Title: templates.GroupTitle(group, many), Detail: group.Cause,
			Path: templates.Path("/messages", group.Filter()), When: "oldest", At: group.First,
		}
	}
	return needs
}

func (p *Pages) gaps(ctx context.Context) ([]templates.Need, error) {
	gaps, err := read(ctx).Gaps(ctx, 0)
	if len(gaps) == 0 {
		return nil, err
	}
	latest := gaps[0]
	title := "The record has a gap: some traffic may be missing"
	if len(gaps) > 1 {
		title = fmt.Sprintf("The record has %d gaps in the last day: some traffic may be missing", len(gaps))
	}
	detail := fmt.Sprintf("%s, from %s to %s UTC", latest.Reason, latest.From.Time().Format(time.TimeOnly), latest.To.Time().Format(time.TimeOnly))
	if latest.Dropped > 0 {
		detail += "; " + templates.Count(latest.Dropped, "event") + " not recorded"
	}
	return []templates.Need{{Tone: templates.Warn, Title: title, Detail: detail, When: "ended", At: latest.To}}, err
}
