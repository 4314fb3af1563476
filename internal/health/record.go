package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/tracker/tracker/internal/broker/counts"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/team"
	"github.com/tracker/tracker/internal/verdict"
)

// staleAfter is the age at which a check is no evidence, beyond the time between two.
const staleAfter = 3 * time.Minute

// Report is the health of everything, at one time.
type Report struct {
	At message.Instant
	System
	// Storage is what is wrong with the ledger's contents and size.
	Storage ledger.Health
	// Queues and Exchanges are in no particular order. An exchange has a record only if Tracker has seen traffic on it.
	Queues, Exchanges []*Record
	// Coverage is unknown if there may be queues, or trouble in them, that the records do not show.
	Coverage verdict.Verdict
	// Evidence is unknown if the latest check cannot vouch for the present.
	Evidence verdict.Verdict
	// Current means that it can, and that it would have shown any queue that an earlier one did.
	Current bool
	// Stuck is the search behind the records, or nil before the first.
	Stuck *stuck.Report
	// Uncaptured has the vhosts in which the capture of a queue that no team owns is failing. Any team's dead letters may go there.
	Uncaptured []string

	// sharedCapture is SharedCaptureIn of the scope that the report is limited to.
	sharedCapture verdict.Verdict
}

// Record is the health of a queue, or of the publishes to an exchange.
type Record struct {
	topology.Destination
	// Verdict sums up the three that follow, and the dead messages.
	verdict.Verdict
	// Flow is whether its messages move, and Capture whether its capture works, if it has one.
	Flow, Capture verdict.Verdict
	Tracking      Tracking

	// Ready, Unacked and Consumers are nil if they are unknown, and the rates, in messages a second, likewise.
	Ready, Unacked, Consumers *int
	RateIn, RateOut           *float64
	CountedAt                 message.Instant
	// Unobserved counts the consumers that go round the tap.
	Unobserved int
	// Down is the broker's word for a queue that cannot be used.
	Down string
	// Unlisted marks a queue that the broker has not shown, such as one that has been deleted.
	Unlisted bool

	Stuck, Dead int
	// Failing counts the messages that have failed and are not dead: rejected, waiting for a re-send, or being sent again.
	Failing    int
	OldestDead message.Instant
	// NewGroups counts the causes whose first death is within RecentWindow.
	NewGroups int
	// Confirms and Compensations are the tallies of ConfirmWindow and RecentWindow. They are nil if nothing happened.
	Confirms, Compensations *ledger.Tally
	// Grade is empty if the check-up has none, and CaptureState if there is no capture.
	Grade        checkup.Grade
	CaptureState capture.State
}

// Verdict is well only if everything is.
func (r *Report) Verdict() verdict.Verdict {
	v := verdict.Worst(r.System.Verdict(), r.stored(), r.Coverage)
	var worst *Record
	for record := range r.Records {
		if record.State.Rank() > v.State.Rank() && (worst == nil || record.Compare(worst) < 0) {
			worst = record
		}
	}
	if worst != nil {
		v = worst.Verdict
		v.Why = worst.Name + ": " + v.Why
	}
	return v
}

func (r *Report) stored() verdict.Verdict {
	switch s := &r.Storage; {
	case s.Damage.Places > 0:
		return verdict.Bad("%s", s.Damage.String())
	case s.Overrun != nil:
		return verdict.Bad("the ledger is over its size limit")
	case s.Removal != nil:
		return verdict.Bad("the size limit is removing failures")
	}
	return verdict.Good()
}

// SeesDeaths is unknown if messages may be dying where Tracker would see them, were something not wrong.
func (r *Report) SeesDeaths() verdict.Verdict {
	if r.Reachable.State == verdict.Unwell || !r.Writing.IsWell() {
		return r.Evidence
	}
	for _, q := range r.Queues {
		if q.Capture.State == verdict.Unwell {
			return verdict.Doubt("the capture of "+q.Name+" is "+string(q.CaptureState)+", so its dead letters stay in the queue", "mend the capture")
		}
	}
	if r.sharedCapture.Why != "" {
		return r.sharedCapture
	}
	return verdict.Good()
}

// Listed reports whether the management API has listed the queues.
func (r *Report) Listed() bool { return r.Stuck != nil && r.Stuck.Listed() }

// Limits says what the records cannot show without the management API. It is empty if that was given.
func (r *Report) Limits() string {
	if r.Stuck == nil || !errors.Is(r.Stuck.Unlisted, counts.ErrNoManagement) {
		return ""
	}
	return "without --management, Tracker knows only the queues that clients have named to it, and cannot see the rate in, or what a consumer that goes round the tap holds"
}

// Queue is a queue's record. For one that has none it is unknown.
func (r *Report) Queue(place topology.Place) *Record {
	if i := slices.IndexFunc(r.Queues, func(q *Record) bool { return q.Place == place }); i >= 0 {
		return r.Queues[i]
	}
	unknown := verdict.Worst(r.Evidence, verdict.Doubt("no client has named it to Tracker", counts.UseManagement))
	if r.Current && r.Listed() {
		unknown = verdict.Doubt("the broker does not list it, and nothing is dead in it", "check its name and vhost")
	}
	return &Record{Destination: topology.Destination{Place: place}, Verdict: unknown, Flow: unknown, Unlisted: true}
}

// Records yields the queues, and then the exchanges.
func (r *Report) Records(yield func(*Record) bool) {
	for _, records := range [][]*Record{r.Queues, r.Exchanges} {
		for _, record := range records {
			if !yield(record) {
				return
			}
		}
	}
}

// Compare puts the worse record first.
func (r *Record) Compare(other *Record) int {
	return cmp.Or(other.State.Rank()-r.State.Rank(), other.harm()-r.harm(), other.waiting()-r.waiting(), r.Place.Compare(other.Place))
}

// harm counts the messages that need a person.
func (r *Record) harm() int {
	if r.Capture.State == verdict.Unwell {
		return r.Dead + r.waiting()
	}
	return r.Dead + r.Stuck
}

func (r *Record) waiting() int {
	if r.Ready == nil {
		return 0
	}
	return *r.Ready
}

// built is a report that may serve again until a time, if there has been no check since.
type built struct {
	report *Report
	of     *checked
	until  time.Time
}

// Read joins the latest check with what is cheap to know now: dead messages, captures and connections. The result must not be changed.
func (s *Service) Read(ctx context.Context) *Report {
	c, began := s.lastCheck(ctx), time.Now()
	if last := s.built.Load(); last != nil && last.of == c && began.Before(last.until) {
		return last.report
	}
	r := s.build(ctx, c)
	if ctx.Err() == nil {
		// Live pages read it many times a second, which thousands of queues make costly.
		s.built.Store(&built{r, c, began.Add(time.Duration(len(r.Queues)/100) * 10 * time.Millisecond)})
	}
	return r
}

func (s *Service) build(ctx context.Context, c *checked) *Report {
	r := &Report{At: s.Ledger.Now(), System: s.System(), Stuck: c.stuck}
	facets, err := s.Ledger.Facets(ctx, message.StateDead, message.StateLost, message.StateRejected, message.StateRetrying)
	var unread error
	if r.Storage, unread = s.Ledger.Health(ctx); err != nil || unread != nil {
		r.Reading.Verdict = verdict.Bad("%v", cmp.Or(err, unread))
	}
	evidence := s.evidence(r, c)
	if r.Evidence, r.Coverage = evidence, evidence; c.stuck != nil {
		r.Coverage = verdict.Worst(evidence, c.stuck.Coverage)
		r.Current = evidence.IsWell() && (c.stuck.Listed() || errors.Is(c.stuck.Unlisted, counts.ErrNoManagement))
	}

	var counted []stuck.Queue
	if c.stuck != nil {
		counted = c.stuck.Queues
	}
	records := make(map[topology.Destination]*Record, len(counted))
	get := func(place topology.Destination) *Record {
		record := records[place]
		if record == nil {
			record = &Record{
				Destination: place, Flow: verdict.Good(), Capture: verdict.Good(), Unlisted: !place.IsExchange,
				Confirms: c.confirms[place], Compensations: c.compensations[place], Grade: c.grades[place], Tracking: c.tracking[place],
			}
			if records[place] = record; place.IsExchange {
				r.Exchanges = append(r.Exchanges, record)
			} else {
				r.Queues = append(r.Queues, record)
			}
		}
		return record
	}
	for i := range counted {
		get(topology.Destination{Place: counted[i].Place}).count(&counted[i], evidence)
	}
	for place := range c.compensations {
		if tally := c.compensations[place]; place.IsExchange || tally.Compensations > 0 {
			get(place)
		}
	}
	for place, t := range c.tracking {
		if t.Lost {
			get(place)
		}
	}
	teams := s.Teams()
	countFailures(facets, teams, r.At, get)
	for _, status := range s.Captures() {
		if !status.Pattern {
			get(topology.Destination{Place: topology.Place{VHost: status.VHost, Name: status.Queue}}).capture(&status, &r.System)
		}
	}
	for record := range r.Records {
		if record.Unlisted && !r.Current {
			record.Flow = verdict.Worst(evidence, r.Coverage)
		}
		record.sumUp()
		if record.Capture.State == verdict.Unwell && len(teams.OfQueue(record.VHost, record.Name)) == 0 && !slices.Contains(r.Uncaptured, record.VHost) {
			r.Uncaptured = append(r.Uncaptured, record.VHost)
		}
	}
	return r
}

// evidence is unknown if the latest check cannot vouch for the present.
func (s *Service) evidence(r *Report, c *checked) verdict.Verdict {
	switch {
	case r.Reachable.State == verdict.Unwell:
		return brokerDown()
	case !r.Writing.IsWell() || !r.Reading.IsWell():
		return verdict.Doubt("the ledger is failing, so it may lack the latest traffic", "mend the ledger")
	case s.unheard():
		return stuck.NoLeader()
	case c.failure != nil:
		return verdict.Doubt(fmt.Sprint("the last check of the queues failed: ", c.failure), "a check must succeed")
	case c.stuck == nil:
		return starting()
	case r.At.Sub(c.stuck.At) > staleAfter+s.Every:
		return verdict.Doubt("the queues have not been checked lately", "a check must finish")
	}
	return verdict.Good()
}

func (r *Record) count(q *stuck.Queue, evidence verdict.Verdict) {
	r.Unlisted, r.Flow, r.Stuck, r.Down, r.Unobserved = false, verdict.Worst(evidence, q.Verdict), q.Stuck, q.Broker.Down, q.Unobserved
	if r.RateOut = r.Tracking.rate; q.Broker.At == 0 {
		return
	}
	r.CountedAt, r.Ready, r.Unacked, r.Consumers = q.Broker.At, &q.Broker.Ready, q.Broker.Unacked, q.Broker.Consumers
	if r.Unacked == nil && q.Unobserved == 0 && q.Purpose != stuck.Captured {
		r.Unacked = &q.Holding
	}
	if totals := q.Broker.Totals; totals != nil {
		r.RateIn, r.RateOut = &totals.In.Rate, &totals.Out.Rate
	}
}

func countFailures(facets []ledger.Facet, teams team.Teams, now message.Instant, get func(topology.Destination) *Record) {
	type group struct {
		*Record
		cause string
	}
	firsts := map[group]message.Instant{}
	for i := range facets {
		f := &facets[i]
		record := get(placeOf(teams, f.VHost, f.Exchange, f.Addressed, f.Queue))
		if f.State != message.StateDead {
			record.Failing += f.Count
			continue
		}
		record.Dead, record.OldestDead = record.Dead+f.Count, min(cmp.Or(record.OldestDead, f.First), f.First)
		g := group{record, f.Cause}
		firsts[g] = min(cmp.Or(firsts[g], f.First), f.First)
	}
	for g, first := range firsts {
		if now.Sub(first) < RecentWindow {
			g.NewGroups++
		}
	}
}

func (r *Record) capture(status *capture.Status, system *System) {
	switch r.CaptureState = status.State; {
	case status.Starting():
		r.Capture = verdict.Doubt("its capture is starting", "wait a few seconds")
	case status.State == capture.Waiting && (!system.Reachable.IsWell() || !system.Writing.IsWell()):
		r.Capture = verdict.Doubt("its capture waits for the broker or the ledger", "mend that first")
	case status.State.Troubled():
		r.Capture = verdict.Bad("its capture is %s", status.State)
	}
}

func (r *Record) sumUp() {
	var faults []string
	if r.Down != "" {
		faults = append(faults, "the broker reports it as "+r.Down)
	}
	if r.Dead > 0 {
		faults = append(faults, humanize.Comma(int64(r.Dead))+" dead "+english.PluralWord(r.Dead, "message", ""))
	}
	for _, v := range []verdict.Verdict{r.Flow, r.Capture, r.Tracking.Verdict()} {
		if v.State == verdict.Unwell {
			faults = append(faults, v.Why)
		}
	}
	if r.Verdict = verdict.Worst(r.Flow, r.Capture); len(faults) > 0 {
		r.Verdict = verdict.Bad("%s", strings.Join(faults, "; "))
	}
}
