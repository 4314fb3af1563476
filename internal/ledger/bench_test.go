package ledger

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/mask"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

// BenchmarkRecord records 1 KB JSON messages with four events each, until all are durable and folded.
// Answers trail their publishes by a thousand messages, as they do under load.
func BenchmarkRecord(b *testing.B) {
	f := newFixture(b)
	fill(b, f)
	b.StopTimer()
	f.ok(f.Close())
	info, err := os.Stat(filepath.Join(f.dir, FileName))
	f.ok(err)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "messages/s")
	b.ReportMetric(float64(info.Size())/float64(b.N), "disk-B/message")
}

// BenchmarkSearch looks through them for a text that none has.
func BenchmarkSearch(b *testing.B) {
	f := newFixture(b)
	fill(b, f)
	b.ResetTimer()
	if found := f.scan(Filter{Hints: []string{"Warehouse South"}}, NewestFirst); len(found) > 0 {
		b.Fatal("found what is not there")
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "messages/s")
}

// BenchmarkScan reads them all, as an export does.
func BenchmarkScan(b *testing.B) {
	f := newFixture(b)
	fill(b, f)
	b.ResetTimer()
	for _, err := range f.Scan(b.Context(), Filter{}, OldestFirst) {
		f.ok(err)
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "messages/s")
}

// BenchmarkCopy moves them to PostgreSQL and back, with the comparison and the check.
func BenchmarkCopy(b *testing.B) {
	f, database := openFixture(b, b.TempDir()), testkit.NewDatabase(b)
	fill(b, f)
	f.ok(f.Close())
	for _, leg := range [][3]string{{f.dir, database, "there"}, {database, b.TempDir(), "back"}} {
		began := time.Now()
		testkit.Must(Copy(b.Context(), leg[0], leg[1], mask.Rules{}, Action{}))
		b.ReportMetric(float64(b.N)/time.Since(began).Seconds(), leg[2]+"-messages/s")
	}
}

func fill(b *testing.B, f *fixture) {
	const lag = 1000
	random := rand.New(rand.NewPCG(1, 2))
	bodies := make([][]byte, 4096)
	for i := range bodies {
		for len(bodies[i]) < 960 {
			bodies[i] = fmt.Appendf(bodies[i], `{"sku":"SKU-%06d","quantity":%d,"price":%d.%02d,"warehouse":"north"},`,
				random.IntN(1e6), random.IntN(9), random.IntN(500), random.IntN(100))
		}
	}
	var recent [lag]message.ID
	b.ResetTimer()
	for i := range b.N + lag {
		if id := recent[i%lag]; !id.IsZero() {
			f.Record(f.event(id, message.Event{Kind: message.Acked, Attempt: 1}))
			f.Record(f.event(id, message.Event{Kind: message.Delivered, Queue: "billing", Actor: "billing-worker"}))
			f.Record(f.event(id, message.Event{Kind: message.Consumed, Queue: "billing", Actor: "billing-worker"}))
		}
		if i >= b.N {
			continue
		}
		at := f.Now()
		recent[i%lag] = f.NewID(at)
		receipt := f.Record(Entry{
			ID:       recent[i%lag],
			Envelope: &message.Envelope{At: at, VHost: "/", Copy: message.Copy{Exchange: "orders", RoutingKey: "order.created"}, MessageID: fmt.Sprint("order-", i)},
			Content:  &message.Content{Properties: []byte{0, 0}, Body: bodies[i%len(bodies)]},
			Event:    message.Event{Kind: message.Sent, At: at, Attempt: 1, Actor: "shop"},
		})
		if i%8192 == 0 {
			f.ok(receipt.Wait(b.Context()))
		}
	}
	if consumed := f.states()[message.StateConsumed]; consumed != b.N {
		b.Fatalf("%d of %d messages are recorded as consumed", consumed, b.N)
	}
}

// BenchmarkFailures reads failures that lie two to a page, as a preview does in a large ledger.
func BenchmarkFailures(b *testing.B) {
	f := newFixture(b)
	for i := range b.N {
		f.nextSeq.Add(pageSize/2 - 1)
		if f.dead(fmt.Sprint("order-", i), "card declined"); i%1000 == 0 || i == b.N-1 {
			f.ok(f.Sync(b.Context()))
		}
	}
	b.ResetTimer()
	for _, err := range f.Scan(b.Context(), Filter{State: message.StateDead, Queue: "billing", Transient: true}, OldestFirst) {
		f.ok(err)
	}
}
