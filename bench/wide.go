package main

import (
	"os"
	"time"
)

const megabyte = 1 << 20

// untuned lists inputs unlike the typical one, each in a single way.
func untuned() []shape {
	vary := func(name string, change func(*shape)) shape {
		s := typical()
		s.name = name
		change(&s)
		return s
	}
	return []shape{
		vary("50-byte bodies", func(s *shape) { s.size = 50 }),
		vary("1 MB bodies", func(s *shape) { s.size = megabyte }),
		vary("incompressible bodies", func(s *shape) { s.incompressible = true }),
		vary("40 headers", func(s *shape) { s.headers = 40 }),
		vary("fan-out to 10 queues", func(s *shape) { s.queues = 10 }),
		vary("10,000 routing keys", func(s *shape) { s.keys = 10_000 }),
		vary("quorum queues", func(s *shape) { s.quorum = true }),
	}
}

// target is the least ratio to any peer.
func (s shape) target() float64 {
	if s.size == megabyte {
		return 0.7
	}
	return noTarget
}

func (s shape) shovelTarget() float64 {
	if s.quorum {
		return 1
	}
	return s.target()
}

func wideRows(r *run) {
	for _, s := range untuned() {
		w, more, publish := r.workload(s), r.lasting(1500*time.Millisecond), r.outstanding(window)
		if s.keys > 1 {
			more = exactly(r.count(2 * s.keys))
		}
		rates := r.interleave(r.direct(w, more, publish), r.tapped(w, more, publish, launch{}), r.embedded(w, more, r.publishAsync, true), r.posted(w, more))
		for i, path := range []string{"Wire tap, ", "Go package, ", "Publish API, "} {
			printRates(path+s.name, rates[i+1], "direct", rates[0], s.target())
		}
	}
}

func wideDeadLetterRows(r *run) {
	for _, s := range untuned() {
		if s.queues > 1 { // A dead letter failed in one queue, however many had it.
			continue
		}
		rates := r.deadLetters(r.workload(s), r.count(s.most(50_000, 256<<20)))
		printRates("Capture, "+s.name, rates.capture, "shovel", rates.shovel, s.shovelTarget())
		printRates("Replay, "+s.name, rates.replay, "shovel", rates.shovel, s.shovelTarget())
	}
}

// retentionRow is never scaled, because it must fill the smallest ledger allowed, and outlast a check of its size.
func retentionRow(r *run) {
	w, publish := r.workload(typical()), r.outstanding(window)
	more := func(sent int, elapsed time.Duration) bool { return sent < 50_000 || elapsed < 3*time.Second }
	rates := r.interleave(func() pace {
		data := r.folder()
		defer os.RemoveAll(data)
		sent, rate := r.tapInto(data, w, more, publish, launch{flags: []string{"--max-size", "8MiB"}})
		after := r.readRecord(data)
		after.verifyEvents(record{}, consumed(sent, 1))
		insist(after.messages() < sent, "retention removed nothing")
		return rate
	}, r.tapped(w, more, publish, launch{}))
	printRates("Wire tap, with retention removing messages", rates[0], "with nothing to remove", rates[1], noTarget)
}
