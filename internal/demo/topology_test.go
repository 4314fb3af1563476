package demo

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/testkit"
)

func TestQueuesWithoutConsumersOutliveTheirExpiry(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	shop := topology{dialer: testkit.Must(link.NewDialer([]string{v.URL}, link.Options{})), prefix: "demo.", expiry: 8 * time.Second}
	testkit.OK(t, shop.change(t.Context(), shop.declare))
	ctx, stop := context.WithCancel(t.Context())
	var keeper sync.WaitGroup
	keeper.Go(func() { shop.keep(ctx, slog.New(slog.DiscardHandler)) })
	defer keeper.Wait()
	defer stop()

	// The broker's own clock says when the expiry has passed.
	v.DeclareQueue("later", nil)
	v.DeclareQueue("clock", amqp.Table{
		"x-message-ttl": (shop.expiry + time.Second).Milliseconds(), "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "later",
	})
	v.Publish("", "clock", amqp.Publishing{})
	testkit.Eventually(t, "the expiry to pass", func() bool { return v.Depth("later") == 1 })
	testkit.OK(t, shop.change(t.Context(), shop.renew))
}
