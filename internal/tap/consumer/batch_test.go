package consumer

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

func (f *fixture) batch(bodies ...string) (message.ID, amqp.Publishing) {
	id, publishing := f.labelled("")
	publishing.MessageId = "shared"
	publishing.Headers[wire.BatchFormatHeader], publishing.Headers[wire.BatchSizeHeader] = wire.BatchFormat, len(bodies)
	for _, body := range bodies {
		publishing.Body = wire.AppendBatch(publishing.Body, []byte(body))
	}
	return id, publishing
}

func TestOnlyTheFailedPartsOfABatchDie(t *testing.T) {
	f := newFixture(t)
	var cured atomic.Bool
	stop := f.start(Options{Idempotent: true, Key: byMessageID, Handle: func(_ context.Context, d Delivery) error {
		if string(d.Body) == "bad" && !cured.Load() {
			return Permanent(errors.New("boom"))
		}
		return nil
	}})
	id, publishing := f.batch("a", "bad", "a", "bad")
	f.Publish("", "work", publishing)
	if remark := f.await(id, "delivered consumed").Events[1].Reason; !strings.HasPrefix(remark, "2 of the batch's 4") {
		t.Errorf("the batch says %q", remark)
	}
	f.wantBodies("a bad a bad")

	cured.Store(true)
	failed := []message.ID{f.handled()[1].ID, f.handled()[3].ID}
	var replays []amqp.Publishing
	for _, part := range failed {
		item := f.await(part, "delivered rejected")
		if item.Parent != id || !item.Summary.Held() {
			t.Errorf("stored %+v", item)
		}
		content := f.stored(item.Summary.Lead())
		properties, err := wire.ParseProperties(content.Properties)
		f.must(err)
		f.replayed(part, message.Event{Queue: "work"})
		replays = append(replays, amqp.Publishing{MessageId: properties.MessageID, Headers: properties.Headers.AMQP(), Body: content.Body})
	}
	f.Publish("", "work", replays...)
	for _, part := range failed {
		f.await(part, "delivered rejected replayed delivered consumed")
	}

	// A duplicate of the batch runs nothing, and a replay of it runs everything.
	f.Publish("", "work", publishing)
	f.await(id, "delivered consumed delivered consumed")
	f.wantBodies("a bad a bad bad bad")
	f.replayed(id, message.Event{Queue: "work"})
	f.Publish("", "work", publishing)
	f.awaitRuns(10)
	f.must(stop())
	f.wantDepths(0, 0)
}

func TestAKeyFromTheBodyFindsDuplicatesAcrossBatches(t *testing.T) {
	f := newFixture(t)
	f.start(Options{Idempotent: true, Key: func(d Delivery) string { return string(d.Body) }})
	for _, bodies := range [][]string{{"a", "b", "a"}, {"b", "c"}} {
		id, publishing := f.batch(bodies...)
		f.Publish("", "work", publishing)
		f.await(id, "delivered consumed")
	}
	f.await(f.send("c"), "delivered skipped")
	f.wantBodies("a b c")
}

func TestAnUnfinishedBatchComesBackWhole(t *testing.T) {
	f := newFixture(t)
	f.start(Options{Idempotent: true, RetryDelay: time.Minute, Handle: func(_ context.Context, d Delivery) error {
		if string(d.Body) == "b" && !d.Redelivered {
			return errors.New("not yet")
		}
		return nil
	}})
	id, publishing := f.batch("a", "b")
	f.Publish("", "work", publishing)
	parts := f.awaitRuns(2)
	f.await(parts[0].ID, "delivered consumed")
	f.await(parts[1].ID, "delivered requeued")
	f.relay.Cut()
	f.await(id, "delivered requeued redelivered consumed")
	f.await(parts[0].ID, "delivered consumed redelivered skipped")
	f.await(parts[1].ID, "delivered requeued redelivered consumed")
}

func TestADamagedBatchDiesWhole(t *testing.T) {
	f := newFixture(t)
	f.start(Options{})
	id, publishing := f.batch("a", "cut short")
	publishing.Body = publishing.Body[:len(publishing.Body)-1]
	f.Publish("", "work", publishing)
	if leg := f.await(id, "delivered rejected").Summary.Lead(); !strings.Contains(leg.Reason, "message 2 is cut short") || !leg.Held {
		t.Errorf("stored %+v", leg)
	}
	f.wantDepths(0, 1)
	f.wantBodies("")
}

func TestACompressedBatchIsSplit(t *testing.T) {
	f := newFixture(t)
	f.start(Options{Handle: func(context.Context, Delivery) error { return nil }})
	id, publishing := f.batch("a", "b")
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(publishing.Body)
	f.must(errors.Join(err, writer.Close()))
	publishing.Body, publishing.ContentEncoding, publishing.Headers["springAutoDecompress"] = packed.Bytes(), "gzip, UTF-8", true
	f.Publish("", "work", publishing)
	f.await(id, "delivered consumed")
	f.wantBodies("a b")
	if p := f.handled()[0].Properties; p.ContentEncoding != "UTF-8" || p.Headers.Has("springAutoDecompress") {
		t.Errorf("a part has the properties %+v", p)
	}
}
