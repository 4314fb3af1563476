package tracker_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/testkit"
)

func TestReplicasShareKeysTokensAndADashboard(t *testing.T) {
	t.Parallel()
	const orders = 10
	v, database, backups, token := testkit.NewVHost(t), testkit.NewDatabase(t), t.TempDir(), strings.Repeat("a", 24)
	v.DeclareQueue("work", nil)
	v.DeclareQueue("out", nil)
	var runs [orders]atomic.Int32
	var apis []testkit.Caller
	proceed := make(chan struct{})
	for _, config := range []tracker.Config{
		{Node: "a", Tokens: []tracker.Token{{Name: "shop", Role: tracker.RoleAdmin, Secret: token}}},
		{Node: "b"},
	} {
		config.Ledger, config.Backups = database, tracker.Backups{Dir: backups, Every: time.Hour}
		replica := openOn(t, v.URL, config)
		consumer := testkit.Must(replica.Consumer("work", func(ctx context.Context, d tracker.Delivery) error {
			runs[d.Body[0]].Add(1)
			select {
			case <-proceed:
			case <-ctx.Done():
			}
			return nil
		}, tracker.ConsumerOptions{Concurrency: orders, Prefetch: orders, Idempotency: &tracker.Idempotency{Key: func(d tracker.Delivery) string { return d.MessageId }}}))
		ended := make(chan error, 1)
		go func() { ended <- consumer.Run(context.Background()) }()
		server := httptest.NewServer(testkit.Must(replica.Handler(tracker.HandlerOptions{})))
		t.Cleanup(func() {
			err := errors.Join(replica.Close(), <-ended)
			server.Close()
			testkit.OK(t, err)
		})
		apis = append(apis, testkit.Caller{T: t, Base: server.URL + "/api/v1", Token: token})
	}
	channel := v.Channel()
	testkit.Eventually(t, "both consumers", func() bool {
		return testkit.Must(channel.QueueDeclarePassive("work", false, false, false, false, nil)).Consumers == 2
	})
	await := func(api testkit.Caller, filter string, want int) {
		t.Helper()
		testkit.Eventually(t, fmt.Sprint(want, " messages with ", filter), func() bool {
			return len(testkit.Decode[struct{ Messages []struct{} }](api.Get("/messages?"+filter)).Messages) == want
		})
	}

	// The broker hands them out in turn, so each replica has one of every pair before any handler ends.
	for i := range orders {
		order := amqp.Publishing{MessageId: fmt.Sprint("order-", i), Body: []byte{byte(i)}}
		v.Publish("", "work", order, order)
	}
	await(apis[0], "state=delivered", 2*orders)
	close(proceed)
	for _, api := range apis {
		await(api, "state=consumed", 2*orders)
		await(api, "event=skipped", orders)
	}
	for i := range runs {
		if n := runs[i].Load(); n != 1 {
			t.Errorf("order %d was handled %d times", i, n)
		}
	}

	var answers [orders][4]testkit.Answer
	var calls sync.WaitGroup
	for i := range answers {
		for j := range answers[i] {
			calls.Go(func() {
				answers[i][j] = testkit.Must(apis[j%2].Try(http.MethodPost, "/publish", strings.NewReader(`{"messages":[{"exchange":"","routing_key":"out","body":"x"}]}`),
					"Content-Type", "application/json", "Idempotency-Key", fmt.Sprint(i)))
			})
		}
	}
	calls.Wait()
	for i := range answers {
		for _, answer := range answers[i] {
			answer.Want(http.StatusOK, answers[i][0].Body)
		}
	}
	await(apis[1], "state=confirmed", orders)
	v.Collect("out", orders)
	testkit.Eventually(t, "the scheduled backup", func() bool { return len(testkit.Must(filepath.Glob(filepath.Join(backups, "ledger-*.db")))) > 0 })
}
