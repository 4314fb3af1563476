package management

import (
	"context"
	"encoding/json"
	"errors"
)

// CountedQueue is a queue with its counts, which are some seconds old. A count that the broker did not give is nil:
// a new queue has none, and with the metrics collector off there are only Ready and Unacked.
type CountedQueue struct {
	Queue
	// State is "running", or such as "down", "crashed" or "minority".
	State       string
	Ready       *int    `json:"messages_ready"`
	Unacked     *int    `json:"messages_unacknowledged"`
	Subscribers *int    `json:"consumers"`
	Totals      *Totals `json:"message_stats"`
}

// Totals count messages since the broker's statistics began. They are absent until there has been traffic.
type Totals struct {
	Delivered   int64 `json:"deliver_get"`
	Acked       int64 `json:"ack"`
	AutoAcked   int64 `json:"deliver_no_ack"`
	GotAutoAck  int64 `json:"get_no_ack"`
	PublishedIn int64 `json:"publish_in"`
	In          Rate  `json:"publish_details"`
	Out         Rate  `json:"deliver_get_details"`
}

// Finished counts the messages that consumers have taken for good.
func (t *Totals) Finished() int64 { return t.Acked + t.AutoAcked + t.GotAutoAck }

// Rate is in messages a second.
type Rate struct{ Rate float64 }

// Counts lists the queues of every vhost that the user may see.
func (c *Client) Counts(ctx context.Context) ([]CountedQueue, error) {
	// enable_queue_totals has an effect only if the metrics collector is off.
	return get[[]CountedQueue](ctx, c, "enable_queue_totals=true&"+queueColumns+",state,messages_ready,messages_unacknowledged,message_stats", "queues")
}

// CountedExchange is an exchange with its Totals, of which only PublishedIn is set.
type CountedExchange struct {
	VHost, Name string
	Totals      Totals `json:"message_stats"`
}

// ExchangeCounts lists the exchanges of every vhost that the user may see.
func (c *Client) ExchangeCounts(ctx context.Context) ([]CountedExchange, error) {
	return get[[]CountedExchange](ctx, c, "columns=vhost,name,message_stats.publish_in", "exchanges")
}

// Alarm is a node's shortage of a resource, "memory" or "disk". While there is one, the whole cluster blocks publishers.
type Alarm struct{ Node, Resource string }

// Alarms lists the alarms that are in effect.
func (c *Client) Alarms(ctx context.Context) ([]Alarm, error) {
	check, err := get[struct {
		Status string
		Alarms []Alarm
	}](ctx, c, "", "health", "checks", "alarms")
	if err == nil && check.Status != "ok" && len(check.Alarms) == 0 {
		err = errors.New("the management API did not say whether there are alarms")
	}
	return check.Alarms, err
}

// Consumer is a subscription to a queue.
type Consumer struct {
	Tag     string `json:"consumer_tag"`
	Channel struct {
		User string
		// Connection is such as "10.0.0.7:51234 -> 10.0.0.2:5672".
		Connection string `json:"connection_name"`
	} `json:"channel_details"`
}

// Consumers lists a queue's consumers, some seconds late. With the metrics collector off there are none.
func (c *Client) Consumers(ctx context.Context, vhost, queue string) ([]Consumer, error) {
	details, err := get[struct {
		Consumers []json.RawMessage `json:"consumer_details"`
	}](ctx, c, "columns=consumer_details", "queues", vhost, queue)
	consumers := make([]Consumer, len(details.Consumers))
	for i, raw := range details.Consumers {
		_ = json.Unmarshal(raw, &consumers[i]) // A channel that has no statistics yet is described by an empty list.
	}
	return consumers, err
}
