package replay_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/refusal"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/testkit/rig"
)

// consume empties billing, and records the events that fate gives for each message.
func (s *shop) consume(fate func(n int) []message.Event) {
	channel := s.Channel()
	deliveries, err := channel.Consume("billing", "", true, false, false, false, nil)
	s.OK(err)
	var consuming sync.WaitGroup
	s.t.Cleanup(func() { _ = channel.Close(); consuming.Wait() })
	consuming.Go(func() {
		n := 0
		for d := range deliveries {
			id, _ := message.ParseID(fmt.Sprint(d.Headers[message.IDHeader]))
			for _, e := range fate(n) {
				e.At, e.Queue = s.Ledger.Now(), "billing"
				s.Ledger.Record(ledger.Entry{ID: id, Event: e})
			}
			n++
		}
	})
}

func withCanary(watch time.Duration) replay.Request {
	return replay.Request{Filter: ledger.Filter{State: message.StateDead}, Watch: watch}
}

func TestCanaryStopsAnUnfixedGroupAndRampsUpOnceItIsFixed(t *testing.T) {
	s := newShop(t)
	s.die(1500, "boom")
	s.consume(func(n int) []message.Event {
		if n < 10 {
			return []message.Event{{Kind: message.DeadLettered, Reason: "still broken"}}
		}
		return []message.Event{{Kind: message.Delivered}, {Kind: message.Consumed}}
	})
	job := s.awaitJob(s.replay(withCanary(time.Hour)).ID, ledger.JobPaused)
	if job.Started != 10 || !strings.Contains(job.Why, "died again: still broken") {
		t.Fatalf("job: %+v", job)
	}
	s.AwaitCount(message.StateDead, 1500)
	if count, err := s.Replays.Count(t.Context(), ledger.VerbReplay, allDead()); err != nil || count.Total != 10 || count.LeftOut[replay.InOtherJob] != 1490 {
		t.Errorf("beside the paused job: %+v, %v", count, err)
	}

	s.OK(s.Replays.Resume(t.Context(), s.who, job.ID))
	s.AwaitCount(message.StateConsumed, 1490)
	if job = s.awaitJob(job.ID, ledger.JobDone); job.Outcomes[message.OutcomeDeadAgain] != 10 || job.Outcomes[message.OutcomeConsumed] != 1490 || job.Stage.Unobserved {
		t.Errorf("job: %+v", job)
	}
}

func TestCanaryWithoutSightOfConsumers(t *testing.T) {
	s := newShop(t)
	s.die(150, "boom")
	job := s.awaitJob(s.replay(withCanary(time.Second)).ID, ledger.JobPaused)
	if job.Started != 10 || !strings.Contains(job.Why, "billing is backing up, with 10 waiting and 0 consuming") {
		t.Fatalf("job: %+v", job)
	}
	s.consume(func(int) []message.Event { return nil })
	if job = s.awaitVerdict(job.ID); job.State != ledger.JobDone || job.Outcomes[message.OutcomeConfirmed] != 150 || !job.Stage.Unobserved {
		t.Errorf("job: %+v", job)
	}
}

func TestJobKeepsOrderThroughPauseAndRestart(t *testing.T) {
	s := newShop(t)
	s.die(400, "boom")
	request := allDead()
	request.Rate = 200
	job := s.replay(request)
	testkit.Eventually(t, "some to arrive", func() bool { return s.Depth("billing") > 5 })
	err := s.Replays.Pause(t.Context(), s.who, job.ID)
	if testkit.Must(s.Ledger.Job(t.Context(), job.ID)).State == ledger.JobDone {
		t.Skip("the job was over before it could be paused")
	}
	s.OK(err)
	paused := s.awaitJob(job.ID, ledger.JobPaused)
	if most := 1 + int(paused.MovedAt.Sub(paused.At).Seconds()*request.Rate); paused.Started > most {
		t.Errorf("%d were started, and the rate allows %d", paused.Started, most)
	}
	wantRefusal(t, s.Replays.Pause(t.Context(), s.who, job.ID), refusal.Conflict, "it is paused")
	s.OK(s.Replays.Resume(t.Context(), s.who, job.ID))
	s.Stop()

	s.Rig = rig.Start(t, s.Options)
	for i, d := range s.Collect("billing", 400) {
		if string(d.Body) != fmt.Sprint(i) {
			t.Fatalf("message %d is %s", i, d.Body)
		}
	}
	if job = s.awaitJob(job.ID, ledger.JobDone); job.Started != 400 || job.SentTwice != 0 {
		t.Errorf("job: %+v", job)
	}
}

func TestCancelReleasesTheRestAndAKillIsRespected(t *testing.T) {
	s := newShop(t)
	s.restart(rig.Options{NoJobs: true})
	ids := s.die(5, "boom")
	slow := allDead()
	slow.Rate = 0.001
	job := s.replay(slow)
	_, err := s.Replays.Replay(t.Context(), s.who, byID(ids[4]))
	wantRefusal(t, err, refusal.Conflict, "another replay")
	s.OK(s.Replays.Cancel(t.Context(), s.who, job.ID))

	slow.Rate = 20
	job = s.replay(slow)
	s.OK(s.Replays.Pause(t.Context(), s.who, job.ID))
	_, err = s.Replays.Kill(t.Context(), s.who, byID(ids[4]))
	s.OK(err)
	s.restart(rig.Options{})
	s.OK(s.Replays.Resume(t.Context(), s.who, job.ID))
	if job = s.awaitJob(job.ID, ledger.JobDone); job.Total != 4 || job.Skipped != 1 || s.Depth("billing") != 4 {
		t.Errorf("job: %+v", job)
	}
}

func TestRejectionIsDeadAfterItsGracePeriod(t *testing.T) {
	s := newShop(t)
	at := s.Ledger.Now()
	id := s.Ledger.NewID(at)
	s.Ledger.Record(ledger.Entry{ID: id, Envelope: &message.Envelope{At: at, VHost: s.Name},
		Event: message.Event{Kind: message.Rejected, At: at, Queue: "billing", RetryAt: at.Add(time.Millisecond)}})
	s.Await(id, message.StateDead)
}

// A consumer may take longer to give up than the canary watches, and capture may lag.
func TestCanaryCountsLateDeathsAgainstTheirOwnStage(t *testing.T) {
	s := newShop(t)
	ids := s.die(1500, "boom")
	s.consume(func(n int) []message.Event {
		if n == 10 {
			for _, id := range ids[:10] {
				s.Ledger.Record(ledger.Entry{ID: id, Event: message.Event{Kind: message.DeadLettered, At: s.Ledger.Now(), Queue: "billing", Reason: "still broken"}})
			}
		}
		return nil
	})
	job := s.awaitVerdict(s.replay(withCanary(time.Second)).ID)
	if job.Started != 110 || !strings.Contains(job.Why, "more than a tenth of 10 sent in an earlier stage died again: still broken") {
		t.Fatalf("job: %+v", job)
	}
	s.OK(s.Replays.Resume(t.Context(), s.who, job.ID))
	if job = s.awaitVerdict(job.ID); job.State != ledger.JobDone {
		t.Errorf("job: %+v", job)
	}
}

// Frameworks publish to their error queue and then ack, and the ack is often recorded first.
func TestCanaryLeavesTimeForTheDeathBehindAnAck(t *testing.T) {
	s := newShop(t)
	ids := s.die(30, "boom")
	s.consume(func(int) []message.Event { return []message.Event{{Kind: message.Delivered}, {Kind: message.Consumed}} })
	job := s.awaitJob(s.replay(withCanary(time.Hour)).ID, ledger.JobDone)
	if waited := job.MovedAt.Sub(s.Get(ids[0]).Summary.Lead().Since); waited < time.Second {
		t.Errorf("the second stage began %v after the first ack", waited)
	}
}

func TestCanaryDoesNotCountAnOutageAsWatching(t *testing.T) {
	s := newShop(t)
	relay := testkit.NewRelay(t, s.Addr)
	s.Stop()
	s.Rig = rig.Start(t, rig.Options{URLs: []string{s.URLVia(relay.Addr())}}).AwaitPace(publisher.Prompt)
	s.die(150, "boom")
	job := s.replay(withCanary(time.Second))
	s.AwaitCount(message.StateConfirmed, 10)
	relay.Refuse(true)
	relay.Cut()
	time.Sleep(1500 * time.Millisecond) // The outage outlasts the watch time.
	relay.Refuse(false)
	if job = s.awaitRest(job.ID); job.Started != 10 || !job.Stage.Stalled {
		t.Errorf("job: %+v", job)
	}
}

// restart starts the rig again on its ledger.
func (s *shop) restart(options rig.Options) {
	s.Stop()
	options.URLs, options.Dir = s.URLs, s.Dir
	s.Rig = rig.Start(s.t, options).AwaitPace(publisher.Prompt)
}

// awaitVerdict is awaitRest, but resumes a job whose canary has only found the consumer slow.
func (s *shop) awaitVerdict(id message.ActionID) ledger.Job {
	s.t.Helper()
	for {
		if job := s.awaitRest(id); !strings.Contains(job.Why, "is backing up") {
			return job
		}
		s.OK(s.Replays.Resume(s.t.Context(), s.who, id))
	}
}

// awaitRest waits until a job is no longer running.
func (s *shop) awaitRest(id message.ActionID) (job ledger.Job) {
	s.t.Helper()
	testkit.Eventually(s.t, "the job to stop", func() bool {
		var err error
		job, err = s.Ledger.Job(s.t.Context(), id)
		s.OK(err)
		return job.State != ledger.JobRunning
	})
	return job
}
