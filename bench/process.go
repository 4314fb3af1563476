package main

import (
	"iter"
	"math"
	"os"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/message"
)

// memoryRow runs once, because publishing its backlog takes minutes.
func memoryRow(r *run) {
	w, data := r.workload(typical()), r.folder()
	defer os.RemoveAll(data)
	s := r.serve(data, launch{})
	defer s.kill()
	to := r.route(w, nil)
	defer to.Close()
	clients := make([]channel, 1000)
	for i := range clients {
		clients[i] = dial(s.tap)
		defer clients[i].Close()
		check(clients[i].Confirm(false))
	}
	// Each connection in turn publishes its share, so that every one has run at full rate.
	unconsumed := r.count(5_000_000)
	r.flow(to, exactly(unconsumed), func(messages iter.Seq[tracker.Message]) {
		turn := -1
		pipeline(messages, window, func(m tracker.Message) *amqp.DeferredConfirmation {
			turn++
			return clients[turn*len(clients)/unconsumed].send(m)
		}, r.awaitConfirm)
	}, nil)
	r.awaitDepth(to, to.bound[0], unconsumed)
	sent, _ := r.flowAt(s.tap, w, r.lasting(trial), r.outstanding(window))
	peak := s.peakMemory()
	s.stop()
	want := consumed(sent, 1)
	want.events[message.Sent], want.events[message.Acked] = sent+unconsumed, sent+unconsumed
	r.verify(data, record{}, want)
	printRow("Peak memory at full rate, with "+whole(float64(unconsumed))+" unconsumed and 1,000 connections",
		megabytes(peak), "", "", "≤ 256 MB", verdict(peak <= 256e6))
}

// restartRow kills the server under a publisher at full rate. That leaves a recorded gap,
// so what is verified is that the ledger has every message that was confirmed.
func restartRow(r *run) {
	w, data := r.workload(typical()), r.stored(large)
	var startups samples
	restart := func() {
		before := r.readRecord(data).messages()
		s := r.serve(data, launch{})
		defer s.kill()
		to, c := r.route(w, nil), dial(s.tap)
		defer to.Close()
		defer c.Close()
		check(c.Confirm(false))
		var confirmed atomic.Int64
		wait := r.spawn(func() {
			_ = attempt(func() { // Only the kill ends it, with an error.
				r.flow(to, exactly(math.MaxInt), func(messages iter.Seq[tracker.Message]) {
					pipeline(messages, window, c.send, func(confirm *amqp.DeferredConfirmation) {
						r.awaitConfirm(confirm)
						confirmed.Add(1)
					})
				}, nil)
			})
		})
		r.await("traffic", time.Millisecond, func() bool { return int(confirmed.Load()) >= r.count(30_000) })
		s.kill()
		wait()

		again := r.serve(data, launch{})
		defer again.kill()
		again.stop()
		gained := r.readRecord(data).messages() - before
		insist(gained >= int(confirmed.Load()), "%d messages were confirmed, and the ledger has %d of them", confirmed.Load(), gained)
		startups = append(startups, again.startup.Seconds())
	}
	for range r.rounds {
		restart()
	}
	seconds := startups.median()
	printRow("Restart after `kill -9` at "+r.sized(large)+", until a client is in through the tap", millis(seconds), "", "", "≤ 1 s", verdict(seconds <= 1))
}
