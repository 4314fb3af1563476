package wiretap

import (
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

// newIgnoringRig ignores the queue "noise" and the exchange amq.fanout, which feeds the queue "work", while on is set.
func newIgnoringRig(t *testing.T) (r *rig, on *atomic.Bool) {
	on = new(atomic.Bool)
	on.Store(true)
	r = newRig(t, Options{Ignore: func(_, name string) bool {
		return on.Load() && (name == "noise" || name == "amq.fanout" || name == "amq.match" || name == "missing")
	}})
	r.DeclareQueue("noise", nil)
	r.DeclareQueue("work", nil)
	testkit.OK(t, r.channel().QueueBind("work", "", "amq.fanout", false, nil))
	return r, on
}

func (r *rig) expectOnly(messages int) {
	r.t.Helper()
	r.stop()
	testkit.OK(r.t, r.ledger.Sync(r.t.Context()))
	for item, err := range r.ledger.Scan(r.t.Context(), ledger.Filter{}, ledger.OldestFirst) {
		testkit.OK(r.t, err)
		if messages--; item.MessageID == "ignored" {
			r.t.Errorf("an ignored message has the story %s", story(item))
		}
	}
	if messages != 0 {
		r.t.Errorf("the ledger has %d messages too few", messages)
	}
}

func TestIgnoredTrafficSharesAChannelWithTracked(t *testing.T) {
	t.Parallel()
	r, _ := newIgnoringRig(t)
	ch := r.confirming()
	large := amqp.Publishing{MessageId: "ignored", Headers: amqp.Table{"a": int16(1)}, Body: make([]byte, 300_000)}
	var confirms []*amqp.DeferredConfirmation
	for _, id := range []string{"a", "b", "c"} {
		confirms = append(confirms,
			testkit.Must(ch.PublishWithDeferredConfirm("amq.fanout", "", false, false, large)),
			testkit.Must(ch.PublishWithDeferredConfirm("", "work", false, false, note(id))),
			testkit.Must(ch.PublishWithDeferredConfirm("", "noise", false, false, amqp.Publishing{MessageId: "ignored"})))
	}
	for _, confirm := range confirms {
		if testkit.Receive(t, confirm.Done()); !confirm.Acked() {
			t.Fatal("a publish was nacked")
		}
	}

	if d := r.get(ch, "noise"); d.Headers != nil || d.Ack(false) != nil {
		t.Errorf("the headers are %v", d.Headers)
	}
	var work []amqp.Delivery // ignored, a, ignored, b, ignored, c
	for range 6 {
		work = append(work, r.get(ch, "work"))
	}
	if !reflect.DeepEqual(work[0].Headers, large.Headers) || !reflect.DeepEqual(work[0].Body, large.Body) {
		t.Errorf("an ignored message changed; its headers are %v", work[0].Headers)
	}
	testkit.OK(t, work[2].Ack(true))
	testkit.OK(t, work[4].Reject(false))
	testkit.OK(t, work[3].Ack(false))
	testkit.OK(t, ch.Close())
	r.expect("a", "sent acked | work: delivered consumed => consumed")
	r.expect("b", "sent acked | work: delivered consumed => consumed")
	r.expect("c", "sent acked | work: delivered requeued => confirmed")
	for _, c := range r.proxy.Connections() {
		if c.Published != c.Delivered || c.Published != 0 && c.Published != 3 || c.Unacked != 0 {
			t.Errorf("counted %+v", c)
		}
	}
	for _, route := range r.proxy.checkup.Report(time.Now()).Routes {
		if route.Name == "noise" || route.Name == "amq.fanout" {
			t.Errorf("%s has a grade", route.Name)
		}
	}
	r.expectOnly(3)
}

func TestIgnoredPublishesAreReturnedOnlyIfAskedFor(t *testing.T) {
	t.Parallel()
	r, _ := newIgnoringRig(t)
	ch := r.confirming()
	returns := ch.NotifyReturn(make(chan amqp.Return, 4))
	r.send(ch, "", "work", note("a"))
	copied := amqp.Publishing{MessageId: "ignored", Headers: amqp.Table{message.IDHeader: r.expect("a", "sent acked => confirmed").ID.String()}}
	r.send(ch, "amq.match", "unasked", copied)
	testkit.Receive(t, testkit.Must(ch.PublishWithDeferredConfirm("amq.match", "asked", true, false, copied)).Done())
	if got := testkit.Receive(t, returns); got.RoutingKey != "asked" || len(returns) > 0 {
		t.Errorf("got the return %q, and %d more", got.RoutingKey, len(returns))
	}
	r.expectOnly(1)
	r.expect("a", "sent acked => confirmed")
}

func TestIgnoredTrafficInTransactionsAndChannelErrors(t *testing.T) {
	t.Parallel()
	r, _ := newIgnoringRig(t)
	tx := r.channel()
	testkit.OK(t, tx.Tx())
	r.send(tx, "", "noise", note("ignored"))
	testkit.OK(t, tx.TxRollback())
	r.send(tx, "", "noise", note("ignored"))
	r.send(tx, "", "work", note("a"))
	testkit.OK(t, tx.TxCommit())
	testkit.OK(t, r.get(tx, "noise").Ack(false))
	testkit.OK(t, tx.TxCommit())
	r.expect("a", "sent acked => confirmed")

	// The broker closes the channel over the ignored publish, so the one before it stands.
	plain := r.channel()
	closed := plain.NotifyClose(make(chan *amqp.Error, 1))
	r.send(plain, "", "work", note("b"))
	r.send(plain, "missing", "", note("ignored"))
	contains(t, testkit.Receive(t, closed).Reason, "missing")
	r.expectOnly(2)
	r.expect("b", "sent => unconfirmed")
}

func TestIgnoreChangesOnALiveChannel(t *testing.T) {
	t.Parallel()
	r, on := newIgnoringRig(t)
	ch := r.confirming()
	r.send(ch, "", "noise", note("ignored"))
	early := r.get(ch, "noise")
	on.Store(false)
	r.send(ch, "", "noise", note("a"))
	late := r.get(ch, "noise")
	on.Store(true)
	testkit.OK(t, early.Ack(false))
	testkit.OK(t, late.Ack(false))
	r.expect("a", "sent acked | noise: delivered consumed => consumed")
	r.expectOnly(1)
}
