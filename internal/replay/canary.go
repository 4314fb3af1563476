package replay

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/publisher"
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
	// pollEvery spaces out a canary's questions to the broker.
	pollEvery = time.Second
	// captureLag is how long an ack is not trusted: a framework also acks a message that it has
	// moved to its error queue, and capture needs a moment to find it there.
	captureLag = time.Second

	canarySays = "canary: "
)

// failing reports whether too much of the current stage has gone wrong.
func failing(job *ledger.Job) bool {
	return (message.Failures(job.Outcomes)-job.Stage.Failures)*tolerance > max(job.Started-job.Stage.From, firstStage)
}

// stageOf leaves Depths for the runner to take, just before it sends.
func stageOf(job *ledger.Job, size int) ledger.Stage {
	return ledger.Stage{
		From: job.Started, Allowed: job.Started + min(size, job.Total), Failures: message.Failures(job.Outcomes),
		Consumed: job.Outcomes[message.OutcomeConsumed], Unobserved: job.Stage.Unobserved, Blind: job.Stage.Blind,
	}
}

func nextStage(job *ledger.Job) ledger.Stage {
	return stageOf(job, (job.Stage.Allowed-job.Stage.From)*growth)
}

// watch follows a stage that the broker has taken.
type watch struct {
	stage int
	// waiting is the fewest messages seen in the destinations, first at since.
	waiting         int
	since, polledAt time.Time
	// consumedAt is when nearly all of it was first seen consumed.
	consumedAt time.Time
}

// evaluateStage pauses a job whose stage has gone badly, or begins the next once it has gone well.
func (s *Service) evaluateStage(ctx context.Context, job *ledger.Job, w *watch) error {
	sent, now := job.Started-job.Stage.From, time.Now()
	if w.stage != job.Stage.Allowed {
		*w = watch{stage: job.Stage.Allowed, waiting: -1}
	}
	switch consumed := job.Outcomes[message.OutcomeConsumed] - job.Stage.Consumed; {
	case failing(job):
		// It gives no count, because more of the stage may fail after the pause.
		why := fmt.Sprintf(canarySays+"more than a tenth of the last %d sent %s", sent, s.example(ctx, job))
		return s.decide(ctx, job, func(job *ledger.Job) { job.State, job.Why = ledger.JobPaused, why })
	case job.Unsettled() > 0 || now.Sub(w.polledAt) < min(pollEvery, job.Terms.Watch/4):
		return nil
	case (sent-consumed)*tolerance <= sent:
		if w.consumedAt.IsZero() {
			w.consumedAt = now
		}
		if now.Sub(w.consumedAt) < min(captureLag, job.Terms.Watch) {
			return nil
		}
		w.polledAt = now
		if v := s.look(ctx, job.Terms.DeadLetterQueues); !v.answered {
			return nil
		} else if paused, err := s.pauseIfRefilled(ctx, job, &v); paused {
			return err
		}
		return s.pass(ctx, job, false, nil)
	}

	queue, depth, hidden, seen := s.deepest(ctx, job.Terms.Places)
	v := s.look(ctx, job.Terms.DeadLetterQueues)
	// While the broker or the ledger is down no death can be recorded, so that time does not count as watched.
	if !seen || !v.answered || !s.flowing(job.Terms.Places) || s.ledger.Failure() != nil {
		w.polledAt, w.waiting = now, -1
		return nil
	}
	if paused, err := s.pauseIfRefilled(ctx, job, &v); paused {
		return err
	}
	untried := "may not have been tried"
	if v.backlog.Messages > depth.Messages {
		queue, depth, untried = v.backlogQueue, v.backlog, "may be among them"
	}
	backedUp := depth.Messages*tolerance > sent
	// The time to watch starts again while a backlog shrinks, and when it has gone: its last messages have yet to be tried.
	if w.polledAt = now; w.waiting < 0 || depth.Messages < w.waiting && w.waiting*tolerance > sent {
		w.waiting, w.since = depth.Messages, now
	}
	switch {
	case now.Sub(w.since) < job.Terms.Watch:
		return nil
	case backedUp:
		return s.decide(ctx, job, func(job *ledger.Job) {
			job.State, job.Stage.Stalled = ledger.JobPaused, true
			job.Why = fmt.Sprintf(canarySays+"the queue %s is backing up, with %d waiting and %d consuming, so the %d just sent %s",
				queue, depth.Messages, depth.Consumers, sent, untried)
		})
	default:
		return s.pass(ctx, job, job.Outcomes[message.OutcomeConsumed] == job.Stage.Consumed, append(v.blind, hidden...))
	}
}

// pauseIfRefilled takes letters that arrive in a dead-letter queue as the stage's own. Nothing says that they are not.
func (s *Service) pauseIfRefilled(ctx context.Context, job *ledger.Job, v *sight) (paused bool, _ error) {
	queue, arrived := v.growth(job)
	sent := job.Started - job.Stage.From
	if arrived*tolerance <= max(sent, firstStage) {
		return false, nil
	}
	return true, s.decide(ctx, job, func(job *ledger.Job) {
		job.State, job.Stage.Refilled = ledger.JobPaused, true
		job.Why = fmt.Sprintf(canarySays+"the dead-letter queue %s has grown since the last %d were sent, so they have probably died again; capture it to see them", queue, sent)
	})
}

// pass begins the next stage, unless consumers are still working on this one or an earlier one has gone badly since.
// If no consumer was seen to answer, it asks a person, once, about the places where nothing else could be seen either.
func (s *Service) pass(ctx context.Context, job *ledger.Job, unobserved bool, blind []ledger.Place) error {
	stages, err := s.scoreStages(ctx, job)
	if err != nil {
		return err
	}
	for _, earlier := range stages[1:] {
		if earlier.failed*tolerance > earlier.size {
			why := fmt.Sprintf(canarySays+"more than a tenth of %d sent in an earlier stage %s", earlier.size, s.example(ctx, job))
			return s.decide(ctx, job, func(job *ledger.Job) { job.State, job.Why, job.Stage = ledger.JobPaused, why, stageOf(job, firstStage) })
		}
	}
	if stages[0].held*tolerance > stages[0].size {
		return nil
	}
	if unobserved && len(blind) > 0 && !job.Stage.Blind {
		return s.decide(ctx, job, func(job *ledger.Job) {
			job.State, job.Stage.Stalled, job.Stage.Blind, job.Stage.Unobserved = ledger.JobPaused, true, true, true
			job.Why = fmt.Sprintf(canarySays+"Tracker cannot see what became of the %d sent to %s; check with its consumer, and resume to send the rest",
				job.Started-job.Stage.From, blind[0].Queue)
		})
	}
	return s.decide(ctx, job, func(job *ledger.Job) {
		if !failing(job) {
			job.Stage.Unobserved = unobserved
			job.Stage = nextStage(job)
		}
	})
}

// score counts a stage's replays: those that failed, and those that observed consumers are working on or retrying.
type score struct{ size, seen, failed, held int }

// scoreStages scores the current stage and then each before it, back to the job's latest first stage.
// The job's totals will not do: each stage is large enough to hide the late deaths of all before it.
func (s *Service) scoreStages(ctx context.Context, job *ledger.Job) ([]score, error) {
	stages := []score{{size: job.Started - job.Stage.From}}
	for item, err := range s.ledger.Scan(ctx, ledger.Filter{Action: job.ID}, ledger.NewestFirst) {
		if err != nil {
			return nil, err
		}
		held := slices.ContainsFunc(item.Summary.Legs, func(leg message.Leg) bool {
			return leg.DeliveredAt > job.At && (leg.State == message.StateDelivered || leg.State == message.StateConfirmed || leg.State == message.StateRejected)
		})
		for _, compensation := range slices.Backward(item.Summary.Compensations) {
			if compensation.Action != job.ID {
				continue
			}
			if last := stages[len(stages)-1]; last.seen == last.size {
				if last.size <= firstStage {
					return stages, nil
				}
				stages = append(stages, score{size: last.size / growth})
			}
			stage := &stages[len(stages)-1]
			if stage.seen++; compensation.Outcome.Failed() {
				stage.failed++
			} else if held && compensation.Outcome != message.OutcomeConsumed {
				stage.held++
			}
		}
	}
	return stages, nil
}

// deepest finds the destination with the most messages waiting, and reports whether the broker
// answered. hidden lists those that it refuses to show.
func (s *Service) deepest(ctx context.Context, places []ledger.Place) (name string, deepest publisher.Queue, hidden []ledger.Place, answered bool) {
	answered = true
	s.inspect(ctx, places, func(ctx context.Context, i int, inspector *publisher.Inspector, err error) {
		var queue publisher.Queue
		if err == nil {
			queue, err = inspector.Queue(ctx, places[i].Queue)
		}
		if publisher.IsRefusal(err) {
			hidden = append(hidden, places[i])
		}
		if answered = answered && (err == nil || publisher.IsRefusal(err)); queue.Messages > deepest.Messages {
			name, deepest = places[i].Queue, queue
		}
	})
	return name, deepest, hidden, answered
}

// example says how a job's replays failed, with the cause of one if it can.
func (s *Service) example(ctx context.Context, job *ledger.Job) string {
	listing, _ := s.ledger.List(ctx, ledger.Filter{Action: job.ID, State: message.StateDead}, 0, 1) // After an error the message just lacks its example.
	if len(listing.Items) == 0 {
		return "died again"
	}
	item := listing.Items[0]
	if leg := item.Summary.Lead(); leg.ReplayError != "" {
		return "could not be delivered: " + message.Cause(leg.ReplayError)
	}
	return "died again: " + item.CauseOf(item.Summary.Lead())
}
