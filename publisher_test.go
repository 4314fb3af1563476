package tracker_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func openOn(t *testing.T, url string, config tracker.Config) *tracker.Tracker {
	t.Helper()
	config.AMQP, config.Logger = []string{url}, slog.New(slog.DiscardHandler)
	if config.Data == "" && config.Ledger == "" {
		config.Data = t.TempDir()
	}
	opened, err := tracker.Open(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := opened.Close(); err != nil {
			t.Error(err)
		}
	})
	return opened
}

func TestThreeWaysToWait(t *testing.T) {
	t.Parallel()
	vhost := testkit.NewVHost(t)
	vhost.DeclareQueue("q", nil)
	opened := openOn(t, vhost.URL, tracker.Config{})
	publisher, ctx := opened.Publisher(), t.Context()

	sent := amqp.Publishing{
		Headers: amqp.Table{"small": int16(7), "raw": []byte{0}}, ContentType: "a", ContentEncoding: "b", Priority: 3, CorrelationId: "c",
		ReplyTo: "d", Expiration: "600000", MessageId: "e", Timestamp: time.Unix(1700000000, 0), Type: "f", UserId: "guest", AppId: "g", Body: []byte("h"),
	}
	id, err := publisher.Publish(ctx, tracker.Message{RoutingKey: "q", Publishing: sent})
	if err != nil {
		t.Fatal(err)
	}
	d := vhost.Collect("q", 1)[0]
	if d.Headers["x-tracker-id"] != id.String() || len(sent.Headers) != 2 {
		t.Errorf("delivered %v from %v", d.Headers, sent.Headers)
	}
	delete(d.Headers, "x-tracker-id")
	if diff := cmp.Diff(sent, amqp.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, Priority: d.Priority, CorrelationId: d.CorrelationId,
		ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}); diff != "" {
		t.Error(diff)
	}

	results, err := publisher.PublishBatch(ctx, []tracker.Message{{RoutingKey: "q"}, {RoutingKey: "nobody"}, {Exchange: "missing"}})
	var returned, refused *tracker.UnconfirmedError
	if err != nil || results[0].Err != nil || !errors.As(results[1].Err, &returned) || !errors.As(results[2].Err, &refused) ||
		returned.State != tracker.StateLost || refused.State != tracker.StateDead || refused.ID != results[2].ID {
		t.Errorf("batch: %+v, %v", results, err)
	}
	if _, err := publisher.Publish(ctx, tracker.Message{Publishing: amqp.Publishing{Headers: amqp.Table{"odd": struct{}{}}}}); err == nil ||
		!strings.Contains(err.Error(), "odd") || errors.As(err, &refused) {
		t.Errorf("an unusable header: %v", err)
	}

	// Close sends what was never waited for, a batch that is not full included.
	future, err := publisher.PublishAsync(ctx, tracker.Message{RoutingKey: "q"})
	batched, batchErr := publisher.Batcher(tracker.BatchLimits{Delay: time.Hour}).PublishAsync(ctx, tracker.Message{RoutingKey: "q"})
	if err := errors.Join(err, batchErr, opened.Close()); err != nil {
		t.Fatal(err)
	}
	for _, f := range []*tracker.Future{future, batched} {
		if id, err := f.Wait(ctx); err != nil || id.IsZero() {
			t.Errorf("Wait = %v, %v", id, err)
		}
	}
	if _, err := publisher.Publish(ctx, tracker.Message{RoutingKey: "q"}); !errors.Is(err, tracker.ErrClosed) || vhost.Depth("q") != 3 {
		t.Errorf("after Close: %v, with %d queued", err, vhost.Depth("q"))
	}
}

func TestABufferMayBeReusedAtOnce(t *testing.T) {
	t.Parallel()
	vhost := testkit.NewVHost(t)
	vhost.DeclareQueue("q", nil)
	publisher, buffer := openOn(t, vhost.URL, tracker.Config{}).Publisher(), make([]byte, 200_000)
	body := func(n int) []byte { return bytes.Repeat([]byte{byte(n)}, len(buffer)) }
	m := tracker.Message{RoutingKey: "q", Publishing: amqp.Publishing{Body: buffer}}
	testkit.Must(publisher.Publish(t.Context(), m)) // From now on it is connected, and sends from memory.
	const count = 20
	for n := 1; n < count; n++ {
		copy(buffer, body(n))
		testkit.Must(publisher.PublishAsync(t.Context(), m))
	}
	for n, d := range vhost.Collect("q", count) {
		if !bytes.Equal(d.Body, body(n)) {
			t.Errorf("body %d changed", n)
		}
	}
}

func TestPublishWhileTheBrokerIsDownSaysThatItWasAccepted(t *testing.T) {
	t.Parallel()
	vhost := testkit.NewVHost(t)
	vhost.DeclareQueue("q", nil)
	relay := testkit.NewRelay(t, vhost.Addr)
	relay.Refuse(true)
	publisher := openOn(t, vhost.URLVia(relay.Addr()), tracker.Config{}).Publisher()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	id, err := publisher.Publish(ctx, tracker.Message{RoutingKey: "q"})
	if pending := (*tracker.UnconfirmedError)(nil); !errors.As(err, &pending) || pending.State != tracker.StatePending || !errors.Is(err, context.DeadlineExceeded) {
		t.Fatal(err)
	}
	if relay.Refuse(false); vhost.Collect("q", 1)[0].MessageId != id.String() {
		t.Error("another message arrived")
	}
}

func TestBadConfigNamesItsCause(t *testing.T) {
	t.Parallel()
	url, file := testkit.NewVHost(t).URL, filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for words, config := range map[string]tracker.Config{
		"no data folder": {AMQP: []string{url}},
		"data folder":    {AMQP: []string{url}, Data: file},
		"URL":            {Data: t.TempDir()},
		"retry step":     {AMQP: []string{url}, Data: t.TempDir(), Retry: "30:100"},
		"its unit":       {AMQP: []string{url}, Data: t.TempDir(), Retention: tracker.Retention{Bytes: 10}},
		"needs a folder": {AMQP: []string{url}, Data: t.TempDir(), Backups: tracker.Backups{Every: time.Hour}},
	} {
		if _, err := tracker.Open(t.Context(), config); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: %v", words, err)
		}
	}
}

func TestScheduledBackupsKeepTheNewest(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "ledger-29990101T000000.000Z.db"), nil, 0o600); err != nil { // From a clock that was wrong.
		t.Fatal(err)
	}
	opened := openOn(t, testkit.NewVHost(t).URL, tracker.Config{Backups: tracker.Backups{Dir: dir, Every: 10 * time.Millisecond, Keep: 2}})
	seen := map[string]bool{}
	list := func() []string {
		files, _ := filepath.Glob(filepath.Join(dir, "ledger-20*.db"))
		return files
	}
	testkit.Eventually(t, "four backups", func() bool {
		for _, file := range list() {
			seen[file] = true
		}
		return len(seen) >= 4
	})
	if err := opened.Close(); err != nil {
		t.Fatal(err)
	}
	// One more can remain if Close came between a backup and the removal of the oldest.
	if kept := list(); len(kept) < 2 || len(kept) > 3 || slices.Contains(kept, slices.Min(slices.Collect(maps.Keys(seen)))) {
		t.Errorf("kept %v of %v", kept, seen)
	}
}
