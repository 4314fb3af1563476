package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/tracker/tracker/web/api"
)

// orderExchange carries the one order that is looked up, whose bodies are not the workload's.
const orderExchange = "amq.fanout"

// keyRows measures what a key costs the wire tap, how long it takes to index the large ledger, and looking it up there.
func keyRows(r *run) {
	file := filepath.Join(r.work, "keys.yaml")
	check(os.WriteFile(file, []byte("keys:\n  order: [body.orderId]\n"), 0o600))
	w, more, publish, keyed := r.workload(typical()), r.lasting(trial), r.outstanding(window), launch{flags: []string{"--config", file}}
	rates := r.interleave(r.tapped(w, more, publish, keyed), r.tapped(w, more, publish, launch{}))
	printRates("Wire tap, with a key in each body", rates[0], "no key", rates[1], 0.9)

	s := r.serve(r.stored(large), keyed).signIn()
	defer s.kill()
	printRow("Indexing a new key at "+r.sized(large), fmt.Sprintf("%.0f s", secondsFor(func() { s.awaitIndex("order:0") })), "", "", "", "")

	// The stored bodies repeat, so an order of three messages is added. Its last has only the trace.
	order, trace := uuid(rand.Uint64(), rand.Uint64()), fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64())
	for _, body := range []string{`{"orderId":"` + order + `"}`, `{"orderId":"` + order + `"}`, `{}`} {
		s.post("/api/v1/publish", fmt.Appendf(nil,
			`{"messages":[{"exchange":%q,"routing_key":"","body":%q,"headers":{"traceparent":"00-%s-00f067aa0ba902b7-01"}}]}`, orderExchange, body, trace))
	}
	var flow api.Messages
	decode(s.get("/api/v1/flow?key=order:"+order), &flow)
	insist(len(flow.Messages) == 3, "the flow has %d messages", len(flow.Messages))
	for _, call := range [][2]string{
		{"/api/v1/messages?key=order:{order}", "/api/v1/messages?key=order:" + order},
		{"/api/v1/messages?key=order:absent", "/api/v1/messages?key=order:absent"},
		{"/api/v1/flow?key=order:{order}", "/api/v1/flow?key=order:" + order},
		{"/search?q=order:{order}", "/search?q=order:" + order},
	} {
		var seconds samples
		for range 20 {
			seconds = append(seconds, s.timeCall([]string{"GET", call[1]}))
		}
		printRow("`GET "+call[0]+"` at "+r.sized(large), millis(seconds.median())+"; p95 "+millis(seconds.p95()), "", "", "p95 ≤ 50 ms", verdict(seconds.p95() <= 0.05))
	}
	// No queue takes them, so they would be re-sent during later rows.
	s.post("/api/v1/kills", fmt.Appendf(nil, `{"filter":{"exchange":%q},"reason":"bench"}`, orderExchange))
	s.stop()
}

// awaitIndex returns once a key's index reaches back to the oldest message.
func (s *server) awaitIndex(key string) {
	for page := (api.Messages{IndexedFrom: time.Now()}); !page.IndexedFrom.IsZero(); time.Sleep(100 * time.Millisecond) {
		page = api.Messages{}
		// The cursor leaves nothing to read.
		decode(s.get("/api/v1/messages?cursor=1&key="+key), &page)
	}
}
