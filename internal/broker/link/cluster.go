package link

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A cluster's name proves little: it can be changed, unrelated brokers often share one, and on RabbitMQ 4
// the nodes of an unnamed cluster each give their own. So two addresses are of one cluster if a queue declared
// through one is there through the other. Names decide only where that cannot be tried.

const (
	// checkQueuePrefix is within the permissions that a replay needs.
	checkQueuePrefix = "tracker.replay.cluster-check."
	// checkTimeout bounds each connection that is made only to compare nodes.
	checkTimeout = 3 * time.Second
	// queuePropagation is how long a node may take to learn of a queue.
	queuePropagation = time.Second
	checkInterval    = 5 * time.Second
)

// ErrClusters marks an address that leads to another cluster than the rest.
var ErrClusters = errors.New("the AMQP URLs must all be nodes of one cluster")

// errNotCompared marks an address that is unused only until a node is up to compare it with. That is no reason not to start.
var errNotCompared = fmt.Errorf("%w", ErrClusters)

type nodeState uint8

const (
	unchecked nodeState = iota
	// presumed has the cluster's name, but no member has been up to compare it with.
	presumed
	member
	foreign
)

// membership is what is known of each address. The first to answer is a member, and the others are compared with members.
type membership struct {
	mu     sync.Mutex
	states []nodeState
	// name is the cluster's name as a member last gave it.
	name string
}

func (m *membership) state(i int) nodeState {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.states[i]
}

func (m *membership) set(i int, s nodeState) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.states[i] = s
}

func (m *membership) has(s nodeState) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Contains(m.states, s)
}

// setFirstMember makes an address the first member, unless there is one. It returns the cluster's name.
func (m *membership) setFirstMember(i int, name string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Contains(m.states, member) {
		m.states[i], m.name = member, name
	}
	return m.name
}

// admit fails for an address that may not be used.
func (d *Dialer) admit(ctx context.Context, i int) error {
	if s := d.membership.state(i); len(d.addresses) == 1 || s == member || s == presumed {
		return nil
	}
	err := d.checkNode(ctx, i)
	if !d.membership.has(member) {
		return nil // There is no member to compare with. The wire tap's clients may log in where Tracker cannot.
	}
	return err
}

// CheckCluster compares the nodes that answer. Its error wraps ErrClusters, unless it is ctx's.
func (d *Dialer) CheckCluster(ctx context.Context) (refusal error) {
	for i := range d.addresses {
		if len(d.addresses) > 1 && d.membership.state(i) != member {
			if err := d.checkNode(ctx, i); errors.Is(err, ErrClusters) && !errors.Is(err, errNotCompared) {
				refusal = cmp.Or(refusal, err)
			}
		}
	}
	return cmp.Or(refusal, ctx.Err())
}

// WatchCluster compares the nodes that were down as they come up, so that each is known before it is needed.
func (d *Dialer) WatchCluster(ctx context.Context, log *slog.Logger) {
	var reported string
	for len(d.addresses) > 1 && (d.membership.has(unchecked) || d.membership.has(presumed) || d.membership.has(foreign)) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(checkInterval):
		}
		if err := d.CheckCluster(ctx); errors.Is(err, ErrClusters) && err.Error() != reported {
			reported = err.Error()
			log.Error("refusing to use an address", "error", err)
		}
	}
}

// checkNode finds out whether an address is in the cluster, and fails if it is down or may not be used.
func (d *Dialer) checkNode(ctx context.Context, i int) error {
	node, err := d.dialForCheck(ctx, i)
	if err != nil {
		return err
	}
	defer node.Close()
	name := d.membership.setFirstMember(i, node.clusterName())
	if d.membership.state(i) == member {
		return nil
	}
	for j := range d.addresses {
		if d.membership.state(j) != member {
			continue
		}
		if reference, err := d.dialForCheck(ctx, j); err == nil {
			defer reference.Close()
			return d.compare(ctx, i, node, reference)
		}
	}
	if node.clusterName() != name || d.membership.state(i) == foreign {
		cause := errNotCompared
		if d.membership.state(i) == foreign {
			cause = ErrClusters
		}
		return fmt.Errorf("%w, and no node of %q is up to show that %s (%q) is in it; restart Tracker to accept it",
			cause, name, node.address, node.clusterName())
	}
	d.membership.set(i, presumed)
	return nil
}

func (d *Dialer) compare(ctx context.Context, i int, node, reference *Link) error {
	same, err := shareQueues(ctx, reference, node)
	advice := "remove the URL that does not belong"
	if closedWith(err, amqp.AccessRefused) {
		same, err = node.clusterName() == reference.clusterName(), nil
		advice += `; if both do, give the cluster one cluster_name, or the user configure permission on ^tracker\.replay\.`
	}
	if err != nil {
		return fmt.Errorf("cannot compare it with %s: %w", reference.address, err)
	}
	if !same {
		d.membership.set(i, foreign)
		return fmt.Errorf("%w, but %s (%q) and %s (%q) are not; %s",
			ErrClusters, reference.address, reference.clusterName(), node.address, node.clusterName(), advice)
	}
	d.membership.mu.Lock()
	defer d.membership.mu.Unlock()
	d.membership.states[i], d.membership.name = member, reference.clusterName()
	return nil
}

func (d *Dialer) dialForCheck(ctx context.Context, i int) (*Link, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return d.connect(ctx, d.addresses[i], d.VHost(), "tracker cluster check", nil)
}

// shareQueues declares an exclusive queue, which ends with reference's connection, and looks for it on node.
func shareQueues(ctx context.Context, reference, node *Link) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout+queuePropagation)
	defer cancel()
	queue := checkQueuePrefix + rand.Text()
	look := func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclarePassive(queue, false, false, true, false, nil)
		return err
	}
	err := reference.Control(ctx, func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(queue, false, false, true, false, nil)
		return err
	})
	if err != nil {
		return false, err
	}
	for deadline := time.Now().Add(queuePropagation); ; time.Sleep(queuePropagation / 4) {
		if err = node.Control(ctx, look); err == nil || closedWith(err, amqp.ResourceLocked) {
			return true, nil
		} else if !closedWith(err, amqp.NotFound) {
			return false, err
		}
		if time.Now().After(deadline) {
			// If the reference node has died, the queue went with it, and its absence proves nothing.
			return false, reference.Control(ctx, look)
		}
	}
}

func closedWith(err error, code int) bool {
	closed, ok := errors.AsType[*CloseError](err)
	return ok && closed.Code == code
}

func (l *Link) clusterName() string { return l.serverProperty("cluster_name") }

// Broker describes the node, as in "RabbitMQ 4.2.5, cluster orders".
func (l *Link) Broker() string {
	return fmt.Sprintf("%s %s, cluster %s", l.serverProperty("product"), l.serverProperty("version"), l.clusterName())
}

func (l *Link) serverProperty(name string) string {
	text, _ := l.conn.Properties[name].(string)
	return text
}
