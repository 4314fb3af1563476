package capture

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tracker/tracker/internal/refusal"
)

// DryRunResult is what a capture would meet if it started now.
type DryRunResult struct {
	Spec
	// Depth counts the queue's ready messages.
	Depth int
	// Drained is the queue that would be consumed: the one named, or its copy.
	Drained string
	// Exchanges are those that a copy would be bound to.
	Exchanges []string
	// Shared reports that the queue has a consumer, which may be a Tracker that is running.
	Shared bool
	// Err is why it would not start.
	Err error
}

// DryRun inspects each queue that the options name or match. It changes nothing, and does not use the ledger.
func (s *Service) DryRun(ctx context.Context) []DryRunResult {
	var rehearsals []DryRunResult
	add := func(spec Spec) {
		if !slices.ContainsFunc(rehearsals, func(r DryRunResult) bool { return r.Target == spec.Target }) {
			r := DryRunResult{Spec: spec, Drained: spec.Queue}
			r.Err = s.dryRun(ctx, &r)
			rehearsals = append(rehearsals, r)
		}
	}
	for _, spec := range s.named {
		add(spec)
	}
	for _, rule := range s.patterns {
		queues, err := s.management.Queues(ctx)
		specs := s.matching(rule, queues)
		for _, spec := range specs {
			add(spec)
		}
		if err == nil && len(specs) == 0 {
			err = errors.New("no queue matches; check the pattern and its vhost")
		}
		if err != nil {
			rehearsals = append(rehearsals, DryRunResult{Spec: rule.Spec(), Err: err})
		}
	}
	return rehearsals
}

func (s *Service) dryRun(ctx context.Context, r *DryRunResult) error {
	connection, err := s.dialer.Dial(ctx, r.VHost, "tracker doctor", nil)
	if err != nil {
		return err
	}
	defer connection.Close()
	p, err := s.inspect(ctx, connection, r.Spec, false)
	if refusal, ok := errors.AsType[*refusal.Error](err); ok && strings.Contains(refusal.Text, "another consumer") {
		forced := r.Spec
		forced.Force, r.Shared = true, true
		p, err = s.inspect(ctx, connection, forced, false)
	}
	if r.Depth = p.depth; r.Copy {
		r.Drained = copyName(r.Queue)
	}
	for _, binding := range p.bindings {
		r.Exchanges = append(r.Exchanges, binding.Exchange)
	}
	return err
}

// IsCopy reports whether a queue is the copy that a Tracker keeps of another.
func IsCopy(queue string) bool { return isOurs(queue) }
