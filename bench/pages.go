package main

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tracker/tracker/web/api"
)

// steadyRate is the messages a second that are recorded while pages are timed.
const steadyRate = 2000

// calls lists what is timed. {id}, {message_id} and {cursor} are those of a message nine tenths of the way back.
func calls() []string {
	const deadInBilling = ` {"filter":{"state":"dead","queue":"billing"},"dry_run":true}`
	return []string{
		"GET /", "GET /?range=30d", "GET /dead", "GET /dead?by=routing_key", "GET /messages", "GET /messages?state=dead",
		"GET /messages?state=dead&queue=billing", "GET /messages?cursor={cursor}", "GET /messages?queue=absent",
		"GET /messages/{id}", "GET /messages/{id}/edit", "GET /search?q={message_id}", "GET /replay?state=dead&queue=billing",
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
	w, full, small := typical().workload(), map[string]samples{}, map[string]samples{}
	r.interleave(r.browse(w, large, full), r.browse(w, tenth, small))
	for _, call := range calls() {
		ours, peer := full[call], small[call]
		ratio := ours.median() / peer.median()
		name, _, dryRun := strings.Cut(call, " {")
		if name = "`" + name + "`"; dryRun {
			name += ", dry run"
		}
		printRow(name+" at "+r.sized(large), fmt.Sprintf("%s; p95 %s of %d", millis(ours.median()), millis(ours.p95()), len(ours)),
			"a tenth: "+millis(peer.median()), times(ratio), "≤ 2 ×; p95 ≤ 50 ms", verdict(ratio <= 2)+"; "+verdict(ours.p95() <= 0.05))
	}
}

// browse times each call up to ten times, or for a fifth of a second, while the server records.
func (r *run) browse(w *workload, size int, seconds map[string]samples) func() float64 {
	data := r.stored(size)
	return func() float64 {
		before := r.readRecord(data)
		s := r.serve(data, launch{}).signIn()
		defer s.kill()
		var old api.Messages
		cursor := fmt.Sprint(r.count(size) / 10)
		decode(s.get("/api/v1/messages?state=dead&limit=1&cursor="+cursor), &old)
		insist(len(old.Messages) == 1, "no dead message is before the cursor %s", cursor)
		fillIn := strings.NewReplacer("{id}", old.Messages[0].ID.String(), "{message_id}", old.Messages[0].MessageID, "{cursor}", cursor)

		to := r.route(w, nil)
		defer to.Close()
		var stopped atomic.Bool
		var sent int
		var rate float64
		wait := r.spawn(func() {
			sent, rate = r.flow(to, paced(steadyRate, &stopped), r.confirming(s.tap, window), r.acking(s.tap))
		})
		for _, call := range calls() {
			words := strings.Fields(fillIn.Replace(call))
			for i, start := 0, time.Now(); i < 10 && time.Since(start) < r.duration(200*time.Millisecond); i++ {
				seconds[call] = append(seconds[call], secondsFor(func() { s.call(words) }))
			}
		}
		stopped.Store(true)
		wait()
		s.stop()
		r.verify(data, before, consumed(sent, 1))
		return rate
	}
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
