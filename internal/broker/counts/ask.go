package counts

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/broker/topology"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/verdict"
	"github.com/tracker/tracker/internal/wire"
)

const (
	brokerTimeout = 4 * time.Second
	refusedFor    = 10 * time.Minute
	// missingFor is shorter, because a queue that was missing may be declared at any time.
	missingFor = 3 * time.Minute
	linkIdle   = time.Minute
)

var errClosed = errors.New("Tracker is stopping") //nolint:staticcheck // A name.

// refusal is the broker's own answer. Without a doubt, it is that the queue is missing, or is one client's own.
type refusal struct {
	doubt verdict.Verdict
	until message.Instant
}

type vhostLink struct {
	*link.Link
	used time.Time
}

// Asker makes passive declares for one pass over the queues. It waits only once for a vhost that does not answer.
type Asker struct {
	*Poller
	unreachable map[string]error
}

// Asker starts a pass.
func (p *Poller) Asker() *Asker { return &Asker{p, map[string]error{}} }

// Ask counts a queue now, or else returns what the management API said of it. It reports false if there is no such queue.
func (a *Asker) Ask(ctx context.Context, place topology.Place) (q Queue, exists bool) {
	a.mu.Lock()
	q, refused := a.reading.Queues[place], a.refused[place]
	a.mu.Unlock()
	if declared, known := a.topology.Queue(place); known && !q.listed {
		q.Settings = Settings{true, declared.Stream, declared.Exclusive, declared.Expires, delays(place.Name, declared.DeadLetters, declared.HasTTL)}
	}
	var doubt verdict.Verdict
	at := now()
	observed := a.topology.Consumers(place) > 0
	switch {
	case q.Exclusive || topology.Temporary(place.Name) || wire.CheckName("the queue", place.Name) != nil:
		return q, q.listed
	case q.Expires && !observed && (q.Consumers == nil || *q.Consumers == 0 || !q.listed):
		doubt = verdict.Doubt("it has no observed consumer, and asking the broker about it would keep it from expiring", UseManagement)
	case at < refused.until && (refused.doubt.Why != "" || !observed && !q.Known):
		doubt = refused.doubt
	default:
		var answer amqp.Queue
		if answer, doubt = a.declare(ctx, place); doubt.IsWell() {
			if q.Consumers == nil || *q.Consumers+answer.Consumers > 0 || q.Ready != answer.Messages {
				q.idleSince = at
			}
			q.At, q.Ready, q.Consumers, q.Exact, q.Doubt = at, answer.Messages, &answer.Consumers, true, doubt
		}
	}
	exists = doubt.IsWell() || doubt.Why != ""
	if !doubt.IsWell() && !q.listed {
		q = Queue{Settings: q.Settings, Doubt: doubt}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.reading.Queues[place] = q; !exists {
		delete(a.reading.Queues, place)
	}
	return q, exists
}

// declare gives a doubt with no reason for a queue that is not there to be counted.
func (a *Asker) declare(ctx context.Context, place topology.Place) (answer amqp.Queue, doubt verdict.Verdict) {
	err := a.unreachable[place.VHost]
	if err == nil {
		err = a.control(ctx, place.VHost, func(ch *amqp.Channel) (err error) {
			answer, err = ch.QueueDeclarePassive(place.Name, false, false, false, false, nil)
			return err
		})
	}
	closed, _ := errors.AsType[*link.CloseError](err)
	refused, wait := closed != nil && closed.Cause == link.ChannelClosed, refusedFor
	switch {
	case err == nil:
		return answer, verdict.Good()
	case refused && closed.Code == amqp.NotFound && strings.Contains(closed.Text, "no queue"):
		a.topology.Forget(place)
		wait = missingFor
	case refused && closed.Code == amqp.NotFound: // The broker says so too of a queue whose node is down.
		return answer, verdict.Doubt("the broker cannot reach it: "+closed.Text, "bring its node back")
	case refused && closed.Code == amqp.ResourceLocked:
	case refused:
		doubt = verdict.Doubt("the broker will not describe it: "+closed.Text, "give Tracker's broker login a permission on the queue, or "+UseManagement)
	case errors.Is(err, link.ErrVHost):
		a.unreachable[place.VHost], wait = err, missingFor
		doubt = verdict.Doubt("Tracker's broker login cannot use its vhost", "give the login access to the vhost")
	default:
		a.unreachable[place.VHost] = err
		return answer, verdict.Doubt(fmt.Sprint("the broker could not be asked about it: ", err), "the broker must answer")
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refused[place] = refusal{doubt, now().Add(wait)}
	return answer, doubt
}

// Ping finds out whether the broker answers now. Heartbeats would take much longer to show a silent network.
func (p *Poller) Ping(ctx context.Context) error {
	return p.control(ctx, p.dialer.VHost(), func(*amqp.Channel) error { return nil })
}

// control has connections of its own, because one that publishes may be blocked.
func (p *Poller) control(ctx context.Context, vhost string, f func(*amqp.Channel) error) error {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	conn, err := p.connect(ctx, vhost)
	if err == nil {
		err = conn.Control(ctx, f)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("it did not answer within %s", brokerTimeout)
	}
	return err
}

func (p *Poller) connect(ctx context.Context, vhost string) (*link.Link, error) {
	if conn, err := p.adopt(vhost, nil); conn != nil || err != nil {
		return conn, err
	}
	dialled, err := p.dialer.Dial(ctx, vhost, "tracker queue counts", nil)
	if err != nil {
		return nil, err
	}
	conn, err := p.adopt(vhost, dialled)
	if conn != dialled {
		dialled.Close()
	}
	return conn, err
}

// adopt returns the vhost's live connection. If there is none, fresh, which may be nil, becomes it.
func (p *Poller) adopt(vhost string, fresh *link.Link) (*link.Link, error) {
	p.mu.Lock()
	old := p.links[vhost]
	switch {
	case p.closed:
		p.mu.Unlock()
		return nil, errClosed
	case old != nil && old.Err() == nil:
		old.used = time.Now()
		p.mu.Unlock()
		return old.Link, nil
	}
	if delete(p.links, vhost); fresh != nil {
		p.links[vhost] = &vhostLink{fresh, time.Now()}
	}
	p.mu.Unlock()
	if old != nil {
		old.Close()
	}
	return fresh, nil
}

func (p *Poller) closeIdle() {
	var idle []*vhostLink
	p.mu.Lock()
	for vhost, l := range p.links {
		if p.closed || time.Since(l.used) > linkIdle {
			idle = append(idle, l)
			delete(p.links, vhost)
		}
	}
	p.mu.Unlock()
	for _, l := range idle {
		l.Close()
	}
}

// Close ends the poller's connections.
func (p *Poller) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.closeIdle()
}
