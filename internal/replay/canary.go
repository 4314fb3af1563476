package replay

import (
	"context"
	"fmt"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap"
)

const (
	// CanaryAbove is the size above which a replay has a canary unless told otherwise.
	CanaryAbove = 20
	// DefaultWatch is how long a canary waits after each stage where it sees no consumers.
	DefaultWatch = 10 * time.Second

	// Each stage is growth times the one before.
	firstStage = 10
	growth     = 10
	// A stage may lose one message in tolerance, and leave as many unaccounted for.
	tolerance = 10
	// lookEvery spaces out a canary's questions to the broker.
	lookEvery = time.Second
)

func failures(job *ledger.Job) int {
	return job.Outcomes[message.OutcomeDeadAgain] + job.Outcomes[message.OutcomeFailed] + job.Outcomes[message.OutcomeUnknown]
}

// failing reports whether too much of the current stage has gone wrong.
func failing(job *ledger.Job) bool {
	return (failures(job)-job.Stage.Failures)*tolerance > max(job.Started-job.Stage.From, firstStage)
}

func stageOf(job *ledger.Job, size int) ledger.Stage {
	return ledger.Stage{
		From: job.Started, Allowed: job.Started + min(size, job.Total), Failures: failures(job),
		Consumed: job.Outcomes[message.OutcomeConsumed], Unobserved: job.Stage.Unobserved,
	}
}

func nextStage(job *ledger.Job) ledger.Stage {
	return stageOf(job, (job.Stage.Allowed-job.Stage.From)*growth)
}

// watch follows a stage that the broker has taken and no consumer is seen to finish.
type watch struct {
	stage int
	// waiting is the fewest messages seen in the destinations, first at since.
	waiting         int
	since, lookedAt time.Time
}

// judge pauses a job whose stage has gone badly, or begins the next once it has gone well.
func (s *Service) judge(ctx context.Context, job *ledger.Job, w *watch) error {
	sent := job.Started - job.Stage.From
	pass := func(unobserved bool) error {
		return s.decide(ctx, job, func(job *ledger.Job) {
			if !failing(job) {
				job.Stage.Unobserved = unobserved
				job.Stage = nextStage(job)
			}
		})
	}
	switch consumed := job.Outcomes[message.OutcomeConsumed] - job.Stage.Consumed; {
	case failing(job):
		why := s.explainFailures(ctx, job)
		return s.decide(ctx, job, func(job *ledger.Job) { job.State, job.Why = ledger.JobPaused, why })
	case job.Unsettled() > 0:
		return nil
	case (sent-consumed)*tolerance <= sent:
		return pass(false)
	}

	now := time.Now()
	if w.stage != job.Stage.Allowed {
		*w = watch{stage: job.Stage.Allowed, waiting: -1, since: now}
	}
	if now.Sub(w.lookedAt) < min(lookEvery, job.Terms.Watch/4) {
		return nil
	}
	queue, depth := s.deepest(ctx, job.Terms.Places)
	backedUp := depth.Messages*tolerance > sent
	// The time to watch starts again while a backlog shrinks, and when it has gone: its last messages have yet to be tried.
	if w.lookedAt = now; w.waiting < 0 || depth.Messages < w.waiting && w.waiting*tolerance > sent {
		w.waiting, w.since = depth.Messages, now
	}
	switch {
	case now.Sub(w.since) < job.Terms.Watch:
		return nil
	case backedUp:
		return s.decide(ctx, job, func(job *ledger.Job) {
			job.State, job.Stage.Stalled = ledger.JobPaused, true
			job.Why = fmt.Sprintf("canary: the queue %s is backing up, with %d waiting and %d consuming, so the %d just sent may not have been tried",
				queue, depth.Messages, depth.Consumers, sent)
		})
	case s.stillHeld(ctx, job, sent):
		return nil
	default:
		return pass(job.Outcomes[message.OutcomeConsumed] == job.Stage.Consumed)
	}
}

// stillHeld reports whether observed consumers are still working on, or retrying, much of the stage.
func (s *Service) stillHeld(ctx context.Context, job *ledger.Job, sent int) bool {
	held := 0
	for item, err := range s.ledger.Scan(ctx, ledger.Filter{Action: job.ID}, ledger.NewestFirst) {
		if err != nil || sent == 0 {
			break
		}
		sent--
		for _, leg := range item.Summary.Legs {
			if leg.DeliveredAt > job.At && (leg.State == message.StateDelivered || leg.State == message.StateConfirmed || leg.State == message.StateRejected) {
				held++
				break
			}
		}
	}
	return held*tolerance > job.Started-job.Stage.From
}

// deepest finds the destination with the most messages waiting. One that cannot be seen counts as empty.
func (s *Service) deepest(ctx context.Context, places []ledger.Place) (name string, deepest tap.Queue) {
	s.inspect(ctx, places, func(ctx context.Context, i int, inspector *tap.Inspector, err error) {
		if err != nil {
			return
		}
		if queue, err := inspector.Queue(ctx, places[i].Queue); err == nil && queue.Messages > deepest.Messages {
			name, deepest = places[i].Queue, queue
		}
	})
	return name, deepest
}

func (s *Service) explainFailures(ctx context.Context, job *ledger.Job) string {
	why := fmt.Sprintf("canary: %d of the last %d sent died again", failures(job)-job.Stage.Failures, job.Started-job.Stage.From)
	listing, _ := s.ledger.List(ctx, ledger.Filter{Action: job.ID, State: message.StateDead}, 0, 1) // An example is a bonus.
	for _, item := range listing.Items {
		why += ": " + ledger.CauseOf(item.Summary.Lead())
	}
	return why
}
