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
	// witnessPrefix is within the permissions that a replay needs.
	witnessPrefix = "tracker.replay.cluster-check."
	// nodePatience bounds each connection that is made only to compare nodes.
	nodePatience = 3 * time.Second
	// witnessLag is how long a node may take to learn of a queue.
	witnessLag    = time.Second
	checkInterval = 5 * time.Second
)

// ErrClusters marks an address that leads to another cluster than the rest.
var ErrClusters = errors.New("the AMQP URLs must all be nodes of one cluster")

type standing uint8

const (
	unchecked standing = iota
	// presumed has the cluster's name, but no member has been up to compare it with.
	presumed
	member
	foreign
)

// roll is what is known of each address. The first to answer is a member, and the others are compared with members.
type roll struct {
	mu        sync.Mutex
	standings []standing
	// name is the cluster's name as a member last gave it.
	name string
}

func (r *roll) standing(i int) standing {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.standings[i]
}

func (r *roll) set(i int, s standing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.standings[i] = s
}

func (r *roll) has(s standing) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Contains(r.standings, s)
}

// found makes an address the first member, unless there is one. It returns the cluster's name.
func (r *roll) found(i int, name string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.standings, member) {
		r.standings[i], r.name = member, name
	}
	return r.name
}

// admit fails for an address that may not be used.
func (d *Dialer) admit(ctx context.Context, i int) error {
	if s := d.roll.standing(i); len(d.addresses) == 1 || s == member || s == presumed {
		return nil
	}
	err := d.examine(ctx, i)
	if !d.roll.has(member) {
		return nil // Nothing to differ from. The wire tap's clients may log in where Tracker cannot.
	}
	return err
}

// CheckCluster compares the nodes that answer. Its error wraps ErrClusters, unless it is ctx's.
func (d *Dialer) CheckCluster(ctx context.Context) (refusal error) {
	for i := range d.addresses {
		if len(d.addresses) > 1 && d.roll.standing(i) != member {
			if err := d.examine(ctx, i); errors.Is(err, ErrClusters) {
				refusal = cmp.Or(refusal, err)
			}
		}
	}
	return cmp.Or(refusal, ctx.Err())
}

// WatchCluster compares the nodes that were down as they come up, so that each is known before it is needed.
func (d *Dialer) WatchCluster(ctx context.Context, log *slog.Logger) {
	var reported string
	for len(d.addresses) > 1 && (d.roll.has(unchecked) || d.roll.has(presumed) || d.roll.has(foreign)) {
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

// examine settles the standing of an address, and fails if it is down or may not be used.
func (d *Dialer) examine(ctx context.Context, i int) error {
	node, err := d.visit(ctx, i)
	if err != nil {
		return err
	}
	defer node.Close()
	name := d.roll.found(i, node.clusterName())
	if d.roll.standing(i) == member {
		return nil
	}
	for j := range d.addresses {
		if d.roll.standing(j) != member {
			continue
		}
		if witness, err := d.visit(ctx, j); err == nil {
			defer witness.Close()
			return d.compare(ctx, i, node, witness)
		}
	}
	if node.clusterName() != name || d.roll.standing(i) == foreign {
		return fmt.Errorf("%w, and no node of %q is up to show that %s (%q) is in it; restart Tracker to accept it",
			ErrClusters, name, node.address, node.clusterName())
	}
	d.roll.set(i, presumed)
	return nil
}

func (d *Dialer) compare(ctx context.Context, i int, node, witness *Link) error {
	same, err := shareQueues(ctx, witness, node)
	cure := "remove the URL that does not belong"
	if closedWith(err, amqp.AccessRefused) {
		same, err = node.clusterName() == witness.clusterName(), nil
		cure += `; if both do, give the cluster one cluster_name, or the user configure permission on ^tracker\.replay\.`
	}
	if err != nil {
		return fmt.Errorf("cannot compare it with %s: %w", witness.address, err)
	}
	if !same {
		d.roll.set(i, foreign)
		return fmt.Errorf("%w, but %s (%q) and %s (%q) are not; %s",
			ErrClusters, witness.address, witness.clusterName(), node.address, node.clusterName(), cure)
	}
	d.roll.mu.Lock()
	defer d.roll.mu.Unlock()
	d.roll.standings[i], d.roll.name = member, witness.clusterName()
	return nil
}

func (d *Dialer) visit(ctx context.Context, i int) (*Link, error) {
	ctx, cancel := context.WithTimeout(ctx, nodePatience)
	defer cancel()
	return d.connect(ctx, d.addresses[i], d.VHost(), "tracker cluster check", nil)
}

// shareQueues declares an exclusive queue, which ends with witness's connection, and looks for it on node.
func shareQueues(ctx context.Context, witness, node *Link) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, nodePatience+witnessLag)
	defer cancel()
	queue := witnessPrefix + rand.Text()
	look := func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclarePassive(queue, false, false, true, false, nil)
		return err
	}
	err := witness.Control(ctx, func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(queue, false, false, true, false, nil)
		return err
	})
	if err != nil {
		return false, err
	}
	for deadline := time.Now().Add(witnessLag); ; time.Sleep(witnessLag / 4) {
		if err = node.Control(ctx, look); err == nil || closedWith(err, amqp.ResourceLocked) {
			return true, nil
		} else if !closedWith(err, amqp.NotFound) {
			return false, err
		}
		if time.Now().After(deadline) {
			// A witness that has died took its queue with it, and proves nothing.
			return false, witness.Control(ctx, look)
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
