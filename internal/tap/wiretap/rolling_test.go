package wiretap

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
)

// fleet is clients that reconnect to whichever tap is the newest, and send again what was not confirmed.
type fleet struct {
	url     atomic.Pointer[string]
	clients sync.WaitGroup
	// sending ends the publishers, and running the consumers.
	sending, running context.Context

	mu          sync.Mutex
	sent        map[string]int
	handled     map[string]map[string]int // by queue and message_id
	redelivered int
}

// reconnect runs a session on one connection after another, until it returns nil.
func (f *fleet) reconnect(session func(*amqp.Channel) error) {
	f.clients.Go(func() {
		for f.running.Err() == nil && f.connected(session) != nil {
			time.Sleep(5 * time.Millisecond)
		}
	})
}

func (f *fleet) connected(session func(*amqp.Channel) error) error {
	conn, err := amqp.Dial(*f.url.Load())
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	defer ch.Close()
	return session(ch)
}

// publish never pauses for long. round sends some messages, and returns those that it must send again.
func (f *fleet) publish(queue string, size int, prepare func(*amqp.Channel) error, round func(*amqp.Channel, string, []string) ([]string, error)) {
	var due []string
	f.reconnect(func(ch *amqp.Channel) error {
		err := prepare(ch)
		for err == nil {
			if len(due) == 0 && f.sending.Err() != nil {
				return nil
			}
			f.mu.Lock()
			for ; len(due) < size; f.sent[queue]++ {
				due = append(due, strconv.Itoa(f.sent[queue]))
			}
			f.mu.Unlock()
			due, err = round(ch, queue, due)
			time.Sleep(4 * time.Millisecond)
		}
		return err
	})
}

func withConfirms(ch *amqp.Channel) error { return ch.Confirm(false) }

func sendConfirmed(ch *amqp.Channel, queue string, ids []string) (again []string, err error) {
	confirms := make([]*amqp.DeferredConfirmation, len(ids))
	for i, id := range ids {
		confirms[i], _ = ch.PublishWithDeferredConfirm("", queue, false, false, note(id)) // Without one, it is sent again.
	}
	for i, confirm := range confirms {
		if confirm == nil || !confirm.Wait() {
			again, err = append(again, ids[i]), amqp.ErrClosed
		}
	}
	return again, err
}

func sendPlain(ch *amqp.Channel, queue string, ids []string) ([]string, error) {
	for i, id := range ids {
		if err := ch.Publish("", queue, false, false, note(id)); err != nil {
			return ids[i:], err
		}
	}
	return nil, nil
}

func sendCommitted(ch *amqp.Channel, queue string, ids []string) ([]string, error) {
	if _, err := sendPlain(ch, queue, ids); err != nil || ch.TxCommit() != nil {
		return ids, amqp.ErrClosed
	}
	return nil, nil
}

func (f *fleet) handle(queue string, d *amqp.Delivery) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.handled[queue] == nil {
		f.handled[queue] = map[string]int{}
	}
	// A quorum queue itself takes back the deliveries that cross a cancel, which no consumer has seen.
	if f.handled[queue][d.MessageId]++; d.Redelivered && queue != "quorum" {
		f.redelivered++
	}
}

// consume calls answer for each delivery. If that is nil, the consumer is auto-ack.
func (f *fleet) consume(queue string, prepare func(*amqp.Channel) error, answer func(*amqp.Channel, *amqp.Delivery) error) {
	f.reconnect(func(ch *amqp.Channel) error {
		if err := prepare(ch); err != nil {
			return err
		}
		if err := ch.Qos(20, 0, false); err != nil {
			return err
		}
		deliveries, err := ch.ConsumeWithContext(f.running, queue, "", answer == nil, false, false, false, nil)
		if err != nil {
			return err
		}
		for d := range deliveries {
			f.handle(queue, &d)
			if time.Sleep(time.Millisecond); answer != nil && answer(ch, &d) != nil {
				break
			}
		}
		return amqp.ErrClosed
	})
}

func (f *fleet) poll(queue string) {
	f.reconnect(func(ch *amqp.Channel) error {
		for f.running.Err() == nil {
			d, found, err := ch.Get(queue, false)
			if time.Sleep(time.Millisecond); found {
				f.handle(queue, &d)
				err = d.Ack(false)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// forward sends each delivery on over a connection of its own, and waits for the confirm before it acks.
func (f *fleet) forward(from, to string) {
	work, done := make(chan string), make(chan struct{}, 1)
	var due []string
	f.reconnect(func(ch *amqp.Channel) error {
		err := withConfirms(ch)
		for err == nil {
			if due == nil {
				select {
				case id := <-work:
					due = []string{id}
				case <-f.running.Done():
					return nil
				}
			}
			if due, err = sendConfirmed(ch, to, due); err == nil {
				done <- struct{}{}
			}
		}
		return err
	})
	f.consume(from, func(*amqp.Channel) error { return nil }, func(_ *amqp.Channel, d *amqp.Delivery) error {
		select {
		case work <- d.MessageId:
		case <-f.running.Done():
		}
		select {
		case <-done:
		case <-f.running.Done():
		}
		return d.Ack(false)
	})
}

// rollingRestart replaces the tap under load, each time by one that is already listening.
func rollingRestart(t *testing.T, restarts int, autoAck bool) {
	r := newRig(t, Options{StopLimit: testkit.Timeout})
	f := &fleet{sent: map[string]int{}, handled: map[string]map[string]int{}}
	var stopSending, stopRunning context.CancelFunc
	f.sending, stopSending = context.WithCancel(t.Context())
	f.running, stopRunning = context.WithCancel(t.Context())
	defer f.clients.Wait()
	defer stopRunning()
	defer stopSending()
	f.url.Store(new(r.tapURL()))

	// Each queue's messages are numbered by the publisher to its source.
	sources := map[string]string{}
	declare := func(queue, source string, arguments amqp.Table) {
		r.DeclareQueue(queue, arguments)
		sources[queue] = source
	}
	plain := func(*amqp.Channel) error { return nil }
	ack := func(_ *amqp.Channel, d *amqp.Delivery) error { return d.Ack(false) }
	declare("confirmed", "confirmed", nil)
	declare("quorum", "quorum", amqp.Table{"x-queue-type": "quorum"})
	declare("unconfirmed", "unconfirmed", nil)
	declare("committed", "committed", nil)
	declare("sent on", "confirmed", nil)
	declare("sent on apart", "unconfirmed", nil)
	f.publish("confirmed", 2, withConfirms, sendConfirmed)
	f.publish("quorum", 10, withConfirms, sendConfirmed)
	f.publish("unconfirmed", 1, plain, sendPlain)
	f.publish("committed", 2, (*amqp.Channel).Tx, sendCommitted)
	for range 2 {
		f.consume("confirmed", withConfirms, func(ch *amqp.Channel, d *amqp.Delivery) error {
			if _, err := sendConfirmed(ch, "sent on", []string{d.MessageId}); err != nil {
				return err
			}
			return d.Ack(false)
		})
		f.forward("unconfirmed", "sent on apart")
		f.consume("quorum", plain, ack)
	}
	f.consume("committed", (*amqp.Channel).Tx, func(ch *amqp.Channel, d *amqp.Delivery) error {
		_ = d.Ack(false) // The commit fails too.
		return ch.TxCommit()
	})
	f.poll("sent on apart")
	if autoAck {
		ack = nil
	}
	f.consume("sent on", plain, ack)

	// progress waits until every queue's consumers have handled some more.
	progress := func() {
		for queue := range sources {
			count := func() int { f.mu.Lock(); defer f.mu.Unlock(); return len(f.handled[queue]) }
			before := count()
			testkit.Eventually(t, "traffic in "+queue, func() bool { return count() >= before+5 })
		}
	}
	var longest time.Duration
	for range restarts {
		progress()
		stop := r.stop
		r.start(Options{StopLimit: testkit.Timeout}, r.URL)
		f.url.Store(new(r.tapURL()))
		began := time.Now()
		stop()
		longest = max(longest, time.Since(began))
	}
	progress()
	stopSending()

	tally := func() (sent, lost, twice int, detail string) {
		f.mu.Lock()
		defer f.mu.Unlock()
		for queue, source := range sources {
			extra := 0
			for _, times := range f.handled[queue] {
				extra += times - 1
			}
			missing := f.sent[source] - len(f.handled[queue])
			sent, lost, twice = sent+f.sent[source], lost+missing, twice+extra
			detail += fmt.Sprintf("\n%s: %d lost, %d handled twice", queue, missing, extra)
		}
		return sent, lost, twice, detail
	}
	defer func() {
		stopRunning()
		f.clients.Wait()
		sent, lost, twice, detail := tally()
		t.Logf("%d restarts, the longest %v; of %d messages %d were lost, %d handled twice and %d redelivered by classic queues", restarts, longest, sent, lost, twice, f.redelivered)
		if lost+twice+f.redelivered > 0 {
			t.Error(detail)
		}
	}()
	testkit.Eventually(t, "every message", func() bool { _, lost, _, _ := tally(); return lost == 0 })
}

func TestARollingRestartDuplicatesAndLosesNothing(t *testing.T) {
	t.Parallel()
	rollingRestart(t, 1, false)
}
