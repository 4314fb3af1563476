package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/web/api"
)

const (
	// steadyRate is the messages a second that are recorded while pages are timed.
	steadyRate = 2000
	// slowest is when a call is abandoned, so that one that reads the whole ledger does not hold up the run.
	slowest = time.Minute
)

// calls lists what is timed. {id}, {message_id}, {queue} and {cursor} are those of a message nine tenths of the way back.
// {300_ids} are those of that one and its neighbours, and as many that are missing.
func calls() []string {
	const deadInBilling = ` {"filter":{"state":"dead","queue":"billing"},"dry_run":true}`
	return []string{
		"GET /", "GET /?range=30d", "GET /dead", "GET /dead?by=routing_key", "GET /dead?by=routing_key&queue=billing",
		"GET /dead?by=body.currency&queue=billing", "GET /replay?queue=billing",
		"GET /messages", "GET /messages?state=dead",
		"GET /messages?state=dead&queue=billing", "GET /messages?cursor={cursor}", "GET /messages?queue=absent",
		"GET /messages/{id}", "GET /messages/{id}/edit?queue={queue}", "GET /search?q={message_id}", "GET /replay?state=dead&queue=billing",
		"GET /dead?queue=billing", "GET /search?q={300_ids}", "GET /messages?state=dead&q=absent", "GET /stuck", "GET /check-up", "GET /alerts",
		"GET /jobs", "GET /audit", "GET /capture", "GET /metrics",
		"GET /api/v1/stats", "GET /api/v1/stats?since=24h&series=true", "GET /api/v1/groups", "GET /api/v1/jobs", "GET /api/v1/captures",
		"GET /api/v1/messages", "GET /api/v1/messages?state=dead&queue=billing", "GET /api/v1/messages?cursor={cursor}",
		"GET /api/v1/messages?message_id={message_id}", "GET /api/v1/messages?message_id=absent", "GET /api/v1/messages?state=lost",
		"GET /api/v1/messages?q=absent", "GET /api/v1/messages/{id}", "GET /api/v1/messages/{id}/body", "GET /api/v1/audit.csv?id={id}",
		"POST /api/v1/replays" + deadInBilling, "POST /api/v1/kills" + deadInBilling,
		"tracker messages --state dead", "tracker groups",
	}
}

func pageRows(r *run) {
	w, full, small := r.workload(typical()), map[string]samples{}, map[string]samples{}
	r.interleave(r.browse(w, r.stored(large), large, full), r.browse(w, r.stored(tenth), tenth, small))
	for _, call := range calls() {
		ours, peer := full[call], small[call]
		shown, beside, ratio, flat := "over "+slowest.String(), "over "+slowest.String(), "", false
		if !abandoned(ours) {
			shown = fmt.Sprintf("%s; p95 %s of %d", millis(ours.median()), millis(ours.p95()), len(ours))
			flat = ours.median() <= 2*peer.median()
		}
		if !abandoned(peer) {
			beside = millis(peer.median())
		}
		if !abandoned(ours) && !abandoned(peer) {
			ratio = times(ours.median() / peer.median())
		}
		target, met := "≤ 2 ×; p95 ≤ 50 ms", verdict(flat)+"; "+verdict(ours.p95() <= 0.05)
		if strings.Contains(call, "q=absent") {
			target, met = "", "one step of a search" // It stops by the clock, whatever the size.
		} else if regexp.MustCompile(`by=.*billing|/replay|/kills`).MatchString(call) {
			target, met = "≤ 200 ms", verdict(ours.median() <= 0.2) // These read all that they select.
		}
		printRow(callName(call)+" at "+r.sized(large), shown, "a tenth: "+beside, ratio, target, met)
	}
}

func callName(call string) string {
	name, _, dryRun := strings.Cut(call, " {")
	if name = "`" + name + "`"; dryRun {
		name += ", dry run"
	}
	return name
}

func abandoned(seconds samples) bool { return slices.Contains(seconds, math.Inf(1)) }

// browse times each call up to twenty times, or for a second, while the server records.
func (r *run) browse(w *workload, data string, size int, seconds map[string]samples) func() pace {
	return func() pace {
		before := r.readRecord(data)
		s := r.serve(data, launch{}).signIn()
		defer s.kill()
		var old api.Messages
		cursor := fmt.Sprint(r.count(size) / 10)
		decode(s.get("/api/v1/messages?state=dead&limit=150&cursor="+cursor), &old)
		insist(len(old.Messages) > 0, "no dead message is before the cursor %s", cursor)
		var pasted []string
		for i, m := range old.Messages {
			pasted = append(pasted, m.MessageID, uuid(uint64(i), uint64(size)))
		}
		fillIn := strings.NewReplacer("{300_ids}", strings.Join(pasted, ","),
			"{id}", old.Messages[0].ID.String(), "{message_id}", old.Messages[0].MessageID, "{queue}", old.Messages[0].Queue, "{cursor}", cursor)

		to := r.route(w, nil)
		defer to.Close()
		var stopped atomic.Bool
		var sent int
		var rate pace
		wait := r.spawn(func() {
			sent, rate = r.flow(to, paced(steadyRate, &stopped), r.confirming(s.tap, window), r.acking(s.tap))
		})
		for _, call := range calls() {
			words := strings.Fields(fillIn.Replace(call))
			for i, start := 0, time.Now(); i < 20 && !abandoned(seconds[call]) && time.Since(start) < r.duration(time.Second); i++ {
				seconds[call] = append(seconds[call], s.timeCall(words))
			}
		}
		stopped.Store(true)
		wait()
		s.stop()
		r.verify(data, before, consumed(sent, 1))
		return rate
	}
}

// timeCall returns the seconds that a call took, or infinity if it was abandoned.
func (s *server) timeCall(words []string) (seconds float64) {
	ctx, cancel := context.WithTimeout(s.ctx, slowest)
	defer cancel()
	hurried := *s
	hurried.run = &run{suite: s.suite, ctx: ctx}
	err := attempt(func() { seconds = secondsFor(func() { hurried.call(words) }) })
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return math.Inf(1)
	}
	check(err)
	return seconds
}

func (s *server) call(words []string) {
	switch words[0] {
	case "GET":
		s.get(words[1])
	case "POST":
		s.post(words[1], []byte(words[2]))
	default:
		s.cli(words[1:]...)
	}
}
