package main

import (
	"crypto/sha256"
	"log/slog"
	"os"
	"slices"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
)

// sampled is how many bodies are read back after a trial.
const sampled = 500

// record is what a ledger has counted.
type record struct {
	events [message.KindLimit]int64
	states map[message.State]int
	gaps   []ledger.Gap
}

func (c record) messages() (total int) {
	for _, count := range c.states {
		total += count
	}
	return total
}

func warnings() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// readRecord opens a ledger that nothing else has open, so it sees only what reached the disk. It checks the newest bodies.
func (r *run) readRecord(data string) record {
	l := must(ledger.Open(r.ctx, data, ledger.Options{Logger: warnings()}))
	defer func() { check(l.Close()) }()
	check(l.Sync(r.ctx))
	contents := l.ContentReader()
	for _, item := range must(l.List(r.ctx, ledger.Filter{}, 0, sampled)).Items {
		if item.Exchange != orderExchange {
			r.verifyBody(must(contents.Read(r.ctx, item.Content)).Body)
		}
	}
	return record{must(l.Total(r.ctx)).Events, must(l.States(r.ctx)), must(l.Gaps(r.ctx, 0))}
}

func (r *run) verifyBody(body []byte) {
	insist(r.made[sha256.Sum256(body)], "this body was never sent: %.80q", body)
}

// expected is what a trial should have added to a ledger.
type expected struct {
	events   map[message.Kind]int
	state    message.State
	messages int
}

func published(messages int) expected {
	return expected{map[message.Kind]int{message.Sent: messages, message.Acked: messages}, message.StateConfirmed, messages}
}

func consumed(messages, queues int) expected {
	want := published(messages)
	want.state, want.events[message.Delivered], want.events[message.Consumed] = message.StateConsumed, messages*queues, messages*queues
	return want
}

// verify fails unless the ledger gained exactly what is expected, and no gap.
func (r *run) verify(data string, before record, want expected) {
	after := r.readRecord(data)
	after.verifyEvents(before, want)
	gained := after.states[want.state] - before.states[want.state]
	insist(gained == want.messages, "the ledger gained %d %s messages, not %d; it has %v", gained, want.state, want.messages, after.states)
}

func (c record) verifyEvents(before record, want expected) {
	insist(slices.Equal(c.gaps, before.gaps), "the record has a new gap: %+v", c.gaps)
	for kind, count := range want.events {
		gained := int(c.events[kind] - before.events[kind])
		insist(gained == count, "the ledger recorded %d %s events, not %d", gained, kind, count)
	}
}
