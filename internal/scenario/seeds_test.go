package scenario_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/testkit"
)

func TestEachFailureIsOneRowAndOneReplay(t *testing.T) {
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("TRACKER_TEST_SEEDS"), "9"), 10, 32)
	testkit.OK(t, err)
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			newRun(t, draw(seed)).play()
		})
	}
}

// run is one plan on one vhost.
type run struct {
	*services
	tracker *tracker
	// captured are the queues to capture, and capturing those that are now.
	captured, capturing []string
	// problem is why the ledger did not match the truth, the last time.
	problem string
}

func newRun(t *testing.T, p *plan) *run {
	w := &services{plan: p, t: t, open: map[job]bool{}, dead: map[job]bool{}, runs: map[job]int{}, successes: map[job]int{}}
	r := &run{services: w, tracker: newTracker(t, testkit.NewVHost(t))}
	if r.tracker.managed = p.Managed; !p.Capture {
		r.tracker.grace = 200 * time.Millisecond
	}
	t.Cleanup(w.disconnect)
	return r
}

func (r *run) url(tapped bool) string {
	if tapped {
		return r.tracker.tapURL
	}
	return r.tracker.vhost.URL
}

func (r *run) restart() {
	r.disconnect()
	r.tracker.start(r.capturing...)
	r.connect(r.url(r.Tap))
}

func (r *run) play() {
	defer r.explain()
	r.setUp()
	r.work(r.RestartAfter)
	if r.RestartAfter > 0 {
		r.restart()
		r.work(0)
	}
	if r.LateCapture {
		r.capturing = r.captured
		r.restart()
	}
	rows := r.awaitRows()
	if r.ReplayTooSoon {
		r.replay(rows)
		rows = r.awaitRows()
	}
	r.mended = true
	r.replay(rows)
	r.awaitRows()
	if r.CaptureLast {
		r.Capture, r.capturing = true, r.captured
		r.restart()
		r.awaitRows()
	}
	for _, s := range r.Services {
		for number := range r.Orders {
			if n := r.successes[job{s.Queue, number}]; n != 1 {
				r.t.Errorf("%s handled order %d %d times", s.Queue, number, n)
			}
		}
		if n := r.tracker.vhost.Depth(s.Queue); n > 0 {
			r.t.Errorf("%d more messages wait in %s", n, s.Queue)
		}
	}
}

func (r *run) setUp() {
	channel := func(tapped bool) (*amqp.Channel, func() error) {
		connection := testkit.Must(amqp.Dial(r.url(tapped)))
		return testkit.Must(connection.Channel()), connection.Close
	}
	if r.DeclaredInTap {
		r.tracker.start()
	}
	ch, hangUp := channel(r.DeclaredInTap)
	var err error
	r.captured, err = r.declare(ch)
	testkit.OK(r.t, err, hangUp())
	if r.Capture && !r.LateCapture {
		r.capturing = r.captured
	}
	r.restart()

	ch, hangUp = channel(r.TappedPublisher)
	testkit.OK(r.t, ch.Confirm(false))
	for number := range r.Orders {
		m := amqp.Publishing{Body: testkit.Must(json.Marshal(order{Number: number}))}
		if r.MessageIDs {
			m.MessageId = fmt.Sprint("order-", number)
		}
		r.publish(ch, "amq.topic", "order.created", m)
		r.messages++
		for _, s := range r.Services {
			if s.Queue != "receipts" {
				r.open[job{s.Queue, number}] = true
			}
			if s.Limit > 0 && number >= s.Limit {
				r.die(s, job{s.Queue, number - s.Limit})
			}
		}
	}
	testkit.OK(r.t, hangUp())
}

// row is a dead leg, and the job that it stands for.
type row struct {
	id      message.ID
	leg     string
	unknown bool
	job     job
}

// awaitRows waits until every letter has been captured, and the dead rows are the dead jobs.
func (r *run) awaitRows() (rows []row) {
	r.t.Helper()
	testkit.Eventually(r.t, "the ledger to match", func() bool {
		if r.problem = fmt.Sprintf("%d of %d letters are captured", r.tracker.taken(), r.letters); r.Capture && r.tracker.taken() != r.letters {
			return false
		}
		rows, r.problem = r.rows()
		return r.problem == ""
	})
	return rows
}

func (r *run) rows() (rows []row, problem string) {
	items, unlisted := r.tracker.items(), maps.Clone(r.dead)
	var unknown []row
	for _, item := range items {
		for i := range item.Summary.Legs {
			leg := &item.Summary.Legs[i]
			if r.Tap && (leg.State == message.StateRetrying || leg.State == message.StateDelivered) || leg.State == message.StateRejected {
				return nil, fmt.Sprintf("%s is still %s in %s", item.ID, leg.State, leg.Queue)
			} else if leg.State != message.StateDead {
				continue
			}
			var o order
			testkit.OK(r.t, json.Unmarshal(testkit.Must(r.tracker.ledger.Content(r.t.Context(), leg.Copy.Content)).Body, &o))
			found := row{item.ID, leg.Queue, leg.Capture.Has(message.QueueUnknown), job{leg.Queue, o.Number}}
			if found.unknown {
				if found.job.queue = replay.SuggestedQueue(item, leg); o.Receipt {
					found.job.queue = "receipts"
				}
				unknown = append(unknown, found)
				continue
			}
			if !unlisted[found.job] || o.Receipt != (leg.Queue == "receipts") {
				return nil, fmt.Sprintf("%s is dead in %s, where it has not failed, or is listed twice", item.ID, leg.Queue)
			}
			if s := r.service(leg.Queue); r.Tap && (s.Ending == ownHeaders || s.Ending == spring) && leg.Reason != s.Queue+" is broken" {
				return nil, fmt.Sprintf("%s is dead in %s of %q, which is not the handler's error", item.ID, leg.Queue, leg.Reason)
			}
			delete(unlisted, found.job)
			rows = append(rows, found)
		}
	}
	// A person takes the queue that is offered if it is a work queue, and otherwise knows which are left.
	slices.SortStableFunc(unknown, func(a, b row) int { return r.offersNone(a) - r.offersNone(b) })
	for _, found := range unknown {
		for _, s := range r.Services {
			if j := (job{s.Queue, found.job.order}); r.offersNone(found) == 1 && unlisted[j] && s.Queue != "receipts" && r.collectsFor(found.leg, s) {
				found.job = j
			}
		}
		if !unlisted[found.job] || r.Tap && r.runs[found.job] > 0 && r.service(found.job.queue).Limit == 0 {
			return nil, fmt.Sprintf("%s, of an unknown queue, is no failure of %v, is listed twice, or was seen to fail", found.id, found.job)
		}
		delete(unlisted, found.job)
		rows = append(rows, found)
	}
	if len(unlisted) > 0 {
		return nil, fmt.Sprint("no row lists ", unlisted)
	}
	if r.TappedPublisher && len(items) != r.messages && !slices.ContainsFunc(r.Services, func(s *service) bool { return s.Limit > 0 }) {
		return nil, fmt.Sprintf("%d messages are listed as %d", r.messages, len(items))
	}
	return rows, ""
}

func (r *run) offersNone(found row) int {
	if r.service(found.job.queue) == nil {
		return 1
	}
	return 0
}

func (r *run) collectsFor(source string, s *service) bool {
	return source == s.errorQueue() || strings.HasPrefix(source, s.Queue+".")
}

func (r *run) service(queue string) *service {
	if i := slices.IndexFunc(r.Services, func(s *service) bool { return s.Queue == queue }); i >= 0 {
		return r.Services[i]
	}
	return nil
}

// replay replays all that is dead, and then names a queue for each row that has none.
func (r *run) replay(rows []row) {
	send := func(request replay.Request, rows ...row) {
		request.Filter.State, request.Canary, request.Expect = message.StateDead, new(false), new(len(rows))
		_, err := r.tracker.replays.Replay(r.t.Context(), actor.Actor{Name: "ada"}, request)
		testkit.OK(r.t, err)
		for _, sent := range rows {
			delete(r.dead, sent.job)
			r.open[sent.job] = true
		}
		r.work(0)
	}
	// A queue with a length limit would overflow again.
	careful := slices.ContainsFunc(r.Services, func(s *service) bool { return s.Limit > 0 })
	if known := slices.DeleteFunc(slices.Clone(rows), func(found row) bool { return found.unknown }); len(known) > 0 && !careful {
		send(replay.Request{}, known...)
	}
	for _, found := range rows {
		only := ledger.Filter{IDs: []message.ID{found.id}, Queue: found.leg}
		if found.unknown {
			send(replay.Request{Filter: only, Via: message.ViaQueue, Target: found.job.queue}, found)
		} else if careful {
			send(replay.Request{Filter: only}, found)
		}
	}
}

func (r *run) explain() {
	if !r.t.Failed() {
		return
	}
	r.t.Logf("%s\nopen: %v\ndead: %v\n%s", r.problem, r.open, r.dead, testkit.Must(json.Marshal(r.plan)))
	r.tracker.logStories()
}
