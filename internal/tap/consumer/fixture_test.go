package consumer

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// fixture is a ledger, and a vhost behind a relay in which "work" dead-letters to "dlq".
type fixture struct {
	*testing.T
	*testkit.VHost
	*Group
	relay *testkit.Relay
	dir   string

	mu   sync.Mutex
	runs []Delivery
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{T: t, VHost: testkit.NewVHost(t), dir: testkit.NewLedgerLocation(t)}
	f.relay = testkit.NewRelay(t, f.Addr)
	f.DeclareQueue("dlq", nil)
	f.DeclareQueue("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dlq"})
	l, err := ledger.Open(t.Context(), f.dir, ledger.Options{})
	f.must(err)
	t.Cleanup(func() { _ = l.Close() })
	f.Group = f.groupFor(l, f.URLVia(f.relay.Addr()))
	return f
}

func (f *fixture) groupFor(l *ledger.Ledger, url string) *Group {
	dialer, err := link.NewDialer([]string{url}, link.Options{})
	f.must(err)
	return NewGroup(l, dialer, slog.New(slog.DiscardHandler))
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// start runs a consumer, by default of "work" with a handler that succeeds, and notes each run of the handler.
func (f *fixture) start(options Options) (stop func() error) {
	f.Helper()
	if options.Queue == "" {
		options.Queue = "work"
	}
	if options.RetryDelay == 0 {
		options.RetryDelay = time.Millisecond
	}
	handle := options.Handle
	options.Handle = func(ctx context.Context, d Delivery) error {
		noted := d
		noted.Body = slices.Clone(d.Body)
		f.mu.Lock()
		f.runs = append(f.runs, noted)
		f.mu.Unlock()
		if handle == nil {
			return nil
		}
		return handle(ctx, d)
	}
	c, err := f.New(options)
	f.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- c.Run(ctx) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-result
	})
	f.Cleanup(func() { _ = stop() })
	return stop
}

func (f *fixture) handled() []Delivery {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.runs)
}

func (f *fixture) awaitRuns(n int) []Delivery {
	f.Helper()
	testkit.Eventually(f.T, "the handler to run", func() bool { return len(f.handled()) >= n })
	return f.handled()
}

// wantBodies checks the bodies that handlers have been given, in order.
func (f *fixture) wantBodies(want string) {
	f.Helper()
	var bodies []string
	for _, d := range f.handled() {
		bodies = append(bodies, string(d.Body))
	}
	if got := strings.Join(bodies, " "); got != want {
		f.Errorf("handlers got %q, want %q", got, want)
	}
}

// labelled is a message with the id of some other ledger.
func (f *fixture) labelled(body string) (message.ID, amqp.Publishing) {
	at := f.ledger.Now()
	id := message.NewID(at, message.Origin{1}, message.Seq(at))
	return id, amqp.Publishing{Body: []byte(body), Headers: amqp.Table{message.IDHeader: id.String()}}
}

func (f *fixture) send(body string) message.ID {
	id, publishing := f.labelled(body)
	f.Publish("", "work", publishing)
	return id
}

// await waits until a message's events are exactly these.
func (f *fixture) await(id message.ID, want string) (item *ledger.Item) {
	f.Helper()
	var got string
	defer func() {
		if got != want {
			f.Logf("its events are %q", got)
		}
	}()
	testkit.Eventually(f.T, want, func() bool {
		var kinds []string
		if item, _ = f.ledger.Get(f.Context(), id); item != nil {
			for _, e := range item.Events {
				kinds = append(kinds, e.Kind.String())
			}
		}
		got = strings.Join(kinds, " ")
		return got == want
	})
	return item
}

func (f *fixture) awaitStates(state message.State, n int) {
	f.Helper()
	testkit.Eventually(f.T, "messages to be "+state.String(), func() bool {
		states, err := f.ledger.States(f.Context())
		return err == nil && states[state] == n
	})
}

func (f *fixture) awaitNotice(text string) {
	f.Helper()
	testkit.Eventually(f.T, "a notice of "+text, func() bool {
		notices, _ := f.ledger.Notices(f.Context(), 100)
		return slices.ContainsFunc(notices, func(n ledger.Notice) bool { return strings.Contains(n.Text, text) })
	})
}

func (f *fixture) awaitDepth(queue string, n int) {
	f.Helper()
	testkit.Eventually(f.T, "the depth of "+queue, func() bool { return f.Depth(queue) == n })
}

// wantDepths checks, once the consumer has stopped, what was left unanswered and what was rejected.
func (f *fixture) wantDepths(work, dlq int) {
	f.Helper()
	f.awaitDepth("work", work)
	f.awaitDepth("dlq", dlq)
}

func (f *fixture) stored(leg *message.Leg) message.Content {
	f.Helper()
	content, err := f.ledger.Content(f.Context(), leg.Copy.Content)
	f.must(err)
	return content
}

// breakLedger makes the ledger refuse every commit, as a full disk does.
func (f *fixture) breakLedger() (mend func()) {
	return testkit.RefuseInserts(f.T, f.dir, "journal")
}

// gate holds handlers back until it is opened, or they are cancelled.
type gate chan struct{}

func (g gate) pass(ctx context.Context, _ Delivery) error {
	select {
	case <-g:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
