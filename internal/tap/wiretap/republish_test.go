package wiretap

import (
	"bytes"
	"fmt"
	"maps"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

// copyOf is a delivery with all its headers, and more.
func copyOf(d amqp.Delivery, more amqp.Table) amqp.Publishing {
	headers := amqp.Table{}
	maps.Copy(headers, d.Headers)
	maps.Copy(headers, more)
	return amqp.Publishing{MessageId: d.MessageId, CorrelationId: d.CorrelationId, Headers: headers, Body: d.Body}
}

func newRetryRig(t *testing.T) (*rig, *amqp.Channel) {
	t.Parallel()
	r := newRig(t, Options{})
	r.declare("work")
	r.DeclareQueue("work.retry", amqp.Table{"x-message-ttl": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "work"})
	return r, r.confirming()
}

func TestARetryOfManyFramesKeepsItsID(t *testing.T) {
	r, ch := newRetryRig(t)
	large := bytes.Repeat([]byte("0123456789"), 40_000)
	r.send(ch, "", "work", amqp.Publishing{MessageId: "m", Body: large})
	first := r.get(ch, "work")
	r.send(ch, "", "work.retry", amqp.Publishing{MessageId: "m", Body: first.Body})
	testkit.OK(t, first.Nack(false, false))
	second := r.get(ch, "work")
	testkit.OK(t, second.Ack(false))
	item := r.expect("m", "sent acked | work: delivered retried rejected delivered consumed => consumed")
	if !bytes.Equal(second.Body, large) || second.Headers[message.IDHeader] != item.ID.String() || len(item.Summary.Deaths) > 0 {
		t.Errorf("the retry has %d bytes and the headers %v", len(second.Body), second.Headers)
	}
}

func TestANewMessageWithCopiedHeadersIsNoRetry(t *testing.T) {
	const child = "sent acked => confirmed"
	for name, c := range map[string]struct {
		queue, body string
		headers     amqp.Table
	}{
		"the next page":           {"work", "page 2", nil},
		"a reminder for later":    {"reminders.delay", "remind", nil},
		"a copy for the archive":  {"archive", "", nil},
		"a log line":              {"log.error", "", nil},
		"a command with attempts": {"charges", "charge", amqp.Table{"x-attempt": 1}},
		"a report of the failure": {"errors", "it failed", amqp.Table{"x-error": "boom"}},
	} {
		t.Run(name, func(t *testing.T) {
			r, ch := newRetryRig(t)
			r.send(ch, "", "work", note("m"))
			d := r.get(ch, "work")
			next := copyOf(d, c.headers)
			if c.body != "" {
				next.Body = []byte(c.body)
			}
			r.send(ch, "", r.declare(c.queue), next)
			testkit.OK(t, d.Reject(false))
			if parent := r.expect("m", "sent acked | work: delivered rejected => rejected", child); r.items("m")[1].Parent != parent.ID {
				t.Error("it does not name its parent")
			}
		})
	}
}

func TestARetryThatReachesNoQueueIsADeath(t *testing.T) {
	r, ch := newRetryRig(t)
	returns := ch.NotifyReturn(make(chan amqp.Return, 1))
	r.send(ch, "", "work", note("m"))
	d := r.get(ch, "work")
	r.send(ch, "", "missing.retry", copyOf(d, nil))
	testkit.OK(t, d.Ack(false))
	contains(t, r.expect("m", "sent acked | work: delivered retried returned => dead").Summary.Lead().Reason, "no queue is bound")
	if len(returns) > 0 {
		t.Error("the client got a return that it had not asked for")
	}
}

func TestARetryThatIsRolledBackWasNone(t *testing.T) {
	r, ch := newRetryRig(t)
	r.send(ch, "", "work", note("m"))
	tx := r.channel()
	testkit.OK(t, tx.Tx())
	d := r.get(tx, "work")
	r.send(tx, "", "work.retry", copyOf(d, nil))
	testkit.OK(t, tx.TxRollback(), d.Ack(false), tx.TxCommit())
	r.expect("m", "sent acked | work: delivered retried lost consumed => consumed")
}

func TestARetryWithNoHeadersOfItsDeliveryAndAnotherBody(t *testing.T) {
	t.Run("as Celery's", func(t *testing.T) {
		r, ch := newRetryRig(t)
		task := func(retries int) amqp.Publishing {
			return amqp.Publishing{MessageId: "m", Headers: amqp.Table{"retries": retries}, Body: fmt.Append(nil, "call ", retries)}
		}
		r.send(ch, "", "work", task(0))
		testkit.OK(t, r.get(ch, "work").Ack(false))
		r.send(r.confirming(), "", "work", task(1))
		r.expect("m", "sent acked | work: delivered consumed retried => retrying")
		testkit.OK(t, r.get(ch, "work").Ack(false))
		r.expect("m", "sent acked | work: delivered consumed retried delivered consumed => consumed")
	})
	t.Run("as Dramatiq's, whose worker holds it", func(t *testing.T) {
		r, ch := newRetryRig(t)
		task := func(queue, options string) amqp.Publishing {
			return amqp.Publishing{MessageId: "m", Body: fmt.Appendf(nil,
				`{"queue_name":%q,"actor_name":"charge","args":[],"kwargs":{},"options":{%s},"message_id":"7","message_timestamp":1}`, queue, options)}
		}
		r.send(ch, "", "work", task("work", ""))
		for _, hop := range [][2]string{{"work", r.declare("work.DQ")}, {"work.DQ", "work"}} {
			d := r.get(ch, hop[0])
			r.send(r.confirming(), "", hop[1], task(hop[1], `"retries":1`))
			testkit.OK(t, d.Ack(false))
		}
		testkit.OK(t, r.get(ch, "work").Ack(false))
		r.expect("m", "sent acked | work: delivered retried delivered consumed | work.DQ: delivered retried => consumed")
	})
}
