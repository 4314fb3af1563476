package link

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func wantClosed(t *testing.T, err error, cause Cause, words string) {
	t.Helper()
	var closed *CloseError
	if !errors.As(err, &closed) || closed.Cause != cause || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want cause %d and %q", err, cause, words)
	}
}

func dial(t *testing.T, url string, onBlocked func(bool, string)) *Link {
	t.Helper()
	link, err := testkit.Must(NewDialer([]string{url}, Options{})).Dial(t.Context(), "", t.Name(), onBlocked)
	testkit.OK(t, err)
	t.Cleanup(link.Close)
	return link
}

// probe is a channel in confirm mode that keeps what it hears.
type probe struct {
	*Channel
	deliveries chan Delivery
	events     chan string
}

func open(t *testing.T, link *Link) probe {
	t.Helper()
	p := probe{deliveries: make(chan Delivery, 2000), events: make(chan string, 2000)}
	var err error
	p.Channel, err = link.Open(t.Context(), Handlers{
		Deliver: func(d Delivery) { p.deliveries <- d },
		Return:  func(r Return) { p.events <- fmt.Sprintf("return %d %s %s", r.Code, r.RoutingKey, r.Body) },
		Confirm: func(tag uint64, _, acked bool) { p.events <- fmt.Sprintf("confirm %d %v", tag, acked) },
		Cancel:  func(tag string) { p.events <- "cancel " + tag },
	})
	testkit.OK(t, err)
	testkit.OK(t, p.Confirm(t.Context()))
	return p
}

func (p probe) expect(t *testing.T, events ...string) {
	t.Helper()
	for _, want := range events {
		if got := testkit.Receive(t, p.events); got != want {
			t.Fatalf("heard %q, want %q", got, want)
		}
	}
}

func TestEveryHeaderTypeSurvivesTheBroker(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	v.DeclareQueue("q", nil)
	// Sorted, because newer brokers sort headers.
	var sent wire.Properties
	testkit.OK(t, json.Unmarshal([]byte(`{"priority":0,"message_id":"m","timestamp":60,"headers":{
		"A":[1,"a"], "B":{"type":"uint8","value":200}, "D":{"type":"decimal","value":"1.50"}, "F":{"k":true}, "I":-1,
		"L":{"type":"int64-L","value":-5}, "S":{"type":"string","base64":"/w=="}, "T":{"type":"timestamp","value":60},
		"V":null, "b":{"type":"int8","value":-1}, "d":0.1, "f":{"type":"float32","value":0.5},
		"i":{"type":"uint32","value":4000000000}, "l":9007199254740993, "s":{"type":"int16","value":-1}, "t":false,
		"u":{"type":"uint16","value":65535}, "x":{"type":"bytes","base64":"AP8="}}}`), &sent))
	raw := testkit.Must(sent.Append(nil))
	sent.Headers = sent.Headers.With("L", wire.Int64(-5)) // as newer brokers rewrite it

	p := open(t, dial(t, v.URL, nil))
	testkit.OK(t, p.Consume(t.Context(), "q", "c"))
	testkit.OK(t, p.Publish("", "q", true, raw, nil))
	d := testkit.Receive(t, p.deliveries)
	if !bytes.Equal(d.Properties, raw) && !bytes.Equal(d.Properties, testkit.Must(sent.Append(nil))) {
		t.Errorf("sent %q\n got %q", raw, d.Properties)
	}
	if want := (wire.Deliver{ConsumerTag: "c", Tag: 1, RoutingKey: "q"}); d.Deliver != want || len(d.Body) != 0 {
		t.Errorf("got %+v", d)
	}
}

func TestHeadersAtAndAboveFrameMax(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	v.DeclareQueue("dead", nil)
	v.DeclareQueue("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	padded := func(size int) []byte {
		return testkit.Must(wire.AppendWithHeader(nil, nil, "p", strings.Repeat("x", size-13)))
	}
	const room = 131072 - 20
	p := open(t, dial(t, v.URL, nil))
	for _, err := range []error{
		p.Publish("", "work", true, padded(room+1), nil),
		p.Publish("", strings.Repeat("k", 256), true, nil, nil),
		p.Consume(t.Context(), strings.Repeat("q", 256), "c"),
	} {
		if !errors.As(err, new(*wire.TooLongError)) {
			t.Errorf("got %v, want a TooLongError", err)
		}
	}
	if err := p.Publish("", "work", true, []byte("\x80\x00"), nil); !errors.Is(err, wire.ErrMalformed) {
		t.Errorf("malformed properties: %v", err)
	}
	testkit.OK(t, p.Publish("", "work", true, padded(room), []byte("big")))
	p.expect(t, "confirm 1 true")
	testkit.OK(t, p.Consume(t.Context(), "work", "work"))
	testkit.OK(t, p.Consume(t.Context(), "dead", "dead"))
	testkit.OK(t, p.Reject(testkit.Receive(t, p.deliveries).Tag, false))
	if d := testkit.Receive(t, p.deliveries); d.ConsumerTag != "dead" || len(d.Properties) <= 131072 || string(d.Body) != "big" {
		t.Errorf("%s got %d bytes of properties", d.ConsumerTag, len(d.Properties))
	}
	testkit.OK(t, p.Barrier(t.Context()))
}

func TestReturnPrecedesItsAckAndNacksAreHeard(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	v.DeclareQueue("full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	p := open(t, dial(t, v.URL, nil))
	testkit.OK(t, p.Publish("", "nowhere", true, nil, []byte("body")))
	p.expect(t, "return 312 nowhere body", "confirm 1 true")
	testkit.OK(t, p.Publish("", "full", true, nil, nil))
	p.expect(t, "confirm 2 false")
}

func TestConsumerAnswersAndCancels(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	v.DeclareQueue("q", nil)
	v.Publish("", "q", make([]amqp.Publishing, 5)...)
	link := dial(t, v.URL, nil)
	p := open(t, link)
	testkit.OK(t, p.Qos(t.Context(), 3))
	testkit.OK(t, p.Consume(t.Context(), "q", "first"))
	for range 3 {
		testkit.Receive(t, p.deliveries)
	}
	testkit.OK(t, p.Cancel(t.Context(), "first"))
	if depth := v.Depth("q"); depth != 2 {
		t.Fatalf("prefetch left %d of 5", depth)
	}
	testkit.OK(t, p.Ack(2, true))
	testkit.OK(t, p.Reject(3, true))
	testkit.Eventually(t, "the requeue", func() bool { return v.Depth("q") == 3 })
	p.Close()
	wantClosed(t, p.Ack(1, false), ClosedHere, "")

	p = open(t, link)
	testkit.OK(t, p.Consume(t.Context(), "q", "second"))
	if got := []bool{testkit.Receive(t, p.deliveries).Redelivered, testkit.Receive(t, p.deliveries).Redelivered}; !slices.Equal(got, []bool{true, false}) {
		t.Errorf("redelivered: %v", got)
	}
	testkit.OK(t, link.Control(t.Context(), func(c *amqp.Channel) error {
		_, err := c.QueueDelete("q", false, false, false)
		return err
	}))
	p.expect(t, "cancel second")
}

func TestConcurrentBodiesArriveIntact(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	v.DeclareQueue("q", nil)
	link := dial(t, v.URL, nil)
	consumer := open(t, link)
	testkit.OK(t, consumer.Consume(t.Context(), "q", "c"))
	body := func(n byte) []byte { return bytes.Repeat([]byte{n}, 1+int(n)*5000) }
	var publishers sync.WaitGroup
	defer publishers.Wait()
	for first := range byte(3) {
		p := open(t, link)
		publishers.Go(func() {
			for n := first; n < 90; n += 3 {
				buffer := body(n)
				if err := errors.Join(p.Publish("", "q", true, nil, buffer), p.Barrier(t.Context())); err != nil {
					t.Error(err)
				}
				clear(buffer)
			}
		})
	}
	got := map[byte][]byte{}
	for range 90 {
		d := testkit.Receive(t, consumer.deliveries)
		got[d.Body[0]] = d.Body
	}
	for n := range byte(90) {
		if !bytes.Equal(got[n], body(n)) {
			t.Errorf("body %d changed", n)
		}
	}
}

func TestAChannelClosedUnderLoadSparesTheLink(t *testing.T) {
	t.Parallel()
	link := dial(t, testkit.NewVHost(t).URL, nil)
	for round := range 60 {
		p := open(t, link)
		var busy sync.WaitGroup
		busy.Go(func() {
			for p.Barrier(t.Context()) == nil {
				continue
			}
		})
		for n := 0; n < 500 && p.Publish("missing", "k", true, nil, nil) == nil; n++ {
			continue
		}
		if round%2 == 0 {
			p.Close() // crosses with the broker's close
		}
		testkit.Receive(t, p.Done())
		busy.Wait()
		wantClosed(t, p.Barrier(t.Context()), ChannelClosed, "404 NOT_FOUND - no exchange 'missing'")
	}
	wantClosed(t, link.Control(t.Context(), func(c *amqp.Channel) error {
		_, err := c.QueueDeclarePassive("missing", false, false, false, false, nil)
		return err
	}), ChannelClosed, "no queue 'missing'")
	testkit.OK(t, link.Err())
}

func TestCloseSendsWhatIsQueued(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	v.DeclareQueue("q", nil)
	link := dial(t, v.URL, nil)
	p := open(t, link)
	for range 100 {
		testkit.OK(t, p.Publish("", "q", true, nil, nil))
	}
	link.Close()
	testkit.Receive(t, p.Done())
	wantClosed(t, p.Err(), ClosedHere, "")
	_, err := link.Open(t.Context(), Handlers{})
	wantClosed(t, err, ClosedHere, "")
	v.Collect("q", 100)
}

func TestAbandonedCallsLeaveTheLinkUsable(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	v.DeclareQueue("q", nil)
	relay := testkit.NewRelay(t, v.Addr)
	link := dial(t, v.URLVia(relay.Addr()), nil)
	p, consumer := open(t, link), open(t, link)
	relay.Withhold(true)
	for _, call := range []func(context.Context) error{
		p.Barrier,
		func(ctx context.Context) error { return consumer.Consume(ctx, "q", "c") },
		func(ctx context.Context) error { return link.Control(ctx, (*amqp.Channel).Tx) },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		if err := call(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		cancel()
	}
	relay.Withhold(false)
	testkit.OK(t, p.Qos(t.Context(), 1))
	testkit.Receive(t, consumer.Done())
	open(t, link)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := link.Control(ctx, func(c *amqp.Channel) error {
		relay.Withhold(true)
		cancel()
		return c.Tx()
	}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	testkit.Receive(t, link.Done())
}

func TestCutAndForcedClose(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	relay := testkit.NewRelay(t, v.Addr)
	p := open(t, dial(t, v.URLVia(relay.Addr()), nil))
	relay.Cut()
	testkit.Receive(t, p.Done())
	wantClosed(t, p.Publish("", "q", true, nil, nil), NetworkFailed, "")

	link := dial(t, v.URL, nil)
	p = open(t, link)
	err := link.Control(t.Context(), func(c *amqp.Channel) error { return c.Flow(false) })
	wantClosed(t, err, ConnectionClosed, "540 NOT_IMPLEMENTED")
	testkit.Receive(t, link.Done())
	wantClosed(t, p.Err(), ConnectionClosed, "540 NOT_IMPLEMENTED")
}

func TestHeartbeats(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	v.DeclareQueue("q", nil)
	relay := testkit.NewRelay(t, v.Addr)
	link := dial(t, v.URLVia(relay.Addr())+"?heartbeat=2", nil)
	p, feeder := open(t, link), open(t, dial(t, v.URL, nil))
	testkit.OK(t, p.Consume(t.Context(), "q", "c"))
	// Steady deliveries stop the broker's heartbeats, so the library sees no frame for over two periods.
	pace := time.NewTicker(100 * time.Millisecond)
	defer pace.Stop()
	for range 70 {
		<-pace.C
		testkit.OK(t, link.Err())
		testkit.OK(t, feeder.Publish("", "q", true, nil, nil))
		testkit.Receive(t, p.deliveries)
	}
	relay.Withhold(true)
	testkit.Receive(t, link.Done())
	wantClosed(t, link.Err(), NetworkFailed, "missed heartbeats")
}
