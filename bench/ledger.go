package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

// The sizes of the stored ledgers at full scale. A tenth of the messages in each are dead.
const (
	large = 10_000_000
	tenth = large / 10
)

func ledgerRows(r *run) {
	w, count, full := r.workload(typical()), r.count(250_000), r.stored(large)
	into := func(data string, queues []string) pace {
		before := r.readRecord(data)
		stop := r.profile()
		defer stop()
		rate := r.fill(data, w, queues, count, false)
		r.verify(data, before, consumed(count, 1))
		return rate
	}
	intoEmpty := func(queues []string) func() pace {
		return func() pace {
			data := r.folder()
			defer os.RemoveAll(data)
			return into(data, queues)
		}
	}
	var many []string
	for i := range 200 {
		many = append(many, fmt.Sprint("queue-", i))
	}
	rates := r.interleave(intoEmpty(fewQueues()), func() pace { return into(full, fewQueues()) },
		r.direct(w, r.lasting(2*time.Second), r.outstanding(window)), intoEmpty(many))
	printRates("Ledger alone, four events a message", rates[0], "the direct broker", rates[2], 4)
	printRates("Ledger alone, with "+r.sized(large)+" stored", rates[1], "empty", rates[0], 0.8)
	printRates("Ledger alone, 200 queues in turn", rates[3], "seven", rates[0], noTarget)
}

func fewQueues() []string {
	return []string{"billing", "shipping", "mail", "search", "audit", "fraud", "loyalty"}
}

func (r *run) sized(full int) string { return whole(float64(r.count(full))) }

// stored returns the folder of a filled ledger, which is built once. Rows add a little to it.
func (r *run) stored(full int) string {
	r.workload(typical()) // Its bodies are checked against these.
	count := r.count(full)
	data := filepath.Join(cmp.Or(r.ledgers, r.work), fmt.Sprint("ledger-", count))
	if _, err := os.Stat(data); err == nil {
		return data
	}
	partial := data + ".partial"
	check(os.RemoveAll(partial))
	r.build(partial, count)
	check(os.Rename(partial, data))
	return data
}

func (r *run) build(location string, count int) {
	// A server's first start would read every stored message for its trace ids, so that comes while there is none.
	s := r.serve(location, launch{}).signIn()
	defer s.kill()
	s.awaitIndex("trace:0000000000000001")
	s.stop()
	r.fill(location, r.workload(typical()), fewQueues(), count, true)
	want := consumed(count-count/10, 1)
	want.events[message.Sent], want.events[message.Acked], want.events[message.Delivered] = count, count, count
	want.events[message.Rejected] = count / 10
	r.verify(location, record{}, want)
}

// fill records messages as the wire tap does, and returns their rate until all are durable and can be listed.
// Their other three events trail them by a window, as under load.
func (r *run) fill(data string, w *workload, queues []string, count int, deaths bool) pace {
	l := must(ledger.Open(r.ctx, data, ledger.Options{Logger: warnings()}))
	defer func() { check(l.Close()) }()
	causes := []string{"card declined for order %d", "timeout after %d ms calling the tax service", "no such customer: %d"}
	answer := func(i int, id message.ID) {
		queue := queues[i%len(queues)]
		last := message.Event{Kind: message.Consumed, Queue: queue, Actor: "worker"}
		if deaths && i%10 == 9 {
			last.Kind, last.Flags, last.Reason = message.Rejected, message.Final|message.Custody, fmt.Sprintf(causes[i%len(causes)], i)
		}
		for _, event := range []message.Event{{Kind: message.Acked, Attempt: 1}, {Kind: message.Delivered, Queue: queue, Actor: "worker"}, last} {
			event.At = l.Now()
			l.Record(ledger.Entry{ID: id, Event: event})
		}
	}
	var recent [window]message.ID
	var properties []byte
	var receipt, earlier ledger.Receipt
	return paceOf(count, func() {
		for i := range count + window {
			if i >= window {
				answer(i-window, recent[i%window])
			}
			if i >= count {
				continue
			}
			at, messageID := l.Now(), uuid(rand.Uint64(), rand.Uint64())
			recent[i%window] = l.NewID(at)
			properties = must((&wire.Properties{ContentType: "application/json", DeliveryMode: 2, MessageID: messageID}).Append(properties[:0]))
			receipt = l.Record(ledger.Entry{
				ID:       recent[i%window],
				Envelope: &message.Envelope{At: at, VHost: "/", Copy: message.Copy{Exchange: "shop", RoutingKey: "order.placed"}, MessageID: messageID},
				Content:  &message.Content{Properties: properties, Body: w.bodies[i%len(w.bodies)]},
				Event:    message.Event{Kind: message.Sent, At: at, Attempt: 1, Actor: "shop"},
			})
			// A publisher waiting on confirms is what keeps traffic from outrunning the disk.
			if i%backlog == 0 {
				if i > 0 {
					check(earlier.Wait(r.ctx))
				}
				earlier = receipt
			}
		}
		check(l.Sync(r.ctx))
	})
}
