package publisher_test

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/rabbitnode"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/rig"
	"github.com/tracker/tracker/internal/wire"
)

// startRelayed is start through a relay, with one message sent so that the next need no probe.
func startRelayed(t *testing.T, options rig.Options) (*rig.Rig, *testkit.VHost, *testkit.Relay) {
	t.Helper()
	vhost := testkit.NewVHost(t)
	vhost.DeclareQueue("q", nil)
	relay := testkit.NewRelay(t, vhost.Addr)
	options.URLs = []string{vhost.URLVia(relay.Addr())}
	r := rig.Start(t, options).AwaitPace(publisher.Prompt)
	warmUp(r, vhost)
	return r, vhost, relay
}

func warmUp(r *rig.Rig, vhost *testkit.VHost) {
	for range 2 { // The second is answered only after the first one's probe has ended.
		waitAll(r, r.Send(publisher.Outgoing{RoutingKey: "q", Body: make([]byte, 100)}))
	}
	vhost.Collect("q", 2)
}

func TestOutageKeepsOrderAndRetriesAcrossARestart(t *testing.T) {
	t.Parallel()
	r, vhost, relay := startRelayed(t, rig.Options{})
	relay.Refuse(true)
	relay.Cut()
	r.AwaitPace(publisher.Stopped)
	_, err := r.Publisher.Accept(r.Context(), "test", rig.Numbered("q", 0, 3000))
	r.OK(err)
	waiting := r.Send(rig.Numbered("q", 3000, 1)...)
	ctx, cancel := context.WithCancel(t.Context())
	r.OK(waiting[0].Accepted(ctx))
	cancel()
	wantUnconfirmed(t, waiting[0].Wait(ctx), message.StatePending, "canceled")
	if r.Stop(); !errors.Is(waiting[0].Wait(t.Context()), publisher.ErrClosed) {
		t.Error("stopping left a caller waiting")
	}

	r = rig.Start(t, r.Options)
	relay.Refuse(false)
	// These race with the backlog, and must stay behind it.
	for first := 3001; first < 4001; first += 10 {
		_, err := r.Publisher.Accept(r.Context(), "test", rig.Numbered("q", first, 10))
		r.OK(err)
	}
	wantInOrder(t, vhost.Collect("q", 4001))
	r.WantTimeline(waiting[0].ID, "sent acked")
}

func TestCutLinkIsLostNotNackedAndTagsRestart(t *testing.T) {
	t.Parallel()
	r, vhost, relay := startRelayed(t, rig.Options{})
	relay.Withhold(true)
	futures := r.Send(rig.Numbered("q", 0, 3)...)
	first := vhost.Collect("q", 3)
	relay.Cut()
	relay.Withhold(false)
	waitAll(r, r.Send(rig.Numbered("q", 3, 1)...))
	waitAll(r, futures)

	again := vhost.Collect("q", 4)
	wantInOrder(t, again)
	for i := range futures {
		r.WantTimeline(futures[i].ID, "sent lost resent sent acked")
		if leg := r.Get(futures[i].ID).Summary.Lead(); !leg.MaybeDuplicate || leg.Step != 0 || first[i].MessageId != again[i].MessageId {
			t.Errorf("message %d: %+v", i, leg)
		}
	}
}

func TestLateAckCancelsTheResend(t *testing.T) {
	t.Parallel()
	r, _, relay := startRelayed(t, rig.Options{Retry: "1h:1", ConfirmTimeout: 2 * time.Second})
	relay.Withhold(true)
	futures := r.Send(rig.Numbered("q", 0, 1)...)
	wantUnconfirmed(t, futures[0].Wait(r.Context()), message.StateLost, "did not answer")
	relay.Withhold(false)
	if leg := r.Await(futures[0].ID, message.StateConfirmed).Summary.Lead(); leg.RetryAt != 0 {
		t.Errorf("a re-send is still scheduled: %+v", leg)
	}
}

func TestFailsOverToTheNextAddress(t *testing.T) {
	t.Parallel()
	vhost := testkit.NewVHost(t)
	vhost.DeclareQueue("q", nil)
	first, second := testkit.NewRelay(t, vhost.Addr), testkit.NewRelay(t, vhost.Addr)
	r := rig.Start(t, rig.Options{URLs: []string{vhost.URLVia(first.Addr()), vhost.URLVia(second.Addr())}}).AwaitPace(publisher.Prompt)
	first.Refuse(true)
	first.Cut()
	if waitAll(r, r.Send(rig.Numbered("q", 0, 1)...)); r.Publisher.Status()[0].Address != second.Addr() {
		t.Errorf("status: %+v", r.Publisher.Status())
	}
}

// A broker may nack one publish and then ack those around it at once, but not on demand.
func TestNackInsideAMultipleAck(t *testing.T) {
	t.Parallel()
	vhost := testkit.NewVHost(t)
	vhost.DeclareQueue("q", nil)
	address := rewriteAcks(t, vhost.Addr, func(ack wire.Answer) []wire.Answer {
		switch ack.Tag {
		case 1, 2:
			return []wire.Answer{ack}
		case 5:
			return []wire.Answer{{Method: wire.BasicNack, Tag: 4}, {Method: wire.BasicAck, Tag: 5, Multiple: true}}
		default:
			return nil
		}
	})
	r := rig.Start(t, rig.Options{URLs: []string{vhost.URLVia(address)}}).AwaitPace(publisher.Prompt)
	warmUp(r, vhost)
	futures := r.Send(rig.Numbered("q", 0, 3)...)
	for i, want := range []string{"sent acked", "sent nacked", "sent acked"} {
		r.WantTimeline(futures[i].ID, want)
	}
}

// rewriteAcks relays one connection to a broker, replacing each of its acks.
func rewriteAcks(t *testing.T, broker string, rewrite func(wire.Answer) []wire.Answer) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); running.Wait() })
	running.Go(func() {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		defer client.Close()
		upstream, err := new(net.Dialer).DialContext(t.Context(), "tcp", broker)
		if err != nil {
			return
		}
		running.Go(func() { _, _ = io.Copy(upstream, client); _ = upstream.Close() })
		for frames := wire.NewReader(upstream, 1<<20); err == nil; {
			var frame wire.Frame
			var ack wire.Answer
			if frame, err = frames.Next(); err != nil {
				return
			}
			out := frame.Append(nil)
			if frame.Method() == wire.BasicAck && ack.Decode(frame) == nil {
				out = nil
				for _, answer := range rewrite(ack) {
					out = answer.Append(out, frame.Channel)
				}
			}
			_, err = client.Write(out)
		}
	})
	return listener.Addr().String()
}

// One node serves all three parts, because booting one is slow.
func TestTLSSizeLimitAndMemoryAlarm(t *testing.T) {
	t.Parallel()
	files, trust := testkit.NewCertificate(t)
	node := testkit.PrivateNode(t, rabbitnode.Options{TLS: files, Config: []string{"max_message_size = 10000"}})
	vhost := node.VHost()
	vhost.DeclareQueue("q", nil)
	url, _, _ := strings.Cut(node.TLSURL(), "?")
	const timeout = 2 * time.Second
	r := rig.Start(t, rig.Options{URLs: []string{url}, TLS: trust, Retry: "10ms:10", ConfirmTimeout: timeout}).AwaitPace(publisher.Prompt)

	futures := r.Send(slices.Insert(rig.Numbered("q", 0, 20), 10, publisher.Outgoing{RoutingKey: "q", Body: make([]byte, 20000)})...)
	wantUnconfirmed(t, futures[10].Wait(r.Context()), message.StateDead, "larger than")
	wantInOrder(t, vhost.Collect("q", 20))
	warmUp(r, vhost)

	node.RaiseMemoryAlarm()
	blocked := r.Send(rig.Numbered("q", 0, 1)...)
	testkit.Eventually(t, "the block to show", func() bool { return r.Publisher.Status()[0].Blocked })
	behind := r.Send(rig.Numbered("q", 1, 1)...)
	longer, cancel := context.WithTimeout(t.Context(), timeout*3/2)
	defer cancel()
	wantUnconfirmed(t, blocked[0].Wait(longer), message.StatePending, "deadline")
	node.ClearMemoryAlarm()
	waitAll(r, blocked)
	waitAll(r, behind)
	r.WantTimeline(blocked[0].ID, "sent acked")
	if wantInOrder(t, vhost.Collect("q", 2)); vhost.Depth("q") != 0 {
		t.Error("the alarm caused duplicates")
	}

	node.RaiseMemoryAlarm()
	blocked = r.Send(rig.Numbered("q", 0, 1)...)
	r.AwaitPace(publisher.Stopped).Stop()
	wantUnconfirmed(t, blocked[0].Wait(t.Context()), message.StatePending, "stopped")
}
