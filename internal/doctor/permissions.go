package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/wire"
)

const (
	defaultExchange = message.DefaultExchange
	// timeout bounds the checks of one subject.
	timeout = 20 * time.Second
)

// right is one of RabbitMQ's three permissions.
type right string

const (
	configure right = "configure"
	write     right = "write"
	read      right = "read"
)

// need is a right on a name. RabbitMQ matches the name alone, whether it is a queue's or an exchange's.
type need struct {
	right right
	name  string
}

// try asks for something that needs the right and is also invalid. A broker checks the right first,
// so its refusal tells which, and nothing is done either way. Only an administrator may read permissions outright.
func (n need) try(ch *amqp.Channel) (err error) {
	switch n.right {
	case configure:
		_, err = ch.QueueDeclare(n.name, false, false, true, false, amqp.Table{"x-max-length": connectionName})
	case write:
		err = ch.QueueUnbind(n.name, connectionName, "", nil)
	case read:
		if err = ch.Qos(1, 0, false); err == nil {
			_, err = ch.Consume(n.name, connectionName, false, false, false, false, amqp.Table{"x-priority": connectionName})
		}
	}
	return err
}

func (n need) granted(ctx context.Context, node *link.Link) (bool, error) {
	err := node.Control(ctx, n.try)
	if closed, ok := errors.AsType[*link.CloseError](err); ok && closed.Cause == link.ChannelClosed {
		return closed.Code != amqp.AccessRefused || !strings.Contains(closed.Text, "access to queue"), nil
	}
	return err == nil, err
}

// require reports the needs that are not met, or else the text for success.
func (e *examination) require(ctx context.Context, subject, vhost string, needs []need, success string) bool {
	var missing []string
	err := e.connected(ctx, vhost, func(ctx context.Context, node *link.Link) error {
		for _, n := range needs {
			granted, err := n.granted(ctx, node)
			if err != nil {
				return err
			}
			if text := fmt.Sprintf("%s on %q", n.right, n.name); !granted && !slices.Contains(missing, text) {
				missing = append(missing, text)
			}
		}
		return nil
	})
	switch {
	case err != nil:
		e.say(Problem, subject, "cannot check the permissions: %v", err)
	case len(missing) > 0:
		e.say(Problem, subject, "the user %q lacks %s; grant that with rabbitmqctl set_permissions", e.dialer.User(), strings.Join(missing, ", "))
	default:
		e.say(OK, subject, "%s", success)
		return true
	}
	return false
}

// exists reports a problem unless look finds the name, or is not allowed to look for it.
func (e *examination) exists(ctx context.Context, subject, vhost, name string, look func(context.Context, *link.Link) error) bool {
	err := wire.CheckName("its name", name)
	if err == nil {
		err = e.connected(ctx, vhost, look)
	}
	if link.IsForbidden(err) {
		e.say(Note, subject, "cannot see whether it exists or what waits there: %v", err)
		return true
	}
	if closed, ok := errors.AsType[*link.CloseError](err); ok && closed.Code == amqp.NotFound {
		err = fmt.Errorf("it is not there; check the name and the vhost (%s)", closed.Text)
	}
	if err != nil {
		e.say(Problem, subject, "%v", err)
	}
	return err == nil
}

func (e *examination) connected(ctx context.Context, vhost string, use func(context.Context, *link.Link) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	node, err := e.dialer.Dial(ctx, vhost, connectionName, nil)
	if err != nil {
		return err
	}
	defer node.Close()
	return use(ctx, node)
}
