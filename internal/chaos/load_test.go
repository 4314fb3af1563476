//go:build linux

package chaos

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/time/rate"

	"github.com/tracker/tracker/internal/message"
)

const (
	batchSize = 50
	// maxBacklog holds publishers back when consumers fall behind, which bounds the broker's backlog.
	// On PostgreSQL it is less, since each rolling restart waits for it to clear.
	maxBacklog, maxSharedBacklog = 50_000, 10_000
	// reconnectPause is a client's wait after any failure.
	reconnectPause = 100 * time.Millisecond
	// patience is how long a call with an idempotency key waits for its answer. It is less than a takeover, so that calls overlap.
	patience = 2 * time.Second
)

// pacer returns a function that waits for the next batch's turn, and reports false once ctx has ended.
func (w *world) pacer(ctx context.Context, share float64) func() bool {
	limiter := rate.NewLimiter(rate.Limit(share*float64(w.rate)), batchSize)
	most := maxBacklog
	if w.cluster != nil {
		most = maxSharedBacklog
	}
	return func() bool {
		// A full disk keeps accepted messages from being sent, and the wire tap must be seen to work all the same.
		for w.book.backlog() > most && !w.server.disk.full.Load() && ctx.Err() == nil {
			pause(ctx, reconnectPause)
		}
		return limiter.WaitN(ctx, batchSize) == nil
	}
}

func (w *world) publishByAPI(ctx context.Context) {
	for turn := w.pacer(ctx, 0.45/float64(len(w.servers))); turn(); {
		key := ""
		if w.cluster != nil {
			key = rand.Text()
		}
		if w.postBatch(ctx, w.anyAPI, key) != nil {
			pause(ctx, reconnectPause)
		}
	}
}

func (w *world) anyAPI() string { return "http://" + w.anyServer().apiRelay.Addr() }

// postBatch repeats a call only under an idempotency key, so every duplicate is Tracker's or the broker's.
// The key is also the messages' correlation id, by which a relay can know them. next says where each call goes.
func (w *world) postBatch(ctx context.Context, next func() string, key string) error {
	type outgoing struct {
		Exchange    string         `json:"exchange"`
		RoutingKey  string         `json:"routing_key"`
		MessageID   string         `json:"message_id"`
		Correlation string         `json:"correlation_id,omitempty"`
		ContentType string         `json:"content_type"`
		Mode        uint8          `json:"delivery_mode"`
		Headers     map[string]any `json:"headers"`
		Body        []byte         `json:"body_base64"`
	}
	orders := w.book.offer(byAPI, batchSize)
	var batch []outgoing
	for _, o := range orders {
		p := o.publishing()
		batch = append(batch, outgoing{exchange, keyOf(o.queue), p.MessageId, key, p.ContentType, p.DeliveryMode, p.Headers, p.Body})
	}
	var accepted struct{ IDs []message.ID }
	call := func(limit time.Duration) error {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return w.postOnce(ctx, next()+"/api/v1/publish", key, map[string][]outgoing{"messages": batch}, &accepted)
	}
	limit := waitLimit
	if key != "" {
		limit = patience
	}
	err := call(limit)
	// After a call with no answer, a refusal of the next says nothing of the messages.
	wasRefused := errors.Is(err, errRefused)
	for key != "" && err != nil && !wasRefused && pause(ctx, reconnectPause) {
		err = call(2 * limit)
	}
	for i, o := range orders {
		if err == nil {
			w.book.tell(o, safe, accepted.IDs[i])
		} else if wasRefused {
			w.book.tell(o, refused, message.ID{})
		}
	}
	return err
}

var errRefused = errors.New("refused")

func (w *world) post(ctx context.Context, url string, request, response any) error {
	return w.postOnce(ctx, url, "", request, response)
}

func (w *world) postOnce(ctx context.Context, url, key string, request, response any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	r.Header.Set("Authorization", "Bearer "+w.server.api.Token)
	if r.Close = true; key != "" {
		r.Header.Set("Idempotency-Key", key)
	}
	answer, err := (&http.Client{Timeout: waitLimit, Transport: &http.Transport{}}).Do(r)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if body, err = io.ReadAll(answer.Body); err != nil {
		return err
	}
	if answer.StatusCode != http.StatusOK {
		return fmt.Errorf("%w: %s: %s", errRefused, answer.Status, body)
	}
	return json.Unmarshal(body, response)
}

func (w *world) publishByTap(ctx context.Context) {
	w.publish(ctx, byTap, 0.5/float64(len(w.servers)), w.anyTap)
}

func (w *world) publishDirectly(ctx context.Context) { w.publish(ctx, direct, 0.05, w.broker.anyNode) }

// publish keeps several batches unconfirmed, so that a fault finds some at every stage.
func (w *world) publish(ctx context.Context, way way, share float64, address func() string) {
	type flight struct {
		order
		*amqp.DeferredConfirmation
	}
	for turn := w.pacer(ctx, share); pause(ctx, reconnectPause); {
		connected, hangUp := context.WithCancel(ctx)
		flights, answered := make(chan flight, 10*batchSize), make(chan struct{})
		go func() {
			defer close(answered)
			for f := range flights {
				impatience := time.AfterFunc(waitLimit/4, hangUp)
				told := unanswered
				if acked, _ := f.WaitContext(connected); acked || f.Acked() {
					told = safe
				}
				w.book.tell(f.order, told, message.ID{})
				impatience.Stop()
			}
		}()
		_ = session(connected, address(), func(_ *amqp.Connection, ch *amqp.Channel) error { // Any error leads to a new connection.
			err := ch.Confirm(false)
			for err == nil && turn() {
				for i := 0; i < batchSize && err == nil; i++ {
					o := w.book.offer(way, 1)[0]
					var confirmation *amqp.DeferredConfirmation
					if confirmation, err = ch.PublishWithDeferredConfirm(exchange, keyOf(o.queue), false, false, o.publishing()); err == nil {
						flights <- flight{o, confirmation}
					}
				}
			}
			return err
		})
		hangUp()
		close(flights)
		<-answered
	}
}

func (w *world) consumeTapped(ctx context.Context) {
	w.consume(ctx, tappedQueue, w.anyTap)
}

func (w *world) consumePlain(ctx context.Context) { w.consume(ctx, plainQueue, w.broker.anyNode) }

func (w *world) consume(ctx context.Context, queue string, address func() string) {
	for pause(ctx, reconnectPause) {
		_ = session(ctx, address(), func(_ *amqp.Connection, ch *amqp.Channel) error { // Any error leads to a new connection.
			if err := ch.Qos(500, 0, false); err != nil {
				return err
			}
			deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
			if err != nil {
				return err
			}
			for d := range deliveries {
				// A failed answer ends the deliveries too.
				if w.book.receive(queue, &d) {
					_ = d.Ack(false)
				} else {
					_ = d.Reject(false)
				}
			}
			return nil
		})
	}
}

// operate replays whatever has died in a queue. Failed publishes are left, for the account to judge.
func (w *world) operate(ctx context.Context) {
	for pause(ctx, 500*time.Millisecond) {
		w.resumeCapture(ctx)
		for _, queue := range []string{tappedQueue, plainQueue} {
			request := map[string]any{"filter": map[string]string{"state": "dead", "queue": queue}, "canary": false, "reason": "fault test"}
			_ = w.post(ctx, w.anyServer().api.Base+"/api/v1/replays", request, new(struct{})) // What is not replayed now is at the next turn.
		}
		_, _ = w.service.api.Try(http.MethodPost, "/api/v1/replays", strings.NewReader(`{"filter":{"state":"dead"},"canary":false,"reason":"fault test"}`))
	}
}

// resumeCapture does what Tracker asks of an admin once three connections in a row have been cut before a commit.
func (w *world) resumeCapture(ctx context.Context) {
	answer, err := w.anyServer().api.Try(http.MethodGet, "/api/v1/captures", nil)
	if err != nil || !strings.Contains(answer.Body, `"state":"halted"`) {
		return
	}
	if w.post(ctx, w.anyServer().api.Base+"/api/v1/captures/start", map[string]string{"queue": deadQueue}, new(struct{})) == nil {
		w.t.Logf("%s  capture had halted: %s", clock(now()), answer.Body)
		w.resumed.Add(1)
	}
}
