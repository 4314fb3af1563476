package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tracker/tracker/internal/broker/counts"
	"github.com/tracker/tracker/internal/broker/management"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/stuck"
	"github.com/tracker/tracker/internal/tap/wiretap"
	"github.com/tracker/tracker/internal/verdict"
)

// System is whether Tracker and the broker can do their work.
type System struct {
	// Writing is whether the ledger can write, and Reading whether it can be read.
	Writing, Reading Condition
	// Reachable is whether the broker answers, and Accepting whether it takes publishes.
	Reachable, Accepting Condition

	// unreachableVHost is the vhost that Reachable names, if any.
	unreachableVHost string
}

// Condition is a verdict on one part of the system. Since is zero if the start of a fault is not known.
type Condition struct {
	verdict.Verdict
	Since message.Instant
}

// Verdict is the worst of the conditions.
func (s *System) Verdict() verdict.Verdict {
	return verdict.Worst(s.Writing.Verdict, s.Reading.Verdict, s.Reachable.Verdict, s.Accepting.Verdict)
}

// probed is what the broker last answered.
type probed struct {
	at, unreachableSince message.Instant
	unreachable          error
	alarms               []management.Alarm
	// blockedAt is when publishers were found blocked. It is zero once there is evidence that they no longer are.
	blockedAt message.Instant
	// publishers and acked are kept to find that evidence.
	publishers map[string]publishing
	acked      int64
}

type publishing struct {
	published int64
	blocked   bool
}

func (s *Service) probe(ctx context.Context) {
	s.probing.Lock()
	defer s.probing.Unlock()
	before, p := s.probed.Load(), &probed{at: s.Ledger.Now()}
	unasked := s.Broker.Ping(ctx)
	if p.unreachable = unasked; unasked != nil {
		p.unreachableSince = cmp.Or(before.unreachableSince, p.at)
	} else {
		p.alarms, unasked = s.Broker.Alarms(ctx)
	}
	if ctx.Err() != nil {
		return
	}
	blocked := s.blocking(p.alarms) != ""
	if p.blockedAt = before.blockedAt; blocked {
		p.blockedAt = cmp.Or(p.blockedAt, p.at)
	}
	if p.blockedAt != 0 && (s.publishesAgain(ctx, before, p, blocked) || unasked == nil) && !blocked {
		p.blockedAt = 0
	}
	s.probed.Store(p)
}

// publishesAgain looks for evidence without the management API. The broker tells a connection of an alarm only when it publishes.
func (s *Service) publishesAgain(ctx context.Context, before, p *probed, blocked bool) (again bool) {
	p.publishers = map[string]publishing{}
	for _, status := range s.Brokers() {
		if status.Connected {
			p.publishers["vhost "+status.VHost] = publishing{blocked: status.Blocked}
		}
	}
	for _, c := range s.Clients() {
		p.publishers[c.Address] = publishing{c.Published, c.Blocked != ""}
	}
	for name, now := range p.publishers {
		was := before.publishers[name]
		again = again || !now.blocked && (was.blocked || before.publishers != nil && now.published > was.published)
	}
	if total, err := s.Ledger.Total(ctx); err == nil && !blocked {
		p.acked = total.Events[message.Acked]
		again = again || before.acked != 0 && p.acked > before.acked
	}
	return again
}

// blocking says why the broker blocks publishers, or is empty.
func (s *Service) blocking(alarms []management.Alarm) string {
	if len(alarms) > 0 {
		return fmt.Sprintf("%s has a %s alarm", alarms[0].Node, alarms[0].Resource)
	}
	for _, status := range s.Brokers() {
		if status.Blocked {
			return cmp.Or(status.Reason, "it gives no reason")
		}
	}
	clients := s.Clients()
	if i := slices.IndexFunc(clients, func(c wiretap.Connection) bool { return c.Blocked != "" }); i >= 0 {
		return clients[i].Blocked
	}
	return ""
}

// System waits for nothing, and so takes the ledger to be readable.
func (s *Service) System() System {
	p, good, unprobed := s.lastProbe(), Condition{Verdict: verdict.Good()}, starting()
	if s.unheard() {
		unprobed = stuck.NoLeader()
	}
	system := System{Writing: good, Reading: good, Reachable: good, Accepting: good}
	if err := s.Ledger.Failure(); err != nil {
		system.Writing.Verdict = verdict.Bad("%v", err)
	}

	if p.unreachable != nil {
		system.Reachable = Condition{verdict.Bad("%v", p.unreachable), p.unreachableSince}
	} else if p.at == 0 {
		system.Reachable.Verdict = unprobed
	}
	for _, status := range slices.Backward(s.Brokers()) {
		if !status.Connected && status.Reason != "" {
			system.Reachable = Condition{verdict.Bad("vhost %s: %s", status.VHost, status.Reason), message.InstantOf(status.Since)}
			system.unreachableVHost = status.VHost
		}
	}

	switch why := s.blocking(p.alarms); {
	case why != "":
		system.Accepting = Condition{verdict.Bad("%s", why), p.blockedAt}
	case p.at == 0:
		system.Accepting.Verdict = unprobed
	case p.unreachable != nil:
		system.Accepting.Verdict = brokerDown()
	case p.blockedAt != 0:
		system.Accepting.Verdict = verdict.Doubt("the broker was blocking publishers, and has not been seen to take a message since", "publish through Tracker, or "+counts.UseManagement)
	}
	return system
}

func starting() verdict.Verdict {
	return verdict.Doubt("Tracker has only just started", "wait a few seconds")
}

func brokerDown() verdict.Verdict {
	return verdict.Doubt("Tracker cannot reach the broker", "the broker must answer")
}
