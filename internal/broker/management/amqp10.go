package management

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
)

// AMQP10Queues lists a vhost's queues that have an AMQP 1.0 consumer, some seconds late. It fails if the broker's
// metrics collector is off.
func (c *Client) AMQP10Queues(ctx context.Context, vhost string) (queues []string, err error) {
	consumers, err := get[[]struct {
		Tag     string `json:"consumer_tag"`
		Queue   struct{ Name string }
		Channel json.RawMessage `json:"channel_details"`
	}](ctx, c, "columns=consumer_tag,queue.name,channel_details", "consumers", vhost)
	for _, consumer := range consumers {
		var channel struct{ Name string }
		_ = json.Unmarshal(consumer.Channel, &channel) // No channel is described by an empty list.
		// The broker does not say a consumer's protocol. RabbitMQ 4 gives one of AMQP 1.0 no channel, and the number
		// of its link as a tag. The plugin of RabbitMQ 3 makes the tag "ctag-" and that number's four bytes.
		_, notNumber := strconv.ParseUint(consumer.Tag, 10, 32)
		plugin := len(consumer.Tag) == len("ctag-")+4 && consumer.Tag[:len("ctag-")+1] == "ctag-\x00"
		if (notNumber == nil && channel.Name == "" || plugin) && !slices.Contains(queues, consumer.Queue.Name) {
			queues = append(queues, consumer.Queue.Name)
		}
	}
	return queues, err
}
