package wiretap

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

// stallLedger takes the ledger's write lock, as a hung disk would, until the returned function is called.
func (r *rig) stallLedger() (resume func()) {
	return testkit.StallWrites(r.t, r.dir)
}

func (r *rig) gaps() []ledger.Gap { return testkit.Must(r.ledger.Gaps(r.t.Context(), 0)) }

func TestConfirmWaitsForTheLedgerWhileOtherChannelsFlow(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	client, broker := s.open()
	pass(client, broker, consuming(1), consuming(2))
	resume := s.stallLedger()
	start := s.ledger.Now()
	client.say(publishing(1, "q", "m", []byte("x")))
	broker.takeMessage()

	behind, beside := delivering(nil, 1, 1, []byte("behind")), delivering(nil, 2, 1, []byte("beside"))
	blocked, last := method(0, wire.ConnectionBlocked, short("low on disk")), delivering(nil, 2, 2, nil)
	broker.say(ackFrame(1, false), behind, beside, blocked, last, heartbeat())
	client.hear(beside, heartbeat(), ackFrame(1, false))
	// A new ledger's clock starts on the next millisecond, and so runs slow until that has come.
	const held = holdLimit - 2*time.Millisecond
	if waited := s.ledger.Now().Sub(start); waited < held {
		t.Errorf("the confirm came after %s, with its message not in the ledger", waited)
	}
	if gaps := s.gaps(); len(gaps) != 1 || gaps[0].From < start || gaps[0].From.Add(held) > gaps[0].To {
		t.Errorf("the confirm came with the gaps %+v", gaps)
	}
	client.hear(behind, blocked, last)

	resume()
	s.expect("m", "sent acked => confirmed")
}

func TestTrafficFlowsPastAStalledLedger(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	r.declare("q")
	ch := r.confirming()
	resume := r.stallLedger()
	// More than the ledger buffers. If each confirm waited its full time, this would outlast every timeout.
	const messages = 150
	for i := range messages {
		if !r.send(ch, "", "q", amqp.Publishing{MessageId: fmt.Sprint(i), Body: make([]byte, 250_000)}) {
			t.Fatal("a publish was nacked")
		}
		if i == 1 && r.proxy.overdue.Load() == nil {
			t.Fatal("the stall went unnoticed")
		}
	}
	resume()
	dropped := 0
	for _, gap := range r.gaps() {
		dropped += gap.Dropped
	}
	if recorded := len(r.items("")); r.Depth("q") != messages || recorded == messages || dropped < messages-recorded {
		t.Errorf("%d were queued, %d recorded and %d entries dropped", r.Depth("q"), recorded, dropped)
	}
	testkit.OK(t, r.ledger.Sync(t.Context()))
	r.send(ch, "", "q", note("after"))
	r.expect("after", "sent acked => confirmed")
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// flood writes until the other side stops taking bytes.
func flood(t *testing.T, to *end, next func() []byte) {
	t.Helper()
	for written := 0; written < 1<<30; {
		testkit.OK(t, to.SetWriteDeadline(time.Now().Add(300*time.Millisecond)))
		n, err := to.Write(next())
		if written += n; errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		testkit.OK(t, err)
	}
	t.Fatal("the tap took a gigabyte that it could not pass on")
}

// It measures the process's heap, and so runs alone.
func TestMemoryIsBounded(t *testing.T) {
	s := newScript(t)
	before := liveHeap()
	bounded := func(what string) {
		testkit.OK(t, s.ledger.Sync(t.Context()))
		if grown := liveHeap() - before; grown > 48<<20 {
			t.Errorf("%s took %d MiB", what, grown>>20)
		}
	}
	body := make([]byte, 64<<10)

	client, broker := s.open()
	go func() { _, _ = io.Copy(io.Discard, broker) }()
	header := wire.ContentHeader{BodySize: 128 << 20, Properties: testkit.Must(wire.Properties{MessageID: "huge"}.Append(nil))}
	client.say(header.Append(testkit.Must(wire.Publish{}.Append(nil, 1)), 1))
	part := wire.Frame{Type: wire.FrameBody, Channel: 1, Payload: body}.Append(nil)
	for range 128<<20/len(body) - 1 {
		client.say(part)
	}
	bounded("a body of 128 MiB")
	client.say(part)
	if content := s.expect("huge", "sent => pending").Content; content.Stored() || content.BodySize != 128<<20 {
		t.Errorf("it is recorded as %+v", content)
	}

	client, _ = s.open()
	flood(t, client, func() []byte { return publishing(1, "q", "blocked", body) })
	bounded("a broker that does not read")

	client, broker = s.open()
	pass(client, broker, consuming(1))
	var tag uint64
	flood(t, broker, func() []byte { tag++; return delivering(nil, 1, tag, body) })
	bounded("a client that does not read")
}

// It measures the process's heap, and so runs alone.
func TestIdleConnectionsGiveTheirBuffersBack(t *testing.T) {
	const connections, burst = 50, 100
	s := newScript(t)
	publishes := bytes.Repeat(publishing(1, "q", "", make([]byte, 1024)), burst)
	var ends []*end
	for range connections {
		client, broker := s.open()
		ends = append(ends, client, broker)
	}
	settledHeap := func() int64 {
		liveHeap() // Pools take two collections to empty.
		return liveHeap()
	}
	for i := 0; i < len(ends); i += 2 {
		ends[i].say(publishes)
		for range burst {
			ends[i+1].takeMessage()
		}
		pass(ends[i+1], ends[i], ackFrame(burst, true))
	}
	// The ledger's caches come and go by the clock, and would count as the connections'.
	testkit.OK(t, s.ledger.Close())
	open := settledHeap()
	for _, e := range ends {
		testkit.OK(t, e.Close())
	}
	testkit.Eventually(t, "the connections to end", func() bool { return len(s.proxy.Connections()) == 0 })
	if each := (open - settledHeap()) / connections; each > 64<<10 {
		t.Errorf("an idle connection holds %d KiB", each>>10)
	} else {
		t.Logf("an idle connection holds %d KiB", each>>10)
	}
	runtime.KeepAlive(ends) // Their own buffers are then in both measurements.
}

// FuzzIntake requires the same frames however the stream is cut into reads.
func FuzzIntake(f *testing.F) {
	f.Add(uint64(1), uint32(100))
	f.Add(uint64(2), uint32(smallBuffer))
	f.Add(uint64(3), uint32(3*largeBuffer))
	f.Fuzz(func(t *testing.T, seed uint64, largest uint32) {
		random := rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)})
		size := func() int { return rand.New(random).IntN(1 + int(largest)%(4*largeBuffer)) }
		var stream []byte
		for range 30 {
			payload := make([]byte, size()>>(size()%8))
			_, _ = random.Read(payload)
			stream = wire.Frame{Type: wire.FrameBody, Payload: payload}.Append(stream)
		}
		var reads []io.Reader
		for rest := stream; len(rest) > 0; {
			n := min(1+size(), len(rest))
			reads, rest = append(reads, bytes.NewReader(rest[:n])), rest[n:]
		}
		var got []byte
		for in := newFrameReader(io.MultiReader(reads...), new(pools)); ; {
			frames, err := in.next(anyFrameLimit)
			if got = append(got, frames...); err != nil {
				if !errors.Is(err, io.EOF) || !bytes.Equal(got, stream) {
					t.Errorf("got %d of %d bytes, then %v", len(got), len(stream), err)
				}
				return
			}
		}
	})
}
