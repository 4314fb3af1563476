package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

const (
	defaultAttempts     = 5
	defaultRetryDelay   = time.Second
	defaultDrainTimeout = 10 * time.Second
	defaultMarkLifetime = 24 * time.Hour
	defaultAdaptEvery   = 5 * time.Second
	// prefetchPerHandler keeps a handler busy, yet lets it take a minute a message within the broker's timeout.
	prefetchPerHandler = 20

	longestRetryDelay = time.Minute
	// longestRetrying leaves room within the 30 minutes after which a broker takes back an unanswered delivery.
	longestRetrying = 15 * time.Minute
)

// Delivery is one message as a handler sees it.
type Delivery struct {
	ID                   message.ID
	Exchange, RoutingKey string
	Properties           wire.Properties
	// Body is the handler's own copy.
	Body []byte
	// Attempt counts the handler's runs for this delivery, from 1.
	Attempt int
	// Redelivered reports that the broker has delivered the message before.
	Redelivered bool
}

// Options describe a consumer. The public ConsumerOptions explains them, and zero means the default.
type Options struct {
	Queue  string
	Handle func(context.Context, Delivery) error

	Name                  string
	Concurrency           int
	Prefetch, MaxPrefetch int
	Attempts              int
	RetryDelay            time.Duration
	DrainTimeout          time.Duration

	Idempotent   bool
	Key          func(Delivery) string
	MarkLifetime time.Duration

	// AdaptEvery is how often an adaptive prefetch is reconsidered.
	AdaptEvery time.Duration
}

func (o Options) withDefaults() Options {
	o.Name = cmp.Or(o.Name, o.Queue)
	o.Concurrency = cmp.Or(o.Concurrency, 1)
	if o.MaxPrefetch != 0 {
		o.Prefetch = cmp.Or(o.Prefetch, min(2*o.Concurrency, o.MaxPrefetch))
	}
	o.Prefetch = cmp.Or(o.Prefetch, min(prefetchPerHandler*o.Concurrency, math.MaxUint16))
	o.MaxPrefetch = cmp.Or(o.MaxPrefetch, o.Prefetch)
	o.Attempts = cmp.Or(o.Attempts, defaultAttempts)
	o.RetryDelay = cmp.Or(o.RetryDelay, defaultRetryDelay)
	o.DrainTimeout = cmp.Or(o.DrainTimeout, defaultDrainTimeout)
	o.MarkLifetime = cmp.Or(o.MarkLifetime, defaultMarkLifetime)
	o.AdaptEvery = cmp.Or(o.AdaptEvery, defaultAdaptEvery)
	return o
}

func (o Options) check() error {
	switch {
	case o.Queue == "":
		return errors.New("it needs the name of a queue")
	case o.Handle == nil:
		return errors.New("it needs a handler")
	}
	return cmp.Or(
		wire.CheckName("the queue's name", o.Queue),
		wire.CheckName("Name", o.Name),
		checkRange("Concurrency", o.Concurrency, 1),
		checkRange("Prefetch", o.Prefetch, o.Concurrency),
		checkRange("MaxPrefetch", o.MaxPrefetch, o.Prefetch),
		checkRange("Attempts", o.Attempts, 1),
		checkDuration("RetryDelay", o.RetryDelay),
		checkDuration("DrainTimeout", o.DrainTimeout),
		checkDuration("Idempotency.For", o.MarkLifetime),
		o.checkRetrying(),
	)
}

func checkRange(name string, value, least int) error {
	if value < least || value > math.MaxUint16 {
		return fmt.Errorf("%s must be from %d to %d, not %d", name, least, math.MaxUint16, value)
	}
	return nil
}

// checkDuration catches a bare number, which Go takes for nanoseconds.
func checkDuration(name string, value time.Duration) error {
	if value < time.Millisecond {
		return fmt.Errorf("%s must be at least 1ms, not %v", name, value)
	}
	return nil
}

func (o Options) checkRetrying() error {
	var total time.Duration
	for attempt := 1; attempt < o.Attempts; attempt++ {
		if total += o.delayAfter(attempt); total > longestRetrying {
			return fmt.Errorf("%d Attempts with a RetryDelay of %v would hold a message for over %v, and the broker would take it back; use at most %d",
				o.Attempts, o.RetryDelay, longestRetrying, attempt)
		}
	}
	return nil
}

// delayAfter doubles with each failed attempt, up to a minute.
func (o Options) delayAfter(attempt int) time.Duration {
	delay := o.RetryDelay
	for ; attempt > 1 && delay < longestRetryDelay; attempt-- {
		delay = min(2*delay, longestRetryDelay)
	}
	return delay
}
