// Package publisher holds the tap publisher, the one sender of everything that Tracker sends.
//
// A message is committed to the ledger before it is handed to the broker, and
// every answer is recorded. While the broker keeps up, a message goes straight
// from memory to the socket. Otherwise it waits in the ledger as a leg that is due
// to be sent, as re-sends and replays do, and is claimed from there in order. A crash
// leaves sends without answers; the ledger makes those due again when it opens.
package publisher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/checkup"
	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/bodies"
)

const (
	// DefaultConfirmTimeout is how long a send waits for its answer unless another time is given.
	DefaultConfirmTimeout = 30 * time.Second
	// Actor is who the timeline names for Tracker's own sends.
	Actor = "tracker"

	// A publisher that is stopping sends on for drainTimeout at most, and then waits as long for answers.
	drainTimeout = 3 * time.Second
	maxVHosts    = 1024
)

// Options are a publisher's settings.
type Options struct {
	Schedule Schedule
	// ConfirmTimeout does not run while the broker is blocked.
	ConfirmTimeout time.Duration
	// Bodies, if set, learns the body of each publish and replay, for the wire tap.
	Bodies *bodies.Index
	// Checkup hears of each publish.
	Checkup *checkup.Checkup
	Logger  *slog.Logger
	// Formats gives the custom error formats now in force. It may be nil.
	Formats func() format.CustomFormats
}

// Publisher sends what the ledger has promised to deliver. It is safe for concurrent use.
type Publisher struct {
	ledger *ledger.Ledger
	dialer *link.Dialer
	Options

	runningLow chan struct{}

	mu      sync.Mutex
	senders map[string]*sender
	// unstarted holds the senders that Run has yet to give a goroutine.
	unstarted chan *sender
	stopped   bool
}

// NewPublisher returns a publisher that accepts messages at once, and sends them while Run runs.
func NewPublisher(l *ledger.Ledger, dialer *link.Dialer, options Options) *Publisher {
	options.ConfirmTimeout = cmp.Or(options.ConfirmTimeout, DefaultConfirmTimeout)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.Checkup = cmp.Or(options.Checkup, checkup.New())
	p := &Publisher{
		ledger: l, dialer: dialer, Options: options, runningLow: make(chan struct{}, 1),
		senders: map[string]*sender{}, unstarted: make(chan *sender, maxVHosts),
	}
	_, _ = p.sender("") // The first cannot be refused.
	return p
}

// VHost is the vhost of the broker's URL.
func (p *Publisher) VHost() string { return p.dialer.VHost() }

// User is the name that the publisher logs in under.
func (p *Publisher) User() string { return p.dialer.User() }

// RunningLow signals that answers to replays have left a broker with little or nothing to do. It is meant for one receiver.
func (p *Publisher) RunningLow() <-chan struct{} { return p.runningLow }

func (p *Publisher) sender(vhost string) (*sender, error) {
	vhost = cmp.Or(vhost, p.VHost())
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.senders[vhost]
	switch {
	case p.stopped:
		return nil, ErrClosed
	case s == nil && len(p.senders) >= maxVHosts:
		return nil, fmt.Errorf("one Tracker publishes to at most %d vhosts", maxVHosts)
	case s == nil:
		s = newSender(p, vhost)
		p.senders[vhost] = s
		p.unstarted <- s
	}
	return s, nil
}

func (p *Publisher) allSenders() []*sender {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.senders))
}

// Run sends until ctx ends, and then gives a connected broker a few seconds to take the rest.
func (p *Publisher) Run(ctx context.Context) error {
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSending()
	var running sync.WaitGroup
	// The ledger signals when sends are due. This timer is only for the first scan, and for retrying one that failed.
	again := time.NewTimer(0)
	defer again.Stop()
	for node := p.ledger.Node(); ctx.Err() == nil; {
		select {
		case s := <-p.unstarted:
			running.Go(func() { s.run(sending) })
			continue
		case <-p.ledger.SendsDue():
		case <-again.C:
		case <-ctx.Done():
		}
		if now := p.ledger.Node(); now != node {
			node = now
			for _, s := range p.allSenders() {
				s.giveUpFutures(node)
			}
		}
		if err := p.scanBacklogs(ctx); err != nil && ctx.Err() == nil {
			if !errors.Is(err, ledger.ErrWrite) { // The ledger reports that itself.
				p.Logger.Error("cannot look for messages to send", "error", err)
			}
			again.Reset(time.Second)
		}
	}

	p.mu.Lock()
	p.stopped = true
	p.mu.Unlock()
	for len(p.unstarted) > 0 {
		s := <-p.unstarted
		running.Go(func() { s.run(sending) })
	}
	p.drain(sending, func(s *sender) { s.closed = true })
	// A send that is cut off is made again by the next run, so a long backlog is stopped between sends.
	p.drain(sending, func(s *sender) {
		if s.halted = true; len(s.queue) > 0 {
			p.Logger.Info("stopping with messages unsent; they stay in the ledger, and are sent later", "vhost", s.vhost)
		}
	})
	stopSending()
	running.Wait()
	for _, s := range p.senders {
		s.abandonFutures()
	}
	return nil
}

// drain changes every sender, and gives them drainTimeout to become idle.
func (p *Publisher) drain(ctx context.Context, change func(*sender)) {
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	for _, s := range p.senders {
		s.change(func() { change(s) })
	}
	for _, s := range p.senders {
		s.drain(ctx)
	}
}

func (p *Publisher) scanBacklogs(ctx context.Context) error {
	backlogs, err := p.ledger.Backlogs(ctx)
	for _, backlog := range backlogs {
		s, refused := p.sender(backlog.VHost)
		if err = errors.Join(err, refused); refused == nil && backlog.Due > 0 {
			s.queueLedgerScan()
		}
	}
	return err
}

// Send hands messages over in order, and returns a future for each without waiting for the ledger or the broker.
// They must share one vhost. The ledger accepts all of them or none, and after an error none.
func (p *Publisher) Send(ctx context.Context, actor string, messages []Outgoing) ([]Future, error) {
	futures := make([]Future, len(messages))
	if err := p.submitAll(ctx, call{actor: actor, awaited: true}, messages, futures); err != nil {
		return nil, err
	}
	return futures, nil
}

// Accept is Send that waits for the ledger, and never for the broker.
func (p *Publisher) Accept(ctx context.Context, actor string, messages []Outgoing) ([]message.ID, error) {
	futures := make([]Future, len(messages))
	if err := p.submitAll(ctx, call{actor: actor}, messages, futures); err != nil {
		return nil, err
	}
	return acceptedIDs(ctx, futures)
}

func acceptedIDs(ctx context.Context, futures []Future) ([]message.ID, error) {
	if len(futures) == 0 {
		return nil, nil
	}
	if err := futures[0].Accepted(ctx); err != nil {
		return nil, err
	}
	ids := make([]message.ID, len(futures))
	for i := range futures {
		ids[i] = futures[i].ID
	}
	return ids, nil
}

// call says who hands messages over, and how.
type call struct {
	actor string
	// awaited means that the caller wants the broker's answers.
	awaited bool
	key     *ledger.PublishKey
}

func (c call) submit(ctx context.Context, l *ledger.Ledger, entries []ledger.Entry) (ledger.Receipt, error) {
	if c.key != nil {
		return l.SubmitKeyed(ctx, *c.key, entries)
	}
	return l.Submit(ctx, entries...)
}

func (p *Publisher) submitAll(ctx context.Context, c call, messages []Outgoing, futures []Future) error {
	if err := ctx.Err(); err != nil || len(messages) == 0 {
		return err
	}
	vhost, scratch := cmp.Or(messages[0].VHost, p.VHost()), make([]byte, 0, 256)
	for i := range messages {
		var err error
		if scratch, err = messages[i].check(scratch); err == nil && cmp.Or(messages[i].VHost, p.VHost()) != vhost {
			err = errors.New("its vhost differs from the first message's; make one call for each vhost")
		}
		if err != nil {
			return &InvalidError{i, err}
		}
	}
	s, err := p.sender(vhost)
	if err != nil {
		return err
	}
	return s.accept(ctx, c, messages, futures)
}

// Status is the publisher's connection to one vhost.
type Status struct {
	VHost     string
	Connected bool
	// Address is the node's host and port while connected.
	Address string
	Blocked bool
	// Reason says why it is not connected, or is blocked. It is empty before the first attempt has ended.
	Reason string
	// Since is when Connected or Blocked last changed.
	Since time.Time
}

// Status lists the connections by vhost. That of the broker's URL is always there.
func (p *Publisher) Status() []Status {
	var statuses []Status
	for _, s := range p.allSenders() {
		s.mu.Lock()
		if !s.dormant {
			statuses = append(statuses, s.status)
		}
		s.mu.Unlock()
	}
	slices.SortFunc(statuses, func(a, b Status) int { return cmp.Compare(a.VHost, b.VHost) })
	return statuses
}

// Pace says how soon a new message for a vhost would be sent.
type Pace uint8

// The paces, from worst to best.
const (
	// Stopped means that the broker is unreachable or blocked.
	Stopped Pace = iota
	// Behind means that it would wait behind a backlog.
	Behind
	// Prompt means that it would be sent, or refused, at once.
	Prompt
)

// Pace is the pace in a vhost, which it starts to connect to if need be.
func (p *Publisher) Pace(vhost string) Pace {
	s, err := p.sender(vhost)
	if err != nil {
		return Stopped
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.dormant || s.flowing() && !s.backlog:
		return Prompt
	case s.flowing():
		return Behind
	default:
		return Stopped
	}
}
