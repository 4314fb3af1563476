package scenario_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/tap/bodies"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/tap/wiretap"
	"github.com/tracker/tracker/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// tracker is Tracker's parts on one data folder, where they can be started again.
type tracker struct {
	t       *testing.T
	vhost   *testkit.VHost
	dir     string
	managed bool
	grace   time.Duration

	management *management.Client
	ledger     *ledger.Ledger
	replays    *replay.Service
	captures   *capture.Service
	// tapURL changes with each start.
	tapURL string
	stop   func()
}

func newTracker(t *testing.T, v *testkit.VHost) *tracker {
	k := &tracker{t: t, vhost: v, dir: t.TempDir(), stop: func() {}}
	t.Cleanup(func() { k.stop() })
	return k
}

// start stops what is running, so that nothing is left in memory.
func (k *tracker) start(captured ...string) {
	t := k.t
	t.Helper()
	k.stop()
	l := testkit.Must(ledger.Open(t.Context(), k.dir, ledger.Options{}))
	dialer := testkit.Must(link.NewDialer([]string{k.vhost.URL}, link.Options{}))
	seen := testkit.Must(checkup.Open(t.Context(), l))
	captures := capture.Options{Queues: captured, Interval: 500 * time.Millisecond}
	tap := wiretap.Options{Address: "127.0.0.1:0", Checkup: seen, Bodies: bodies.NewIndex(), Grace: cmp.Or(k.grace, time.Hour)}
	if k.managed {
		client := testkit.Must(management.New(k.vhost.ManagementURL, management.Options{}))
		k.management, captures.Management, tap.Discards = client, client, client.Discards
		// The broker fails a listing while another test deletes its vhost.
		testkit.Eventually(t, "the topology", func() bool { return seen.Topology.Read(t.Context(), client) == nil })
	}
	k.ledger, k.captures = l, testkit.Must(capture.New(l, dialer, captures))
	tap.Captures = k.captures.Active
	sender := publisher.NewPublisher(l, dialer, publisher.Options{Schedule: testkit.Must(publisher.ParseSchedule("50ms:100")), Bodies: tap.Bodies})
	k.replays = replay.New(l, sender, replay.Options{Topology: seen.Topology, Management: k.management})
	proxy := testkit.Must(wiretap.Listen(t.Context(), l, dialer, tap))
	k.tapURL = k.vhost.URLVia(proxy.Addr().String())

	ctx, cancel := context.WithCancel(context.Background())
	var parts errgroup.Group
	for _, run := range []func(context.Context) error{seen.Run, k.captures.Run, sender.Run, k.replays.Run, proxy.Run} {
		parts.Go(func() error { return run(ctx) })
	}
	k.stop = sync.OnceFunc(func() {
		cancel()
		if err := parts.Wait(); !errors.Is(err, context.Canceled) {
			testkit.OK(t, err)
		}
		testkit.OK(t, l.Close())
	})
}

func (k *tracker) items() (items []*ledger.Item) {
	k.t.Helper()
	for item, err := range k.ledger.Scan(k.t.Context(), ledger.Filter{}, ledger.OldestFirst) {
		testkit.OK(k.t, err)
		items = append(items, item)
	}
	return items
}

// taken counts the letters that have been captured.
func (k *tracker) taken() (n int) {
	for _, status := range k.captures.Status() {
		n += status.Taken
	}
	return n
}

func (k *tracker) logStories() {
	for _, item := range k.items() {
		var story []string
		for _, e := range item.Events {
			story = append(story, strings.TrimSpace(fmt.Sprintf("%s@%s %x %s%s %s", e.Kind, e.Queue, e.Flags, e.Source, e.Target, e.Reason)))
		}
		k.t.Logf("%s %s: %s", item.ID, item.Summary.State(), strings.Join(story, ", "))
	}
}
