package main

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// shape describes a workload's messages and topology.
type shape struct {
	name                        string
	size, headers, queues, keys int
	incompressible, quorum      bool
}

func typical() shape { return shape{size: 1024, queues: 1, keys: 1} }

// most bounds a number of messages by the bytes that they may take together.
func (s shape) most(messages, bytes int) int { return max(min(messages, bytes/s.size), 1) }

// workload is a shape's contents, made beforehand so that making them is not measured.
type workload struct {
	shape
	bodies [][]byte
	tables []amqp.Table
}

// workload makes 8 MB of different bodies, which is far more than the ledger compresses at once.
func (r *run) workload(s shape) *workload {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	w := &workload{shape: s, bodies: make([][]byte, s.most(20_000, 8<<20)), tables: make([]amqp.Table, 1024)}
	for i := range w.bodies {
		if s.incompressible {
			w.bodies[i] = make([]byte, s.size)
			must(source.Read(w.bodies[i]))
		} else {
			w.bodies[i] = order(random, s.size)
		}
		r.made[sha256.Sum256(w.bodies[i])] = true
	}
	for i := range w.tables {
		for header := range s.headers {
			if header == 0 {
				w.tables[i] = amqp.Table{}
			}
			w.tables[i][fmt.Sprint("x-shop-field-", header)] = fmt.Sprintf("%012x", random.Uint64()>>16)
		}
	}
	return w
}

func uuid(high, low uint64) string {
	return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", high>>32, uint16(high>>16), uint16(high), low>>48, low<<16>>16)
}

// order is a made-up order of about size bytes, in JSON, with fresh ids, names, times and amounts.
func order(random *rand.Rand, size int) []byte {
	id := func() string { return uuid(random.Uint64(), random.Uint64()) }
	word := func() string {
		var letters strings.Builder
		for range 2 + random.IntN(3) {
			letters.WriteByte("bcdfghjklmnprstvwz"[random.IntN(18)])
			letters.WriteByte("aeiou"[random.IntN(5)])
		}
		return letters.String()
	}
	body := fmt.Appendf(nil, `{"orderId":%q`, id())
	if size < 512 {
		return append(body, '}')
	}
	placed := time.Unix(1_780_000_000+random.Int64N(1e7), random.Int64N(1e9)).UTC().Format(time.RFC3339Nano)
	first, last := word(), word()
	body = fmt.Appendf(body, `,"placedAt":%q,"status":"placed","currency":"EUR","customer":{"id":%q,"name":"%s %s","email":"%s.%s@example.com","phone":"+49%010d"},`,
		placed, id(), first, last, first, last, random.Int64N(1e10))
	body = fmt.Appendf(body, `"shipTo":{"street":"%d %s Road","city":%q,"postcode":"%05d","country":"DE"},"items":[`,
		1+random.IntN(300), word(), word(), random.IntN(1e5))
	for len(body) < size-50 {
		body = fmt.Appendf(body, `{"sku":"SKU-%07d","title":"%s %s","quantity":%d,"unitPrice":%d.%02d,"warehouse":"north-%d"},`,
			random.IntN(1e7), word(), word(), 1+random.IntN(9), random.IntN(500), random.IntN(100), random.IntN(12))
	}
	return append(body[:len(body)-1], "]}"...)
}
