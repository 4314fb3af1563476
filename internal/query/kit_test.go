package query_test

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

// shop is a real ledger with the keys order and customer, and a viewer's reader of it.
type shop struct {
	*query.Reader
	t      *testing.T
	ledger *ledger.Ledger
	keys   query.Keys
}

func newShop(t *testing.T) *shop {
	s := &shop{t: t}
	s.ledger = testkit.Must(ledger.Open(t.Context(), t.TempDir(), ledger.Options{NoContent: testkit.Must(pattern.ParseList([]string{"private"}))}))
	t.Cleanup(func() { testkit.OK(t, s.ledger.Close()) })
	s.keys.Replace(map[string][]string{"order": {"body.order", "body.orders.id", "header.order-id"}, "customer": {"body.customer"}})
	s.Reader = testkit.Must(query.New(query.Parts{Ledger: s.ledger, Keys: &s.keys}).As(actor.Actor{Role: actor.Viewer}))
	return s
}

// index runs the indexer until the test ends.
func (s *shop) index() {
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() { testkit.OK(s.t, s.IndexKeys(ctx)) })
	s.t.Cleanup(func() { cancel(); running.Wait() })
}

// erase carries out the erasure of one message.
func (s *shop) erase(id message.ID) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() { s.ledger.RunErasures(ctx, nil) })
	defer running.Wait()
	defer cancel()
	n := ledger.NewJob{Selection: &ledger.Selection{}, Stage: ledger.Stage{Erasure: &ledger.Erasure{}}}
	item := testkit.Must(s.ledger.Get(ctx, id))
	n.Selection.Add(item, item.Summary.Lead())
	job := testkit.Must(s.ledger.StartErasure(ctx, n, nil))
	testkit.Eventually(s.t, "the erasure", func() bool { return testkit.Must(s.ledger.Job(ctx, job.ID)).State.Over() })
}

func content(body string, headers ...wire.Field) *message.Content {
	return &message.Content{Properties: testkit.Must(wire.Properties{Headers: headers}.Append(nil)), Body: []byte(body)}
}

func header(name, value string) wire.Field { return wire.Field{Key: name, Value: wire.String(value)} }

func (s *shop) record(envelope message.Envelope, c *message.Content, events ...message.Event) message.ID {
	envelope.At, envelope.VHost = s.ledger.Now(), "/"
	entries := []ledger.Entry{{ID: s.ledger.NewID(envelope.At), Envelope: &envelope, Content: c}}
	for _, e := range events {
		e.At = s.ledger.Now()
		entries = append(entries, ledger.Entry{ID: entries[0].ID, Event: e})
	}
	s.ledger.Record(entries...)
	return entries[0].ID
}

// add records a message that billing consumed.
func (s *shop) add(messageID, body string, headers ...wire.Field) message.ID {
	return s.record(message.Envelope{MessageID: messageID}, content(body, headers...), message.Event{Kind: message.Consumed, Queue: "billing"})
}

func names(items []*query.Item) string {
	var all []string
	for _, item := range items {
		all = append(all, item.MessageID)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func (s *shop) list(conditions url.Values) (items []*query.Item) {
	s.t.Helper()
	filter := testkit.Must(s.Filter(conditions))
	for listing := (query.Listing{}); ; {
		listing = testkit.Must(s.List(s.t.Context(), filter, listing.Next, 1000))
		if items = append(items, listing.Items...); listing.Next == 0 {
			return items
		}
	}
}

// finds checks which messages each query string selects.
func (s *shop) finds(cases map[string]string) {
	s.t.Helper()
	for conditions, want := range cases {
		if got := names(s.list(testkit.Must(url.ParseQuery(conditions)))); got != want {
			s.t.Errorf("%s finds %q, want %q", conditions, got, want)
		}
	}
}
