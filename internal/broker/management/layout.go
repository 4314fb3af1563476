package management

import "context"

// Layout is the exchanges, queues and bindings of every vhost that the user may see.
type Layout struct {
	Exchanges []Exchange
	Queues    []StoredQueue
	// Bindings has those to exchanges too.
	Bindings []Binding
}

// Exchange is an exchange's settings.
type Exchange struct {
	VHost, Name, Type string
	Durable           bool
}

// StoredQueue is a queue with how it is stored.
type StoredQueue struct {
	Queue
	Durable bool
	// Members are the nodes of a quorum queue or stream, and Mirrors the further nodes of a classic one.
	Members []string
	Mirrors []string `json:"slave_nodes"`
}

// Expires reports whether the broker deletes the queue once it has gone unused for a time.
func (q *Queue) Expires() bool { return q.Arguments.Has("x-expires") || q.Definition.Has("expires") }

// Layout reads the broker's layout.
func (c *Client) Layout(ctx context.Context) (layout Layout, err error) {
	if layout.Exchanges, err = get[[]Exchange](ctx, c, "disable_stats=true&columns=vhost,name,type,durable", "exchanges"); err != nil {
		return Layout{}, err
	}
	if layout.Queues, err = get[[]StoredQueue](ctx, c, queueColumns+",durable,members,slave_nodes", "queues"); err != nil {
		return Layout{}, err
	}
	layout.Bindings, err = get[[]Binding](ctx, c, "", "bindings")
	return layout, err
}

// Depths counts the messages in each queue by asking the queues, so it works with the metrics collector off.
// Only VHost, Name and Messages are set.
func (c *Client) Depths(ctx context.Context) ([]Queue, error) {
	return get[[]Queue](ctx, c, "disable_stats=true&enable_queue_totals=true&columns=vhost,name,messages", "queues")
}
