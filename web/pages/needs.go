package pages

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/a-h/templ"

	"github.com/tracker/tracker/internal/alert"
	"github.com/tracker/tracker/internal/health"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/verdict"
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
	report := read(ctx).Health(ctx)
	if faults := faultsOf(ctx, report); len(faults) > 0 {
		view.Trouble = faults[0].label
	}
	// The way to every other page must survive a ledger that cannot be read.
	counts, err := read(ctx).States(ctx, query.Filter{})
	if err != nil {
		p.explain(ctx, err)
		view.Trouble = "Ledger unreadable"
	}
	view.Dead = counts[message.StateDead]
	for _, q := range report.Queues {
		if q.State == verdict.Unwell {
			view.Unwell++
		}
	}
	if firing := read(ctx).Firing(); len(firing) > 0 {
		view.Firing, view.Critical = len(firing), firing[0].Level == alert.Critical
	}
	return templates.Nav(view), nil
}

// faultsOf lists the worst first. It waits for no writer or broker.
func faultsOf(ctx context.Context, report *health.Report) []fault {
	var faults []fault
	add := func(label, title, detail, path string, since time.Time) {
		faults = append(faults, fault{label, templates.Need{
			Tone: templates.Bad, Title: title, Detail: detail, Path: path, When: "began", At: message.InstantOf(since),
		}})
	}
	if report.Writing.State == verdict.Unwell {
		advice := "If its disk is full, make room and it recovers by itself; never delete the ledger's files."
		if read(ctx).IsShared() {
			advice = "It recovers by itself once PostgreSQL takes writes again."
		}
		add("Ledger failing", "The ledger cannot write, so Tracker accepts and captures nothing", advice+" Cause: "+report.Writing.Why, "", time.Time{})
	}
	if report.Reading.State == verdict.Unwell {
		add("Ledger unreadable", "The ledger cannot be read", report.Reading.Why, "", time.Time{})
	}
	storage := &report.Storage
	if damage := storage.Damage; damage.Places > 0 {
		add("Ledger damaged", "Lists and counts may be short: "+damage.String(),
			"Everything else works, and nothing damaged is sent. Run tracker verify for the whole list. First: "+damage.Listed[0].Detail, "", damage.Listed[0].At.Time())
	}
	if storage.Overrun != nil {
		add("Ledger over its size", "The ledger is over its size limit, and keeps growing",
			"Replay or kill held messages, or raise --max-size: "+storage.Overrun.String(), "/dead", storage.Overrun.Since.Time())
	}
	if storage.Removal != nil {
		add("Failures removed", "The size limit is removing failures", "Raise --max-size to keep them. It last "+storage.Removal.Detail, "/audit", storage.Removal.At.Time())
	}
	if c := report.Reachable; c.State == verdict.Unwell {
		add("Broker down", "Tracker cannot reach the broker, so publishes and replays wait", c.Why, "", c.Since.Time())
	}
	if c := report.Accepting; c.State == verdict.Unwell {
		add("Broker blocked", "The broker is blocking publishers, so publishes and replays wait", c.Why, "", c.Since.Time())
	}
	for _, s := range read(ctx).Captures() {
		if s.State.Troubled() && !s.Pattern && !s.Starting() {
			add("Capture "+string(s.State), fmt.Sprintf("Capture of %s is %s", s.Queue, s.State), s.Why, "/capture", s.Since)
		}
	}
	return faults
}

func (p *Pages) needs(ctx context.Context, _ url.Values) (templ.Component, error) {
	report := read(ctx).Health(ctx)
	view, faults := templates.NeedsView{Doubts: doubtsOf(report), Limits: report.Limits()}, faultsOf(ctx, report)
	for _, f := range faults[:min(len(faults), 2*mostOfAKind)] {
		view.Needs = append(view.Needs, f.Need)
	}
	view.Needs = append(view.Needs, alertNeeds(read(ctx))...)
	for _, find := range []func(context.Context) ([]templates.Need, error){p.awaitingJobs, p.pausedJobs, p.deadNeeds} {
		found, err := find(ctx)
		if err != nil {
			return nil, err
		}
		view.Needs = append(view.Needs, found...)
	}
	view.Needs = slices.Concat(view.Needs, stuckNeeds(report), otherQueueNeeds(report), nodeNeeds(read(ctx)))
	gap, recent, err := latestGap(ctx)
	if recent {
		view.Needs = append(view.Needs, *gap)
	} else {
		view.Gap = gap
	}
	counts, unread := read(ctx).States(ctx, query.Filter{})
	view.Unused = len(counts) == 0
	return templates.Needs(view), cmp.Or(err, unread)
}

// doubtsOf lists what keeps Tracker from saying that all is well, though nothing is known to be wrong there.
func doubtsOf(report *health.Report) (doubts []templates.Need) {
	add := func(title string, v verdict.Verdict, path string) {
		doubts = append(doubts, templates.DoubtNeed(title, v, path))
	}
	if !report.Coverage.IsWell() {
		add("Tracker cannot vouch for the queues", report.Coverage, "/queues")
	}
	if !report.Evidence.IsWell() {
		return doubts // The rest would only say the same.
	}
	if v := report.System.Verdict(); v.State == verdict.Unknown {
		add("Tracker cannot vouch for the broker", v, "")
	}
	unknown := slices.DeleteFunc(slices.Clone(report.Queues), func(q *health.Record) bool { return q.State != verdict.Unknown })
	if len(unknown) > 0 {
		first := slices.MinFunc(unknown, (*health.Record).Compare)
		v := first.Verdict
		v.Why = "queue " + first.Name + ": " + v.Why
		add("Tracker cannot tell what is stuck in "+templates.Count(len(unknown), "queue"), v, "/queues?health=unknown")
	}
	return doubts
}

// alertNeeds is one line, since most alerts repeat what the lines around it say.
func alertNeeds(r *query.Reader) (needs []templates.Need) {
	if firing := r.Firing(); len(firing) > 0 {
		needs = append(needs, templates.AlertsNeed(firing))
	}
	for _, n := range slices.Backward(r.Notifications()) {
		if n.Delivery == alert.Waiting && n.Failure != "" {
			return append(needs, templates.Need{
				Tone: templates.Warn, Title: "Notifications are not getting through", Detail: n.Failure, Path: "/alerts", When: "began", At: n.At,
			})
		}
	}
	return needs
}

func stuckNeeds(report *health.Report) (needs []templates.Need) {
	if report.Stuck == nil {
		return nil
	}
	groups := slices.SortedStableFunc(slices.Values(report.Stuck.Groups), func(a, b stuck.Group) int { return cmp.Compare(b.Count, a.Count) })
	for i := range groups[:min(len(groups), mostOfAKind)] {
		needs = append(needs, templates.StuckNeed(&groups[i]))
	}
	if rest := len(groups) - mostOfAKind; rest > 0 {
		needs = append(needs, templates.Need{Tone: templates.Warn, Title: templates.Count(rest, "more group") + " of stuck messages", Path: "/stuck"})
	}
	return needs
}

// otherQueueNeeds are the queues that are down, and the places whose traffic is no longer tracked.
func otherQueueNeeds(report *health.Report) (needs []templates.Need) {
	var found []*health.Record
	for r := range report.Records {
		if r.Down != "" || r.Tracking.Lost {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, (*health.Record).Compare)
	for _, r := range found[:min(len(found), mostOfAKind)] {
		need := templates.Need{Tone: templates.Warn, Title: "Traffic is missing from the record of " + r.Name, Detail: r.Tracking.Verdict().Why}
		if r.Down != "" {
			need = templates.Need{Tone: templates.Bad, Title: "The queue " + r.Name + " is down", Detail: r.Why}
		}
		if !r.IsExchange {
			need.Path = templates.QueuePath(r.VHost, r.Name)
		}
		needs = append(needs, need)
	}
	if rest := len(found) - mostOfAKind; rest > 0 {
		needs = append(needs, templates.Need{Tone: templates.Warn, Title: "And the same in " + templates.Count(rest, "more place"), Path: "/queues?health=unwell"})
	}
	return needs
}

func (p *Pages) awaitingJobs(ctx context.Context) ([]templates.Need, error) {
	jobs, err := read(ctx).AwaitingJobs(ctx)
	var needs []templates.Need
	for _, job := range jobs[:min(len(jobs), mostOfAKind)] {
		needs = append(needs, templates.Need{
			Tone: templates.Warn, Title: templates.JobTitle(&job) + " awaits approval", Detail: job.Actor + ": " + job.Reason,
			Path: templates.JobPath(job.ID), When: "asked", At: job.At,
		})
	}
	if rest := len(jobs) - mostOfAKind; rest > 0 {
		needs = append(needs, templates.Need{Tone: templates.Warn, Title: templates.Count(rest, "more request") + " for approval", Path: "/jobs"})
	}
	return needs, err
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
	// Those that a rule has in hand come last.
	read(ctx).AddRetries(ctx, groups)
	slices.SortStableFunc(groups, func(a, b *query.Group) int { return (b.Count - b.Retries.Due) - (a.Count - a.Retries.Due) })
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
		if need := &needs[i]; group.Retries.Due == group.Count {
			need.Tone, need.Title, need.When, need.At = templates.Info, need.Title+", which a rule will retry", "next", group.Retries.Next
		}
	}
	return needs
}

// latestGap describes the gaps of the last day, or is nil. One needs a person only while it is recent, and only if traffic may have gone on.
func latestGap(ctx context.Context) (need *templates.Need, recent bool, err error) {
	gaps, err := read(ctx).Gaps(ctx, 0)
	if len(gaps) == 0 {
		return nil, false, err
	}
	recent = slices.ContainsFunc(gaps, func(g query.Gap) bool {
		return !g.HadNoTraffic() && time.Since(g.To.Time()) < health.RecentWindow
	})
	latest := gaps[0]
	title := "The record has a gap: some traffic may be missing"
	if len(gaps) > 1 {
		title = fmt.Sprintf("The record has %d gaps in the last day: some traffic may be missing", len(gaps))
	}
	detail := fmt.Sprintf("%s, from %s to %s UTC", latest.Reason, latest.From.Time().Format(time.TimeOnly), latest.To.Time().Format(time.TimeOnly))
	if latest.Dropped > 0 {
		detail += "; " + templates.Count(latest.Dropped, "event") + " not recorded"
	}
	return &templates.Need{Tone: templates.Warn, Title: title, Detail: detail, When: "ended", At: latest.To}, recent, err
}
