package management

import (
	"context"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/wire"
)

// Stream is the Type of a queue that consumers cannot empty.
const Stream = "stream"

// Classic is the Type of a queue that has no delivery limit.
const Classic = "classic"

// Queue is a queue's settings and, some seconds late, its figures.
type Queue struct {
	VHost, Name string
	// Type is Classic, quorum or Stream.
	Type       string
	Exclusive  bool
	AutoDelete bool `json:"auto_delete"`
	// Messages counts the ready and the unacked.
	Messages, Consumers int
	Arguments           wire.Table
	// Policy names the queue's policy, and Definition is what its policies set.
	Policy     string
	Definition wire.Table `json:"effective_policy_definition"`
	// PolicyUnknown reports that the queue has a policy that could not be read. Only Client.Queue sets it.
	PolicyUnknown bool `json:"-"`
}

const queueColumns = "columns=vhost,name,type,exclusive,auto_delete,messages,consumers,arguments,policy,effective_policy_definition"

// setting is the value of an argument, named without its x-, or else of the policy's key.
func (q *Queue) setting(name string) wire.Value {
	if q.Arguments.Has("x-" + name) {
		return q.Arguments.Get("x-" + name)
	}
	return q.Definition.Get(name)
}

// DeadLetterExchange reports the queue's dead-letter exchange, which may be the default exchange "".
func (q *Queue) DeadLetterExchange() (exchange string, ok bool) {
	return q.setting("dead-letter-exchange").Text()
}

// DeadLetterKey reports the key that the queue gives its dead letters in place of their own.
func (q *Queue) DeadLetterKey() (key string, ok bool) {
	return q.setting("dead-letter-routing-key").Text()
}

// HasTTL reports whether the queue's messages expire.
func (q *Queue) HasTTL() bool { return q.setting("message-ttl").Type() != wire.TypeVoid }

// Limits gives the most messages and bytes that the queue holds. Each is void if it has no such limit.
func (q *Queue) Limits() (messages, bytes wire.Value) {
	return q.setting("max-length"), q.setting("max-length-bytes")
}

// TTL is how long the queue's messages wait at most, or zero if it has no limit.
func (q *Queue) TTL() time.Duration {
	ttl, _ := q.setting("message-ttl").Int()
	return time.Duration(ttl) * time.Millisecond
}

// Queues lists the queues of every vhost that the user may see. A new queue or policy may not show its Definition yet.
func (c *Client) Queues(ctx context.Context) ([]Queue, error) {
	return get[[]Queue](ctx, c, queueColumns, "queues")
}

// Queue describes one queue, with the policy that it has now.
func (c *Client) Queue(ctx context.Context, vhost, name string) (Queue, error) {
	queue, err := get[Queue](ctx, c, queueColumns, "queues", vhost, name)
	if err != nil {
		return Queue{}, err
	}
	// The policy in that answer comes from statistics, and is seconds old or absent. On 3.10 only a listing has the current one.
	only := url.QueryEscape("^" + regexp.QuoteMeta(name) + "$")
	page, err := get[struct{ Items []Queue }](ctx, c, "disable_stats=true&enable_queue_totals=true&page=1&use_regex=true&name="+only, "queues", vhost)
	if err != nil {
		return Queue{}, err
	}
	i := slices.IndexFunc(page.Items, func(q Queue) bool { return q.Name == name })
	if i < 0 {
		queue.PolicyUnknown = true
		return queue, nil
	}
	live := page.Items[i]
	if live.Policy != queue.Policy {
		queue.Policy, queue.Definition, queue.PolicyUnknown = live.Policy, nil, live.Policy != ""
	}
	if queue.Policy == "" {
		return queue, nil
	}
	policy, err := get[struct{ Definition wire.Table }](ctx, c, "", "policies", vhost, queue.Policy)
	if errors.Is(err, ErrDenied) { // Reading policies takes the policymaker tag.
		return queue, nil
	}
	// The definition from the statistics is kept as a fallback, since only it includes operator policies.
	queue.Definition, queue.PolicyUnknown = slices.Concat(policy.Definition, queue.Definition), false
	return queue, err
}

// Discards reports whether a queue is known to drop a rejected message, because it has no dead-letter exchange.
func (c *Client) Discards(ctx context.Context, vhost, name string) (bool, error) {
	queue, err := c.Queue(ctx, vhost, name)
	_, deadLetters := queue.DeadLetterExchange()
	return err == nil && !deadLetters && !queue.PolicyUnknown && queue.Type != Stream, err
}

// Binding routes an exchange's messages to a queue.
type Binding struct {
	VHost     string
	Exchange  string `json:"source"`
	Queue     string `json:"destination"`
	Kind      string `json:"destination_type"`
	Key       string `json:"routing_key"`
	Arguments wire.Table
}

// Bindings lists the bindings to every queue that the user may see, apart from the default exchange's.
func (c *Client) Bindings(ctx context.Context) ([]Binding, error) { return c.bindings(ctx, "bindings") }

// QueueBindings is Bindings for one queue.
func (c *Client) QueueBindings(ctx context.Context, vhost, queue string) ([]Binding, error) {
	return c.bindings(ctx, "queues", vhost, queue, "bindings")
}

func (c *Client) bindings(ctx context.Context, path ...string) ([]Binding, error) {
	bindings, err := get[[]Binding](ctx, c, "", path...)
	return slices.DeleteFunc(bindings, func(b Binding) bool { return b.Exchange == "" || b.Kind != "queue" }), err
}

// ExchangeType is an exchange's type, such as "topic".
func (c *Client) ExchangeType(ctx context.Context, vhost, name string) (string, error) {
	exchange, err := get[struct{ Type string }](ctx, c, "disable_stats=true", "exchanges", vhost, name)
	return exchange.Type, err
}
