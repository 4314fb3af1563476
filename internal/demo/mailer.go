package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/secreturl"
)

// throughTap is the broker's URL with the wire tap's address. Any TLS is then the tap's business.
func throughTap(brokerURL string, tap net.Addr) (string, error) {
	broker, err := secreturl.Parse(brokerURL, "amqp", "amqps")
	if err != nil {
		return "", fmt.Errorf("the AMQP URL: %w", err)
	}
	broker.Scheme, broker.Host, broker.RawQuery = "amqp", tap.String(), ""
	return broker.String(), nil
}

// mail is a service that knows nothing of Tracker: a plain AMQP client whose URL names the wire tap.
// What it rejects, the broker dead-letters, and Tracker captures. It pays sellers out too.
func (s *shop) mail(ctx context.Context) error {
	var backoff link.Backoff
	for {
		if err := s.onTap(ctx, "back-office", func(ch *amqp.Channel) error { return s.mailOnce(ctx, ch) }); ctx.Err() == nil {
			s.log.Warn("the mailer lost its connection", "error", err)
		}
		if backoff.Wait(ctx) != nil {
			return nil
		}
	}
}

func (s *shop) mailOnce(ctx context.Context, ch *amqp.Channel) error {
	deliveries, err := ch.Consume(s.name(emailQueue), "mailer", false, false, false, false, nil)
	if err != nil {
		return err
	}
	payouts, err := ch.Consume(s.name(payoutQueue), "payouts", false, false, false, false, nil)
	for err == nil {
		select {
		case o := <-s.receipts:
			err = ch.PublishWithContext(ctx, s.name(shopExchange), emailWanted, true, false, o.publishing(emailWanted))
			if err == nil {
				err = ch.PublishWithContext(ctx, s.name(shopExchange), payoutDue, true, false, o.publishing(payoutDue))
			}
		case d, open := <-payouts:
			if !open {
				return amqp.ErrClosed
			}
			err = s.payOut(ctx, ch, d)
		case d, open := <-deliveries:
			if !open {
				return amqp.ErrClosed
			}
			err = s.sendEmail(d)
		}
	}
	return err
}

func (s *shop) sendEmail(d amqp.Delivery) error {
	var o order
	if json.Unmarshal(d.Body, &o) != nil || !s.cured.Load() && o.every(7) {
		return d.Reject(false)
	}
	return d.Ack(false)
}

func hangUp(connection *amqp.Connection) {
	_ = connection.CloseDeadline(time.Now().Add(time.Second)) // It is gone either way.
}
