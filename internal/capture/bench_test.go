package capture_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/tap/link"
	"github.com/tracker/tracker/internal/testkit"
)

// BenchmarkCapture compares capture with a consumer that acks the same dead letters and keeps nothing.
// Run it with -benchtime 50000x.
func BenchmarkCapture(b *testing.B) {
	v := testkit.NewVHost(b)
	v.DeclareQueue("dlq", nil)
	headers := amqp.Table{"x-first-death-queue": "work", "x-first-death-reason": "rejected", "x-first-death-exchange": "orders",
		"x-death": []any{amqp.Table{"queue": "work", "reason": "rejected", "count": int64(1), "time": time.Now(),
			"exchange": "orders", "routing-keys": []any{"order.created"}}}}
	messages := make([]amqp.Publishing, b.N)
	for i := range messages {
		body := fmt.Appendf(nil, `{"order":%d,"note":"%0990d"}`, i, i*7919)
		messages[i] = amqp.Publishing{MessageId: strconv.Itoa(i), DeliveryMode: amqp.Persistent, Headers: headers, Body: body}
	}
	rate := func(drain func()) float64 {
		v.Publish("", "dlq", messages...)
		testkit.Eventually(b, "the dead letters", func() bool { return v.Depth("dlq") == b.N })
		start := time.Now()
		drain()
		return float64(b.N) / time.Since(start).Seconds()
	}
	bare := rate(func() {
		channel := v.Channel()
		defer channel.Close()
		must(b, channel.Qos(4096, 0, false))
		deliveries, err := channel.Consume("dlq", "", false, false, false, false, nil)
		must(b, err)
		for i := 1; i <= b.N; i++ {
			if delivery := <-deliveries; i%512 == 0 || i == b.N {
				must(b, delivery.Ack(true))
			}
		}
	})

	l, err := ledger.Open(b.Context(), b.TempDir(), ledger.Options{})
	must(b, err)
	defer l.Close()
	dialer, err := link.NewDialer([]string{v.URL}, link.Options{})
	must(b, err)
	service, err := capture.New(l, dialer, capture.Options{Queues: []string{"dlq"}})
	must(b, err)
	captured := rate(func() {
		ctx, cancel := context.WithCancel(b.Context())
		ended := make(chan error)
		go func() { ended <- service.Run(ctx) }()
		testkit.Eventually(b, "the capture", func() bool { all := service.Status(); return len(all) == 1 && all[0].Taken == b.N })
		cancel()
		must(b, <-ended)
	})
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(captured, "captured/s")
	b.ReportMetric(captured/bare, "of-bare-consumer")
}
