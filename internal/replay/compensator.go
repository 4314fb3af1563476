package replay

import (
	"context"
	"time"

	"github.com/tracker/tracker/internal/tap/publisher"
)

// graceBatch is how many rejections are called dead in one pass.
const graceBatch = 8192

// compensate makes a pass each second, or as often as the schedule's shortest delay.
func (s *Service) compensate(ctx context.Context) {
	interval := time.Second
	for _, step := range s.publisher.Schedule {
		interval = min(interval, max(step.Delay, 10*time.Millisecond))
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		s.report(ctx, "cannot re-send", s.resendDue(ctx))
		_, err := s.ledger.EndGrace(ctx, graceBatch)
		s.report(ctx, "cannot settle rejected messages", err)
	}
}

// resendDue releases one batch for each step that is due, and none to a broker that is down, blocked or behind.
func (s *Service) resendDue(ctx context.Context) error {
	backlogs, err := s.ledger.Backlogs(ctx)
	if err != nil {
		return err
	}
	for _, backlog := range backlogs {
		if backlog.Scheduled == 0 || s.publisher.Pace(backlog.VHost) != publisher.Prompt {
			continue
		}
		steps, err := s.ledger.DueSteps(ctx, backlog.VHost)
		if err != nil {
			return err
		}
		for _, step := range steps {
			if _, err := s.ledger.Resend(ctx, backlog.VHost, step, batchFor(s.publisher.Schedule, step), publisher.Actor); err != nil {
				return err
			}
		}
	}
	return nil
}

// batchFor also serves a step that was promised under an earlier, longer schedule.
func batchFor(schedule publisher.Schedule, step int) int {
	if len(schedule) == 0 {
		return 100
	}
	return schedule[min(max(step, 1), len(schedule))-1].Batch
}
