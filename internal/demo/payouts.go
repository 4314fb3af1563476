package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	amqp "github.com/rabbitmq/amqp091-go"
)

const payoutTries = 3

// payOut retries as home-made code does: it publishes a copy to a delay queue, or in the end to an error queue, and acks.
func (s *shop) payOut(ctx context.Context, ch *amqp.Channel, d amqp.Delivery) error {
	var o order
	if err := json.Unmarshal(d.Body, &o); err != nil {
		return d.Reject(false)
	}
	retries, _ := d.Headers["x-retry-count"].(int32)
	var failure string
	switch {
	case !s.cured.Load() && o.every(5):
		failure = fmt.Sprintf("pay the seller of order %d: the bank timed out", o.Number)
	case retries == 0 && o.every(2):
		failure = fmt.Sprintf("pay the seller of order %d: the bank is busy", o.Number)
	default:
		return d.Ack(false)
	}
	headers, to := amqp.Table{}, payoutRetries
	maps.Copy(headers, d.Headers)
	if headers["x-error"] = failure; retries+1 < payoutTries {
		headers["x-retry-count"] = retries + 1
	} else {
		headers["x-original-queue"], to = s.name(payoutQueue), failedPayouts
	}
	again := o.publishing(payoutDue)
	again.Headers, again.Body = headers, d.Body
	if err := ch.PublishWithContext(ctx, "", s.name(to), true, false, again); err != nil {
		return err
	}
	return d.Ack(false)
}
